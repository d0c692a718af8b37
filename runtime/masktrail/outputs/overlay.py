"""A frame with its masks, outlines and ids drawn on it."""

import colorsys

import cv2
import numpy as np

from masktrail.arrays import Floats, Image
from masktrail.errors import InputError
from masktrail.outlines import outlines_of
from masktrail.patch import Patch
from masktrail.result import Result

Colour = tuple[int, int, int]  # BGR

TINT = 0.42
GOLDEN_RATIO = 0.618034  # as a step of hue, it keeps nearby ids far apart in colour
FONT = cv2.FONT_HERSHEY_SIMPLEX
INK = (20, 20, 20)
PLAIN_LABELS = {"person", "object"}  # shown by id alone, which keeps a crowd's tags apart


def draw_overlay(result: Result) -> Image:
    """A new BGR image; the result's frame is left untouched."""
    if result.image is None or result.patches is None:
        raise InputError("this frame had detections but no image, so there is nothing to draw on")
    canvas = result.image.copy()
    zoom = max(1.0, min(canvas.shape[:2]) / 640)
    colours = [colour_of(object_id) for object_id in result.ids.tolist()]
    for patch, colour in zip(result.patches, colours, strict=True):
        if patch.area:
            _draw_mask(canvas, patch, colour, zoom)
    # Tags come last, so that no mask covers one.
    for row, patch in enumerate(result.patches):
        box = patch.box if patch.area else result.boxes[row]
        label, object_id = result.labels[row], result.ids[row]
        text = f"{object_id}" if label in PLAIN_LABELS else f"{label} {object_id}"
        _draw_tag(canvas, text, box, colours[row], zoom)
    return canvas


def colour_of(object_id: int) -> Colour:
    red, green, blue = colorsys.hsv_to_rgb(object_id * GOLDEN_RATIO % 1, 0.68, 255)
    return round(blue), round(green), round(red)


def _draw_mask(canvas: Image, patch: Patch, colour: Colour, zoom: float) -> None:
    pixels, mask = canvas[patch.window], patch.mask.view(np.uint8)
    blend = np.column_stack([np.eye(3) * (1 - TINT), np.multiply(colour, TINT)])
    cv2.copyTo(cv2.transform(pixels, blend), mask, pixels)
    outlines = outlines_of(patch, 0.7 * zoom, holes=True)  # a smooth line costs by its corners
    cv2.polylines(canvas, outlines, True, colour, round(zoom), cv2.LINE_AA)


def _draw_tag(canvas: Image, text: str, box: Floats, colour: Colour, zoom: float) -> None:
    """A rounded tag over the middle of the box, kept inside the frame."""
    scale, weight = 0.4 * zoom, round(zoom)
    (width, _), _ = cv2.getTextSize(text, FONT, scale, weight)
    radius = round(8 * zoom)
    left = int(np.clip((box[0] + box[2] - width) / 2, radius, canvas.shape[1] - width - radius))
    middle = int(np.clip(box[1] - 1.4 * radius, radius, canvas.shape[0] - radius))
    ends = (left + radius // 3, middle), (left + width - radius // 3, middle)
    cv2.line(canvas, *ends, colour, 2 * radius - 2, cv2.LINE_AA)
    baseline = middle + round(3.5 * zoom)
    cv2.putText(canvas, text, (left, baseline), FONT, scale, INK, weight, cv2.LINE_AA)
