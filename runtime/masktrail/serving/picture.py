"""A result as the page needs it: a small JPEG, and shapes that the browser draws over it."""

import secrets
from dataclasses import dataclass

import cv2
import numpy as np

from masktrail.arrays import Image
from masktrail.outlines import outlines_of
from masktrail.outputs.overlay import PLAIN_LABELS, colour_of
from masktrail.result import Result

JPEG_OPTIONS = (cv2.IMWRITE_JPEG_QUALITY, 78)


@dataclass(frozen=True)
class Picture:
    tag: str  # random, so that none from before a restart passes for it
    scene: dict[str, object]  # coordinates are the frame's, whatever the JPEG's size
    jpeg: bytes  # empty for a frame without an image

    @classmethod
    def of(cls, result: Result, longest_side: int) -> "Picture":
        if result.image is None:
            width, height = np.ceil(result.boxes[:, 2:].max(axis=0, initial=1)).tolist()
            jpeg = b""
        else:
            height, width = result.image.shape[:2]
            _, encoded = cv2.imencode(".jpg", _shrunk(result.image, longest_side), JPEG_OPTIONS)
            jpeg = encoded.tobytes()
        tolerance = 0.8 * max(1, max(width, height) / longest_side)
        scene: dict[str, object] = {
            "run": result.run_id,
            "time": result.time,
            "size": [width, height],
            "objects": [_shape(result, row, tolerance) for row in range(len(result))],
        }
        return cls(secrets.token_hex(6), scene, jpeg)


def _shrunk(image: Image, longest_side: int) -> Image:
    """Linear steps of at most a half: as smooth as INTER_AREA, and several times faster."""
    while (side := max(image.shape[:2])) > longest_side:
        scale = max(longest_side / side, 0.5)
        size = [max(round(length * scale), 1) for length in image.shape[1::-1]]
        image = np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_LINEAR), np.uint8)
    return image


def _shape(result: Result, row: int, tolerance: float) -> dict[str, object]:
    object_id, label = int(result.ids[row]), result.labels[row]
    patch = result.patches[row] if result.patches else None
    outlines = outlines_of(patch, tolerance, holes=True) if patch else []
    box = patch.box if patch and outlines else result.boxes[row]
    return {
        "id": object_id,
        "label": label,
        "plain": label in PLAIN_LABELS,
        "colour": f"#{bytes(reversed(colour_of(object_id))).hex()}",
        "box": [round(side) for side in box.tolist()],
        "foot": [round(float(result.boxes[row, ::2].mean())), round(float(result.boxes[row, 3]))],
        "outlines": [outline.ravel().tolist() for outline in outlines],  # x, y, x, y, ...
    }
