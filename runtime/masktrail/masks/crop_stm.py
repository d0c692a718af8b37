"""The crop STM: a space-time memory network that sees only a crop around each object."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import cv2
import numpy as np

from masktrail.arrays import Array, Bools, Floats, Image
from masktrail.backends.base import Backend, Runner
from masktrail.masks.candidate import EVEN_ODDS, Candidate
from masktrail.masks.crops import cut, filled, from_window, to_window, windows_around
from masktrail.masks.propagator import Search
from masktrail.models.store import load_graph
from masktrail.patch import Patch
from masktrail.result import Origin

STRIDE = 8  # crop pixels to a memory token
ENTRY_WIDTH = 64
_CLAIM_STEPS = 12  # to one unit of a logit
_SMALLEST_SIDE = 2.0


class CropStm:
    def __init__(self, backend: Backend, folder: Path, threads: int) -> None:
        self._load = partial(load_graph, backend, folder, threads=threads)
        self._propagate = self._load("propagate")
        self._segment = self._load("segment")

    @cached_property
    def _memorise(self) -> Runner:
        return self._load("memorise")

    def entry_shape(self, size: int) -> tuple[int, ...]:
        return (size // STRIDE) ** 2, ENTRY_WIDTH

    def refit(self, entries: Array, size: int) -> Array:
        """Tokens are read by likeness, not by place, so dropping or repeating some will do."""
        old, new = math.isqrt(entries.shape[-2]), size // STRIDE
        if old == new:
            return entries
        nearest = (np.arange(new) * 2 + 1) * old // (2 * new)
        return entries[..., (nearest[:, None] * old + nearest).ravel(), :]

    def propagate(self, image: Image, search: Search) -> list[Candidate]:
        windows, size = windows_around(search.boxes), search.size
        # Cutting the last frame's masks here moves them as each box is expected to move.
        last_windows = from_window(to_window(windows, search.boxes), search.last_boxes)
        owners = _crops(search.last_owners, last_windows, size, cv2.INTER_NEAREST)
        own = owners == search.rows[:, None, None] + 1
        expected = filled(to_window(search.boxes, windows), size)
        priors = np.stack([expected, own, (owners > 0) & ~own], axis=1)
        crops = _crops(image, windows, size)
        found = self._propagate.run({"crops": crops, "priors": priors, "memory": search.memory})
        boxes = from_window(found["box"], windows)
        boxes[:, 2:] = np.maximum(boxes[:, 2:], boxes[:, :2] + _SMALLEST_SIDE)
        confidences = np.sqrt(found["visible"] * found["quality"])
        return _candidates("propagated", image, windows, crops, boxes, confidences, found)

    def segment(self, image: Image, boxes: Floats, size: int) -> list[Candidate]:
        windows = windows_around(boxes)
        crops, priors = _crops(image, windows, size), filled(to_window(boxes, windows), size)
        found = self._segment.run({"crops": crops, "priors": priors[:, None]})
        confidences = np.sqrt(found["quality"])
        return _candidates("detected", image, windows, crops, boxes, confidences, found)

    def adopt(self, image: Image, mask: Bools, size: int) -> Candidate:
        boxes = Patch.around(mask).box[None]
        windows = windows_around(boxes)
        claims = mask * np.uint8(255)
        crops, masks = _crops(image, windows, size), _crops(claims, windows, size) > EVEN_ODDS
        found = self._memorise.run({"crops": crops, "priors": masks[:, None].view(np.uint8)})
        found["logits"] = masks[:, None].astype(np.float32)
        (rough,) = _candidates("detected", image, windows, crops, boxes, np.ones(1), found)
        whole_frame = np.array([0.0, 0.0, *mask.shape[::-1]])
        return replace(rough, window=whole_frame, claims=claims)


def _crops(
    image: Array, windows: Floats, size: int, interpolation: int = cv2.INTER_LINEAR
) -> Array:
    return np.stack([cut(image, window, (size, size), interpolation) for window in windows])


def _candidates(
    origin: Origin,
    image: Image,
    windows: Floats,
    crops: Array,
    boxes: Floats,
    confidences: Floats,
    found: Mapping[str, Array],
) -> list[Candidate]:
    claims = (found["logits"][:, 0] * _CLAIM_STEPS + (EVEN_ODDS + 1)).clip(0, 255).astype(np.uint8)
    return [
        Candidate(
            origin=origin,
            frame_size=(image.shape[0], image.shape[1]),
            window=windows[index],
            crop=crops[index],
            claims=claims[index],
            box=boxes[index],
            confidence=float(confidences[index]),
            quality=float(found["quality"][index]),
            entry=found["entry"][index],
            verdict=found["verdict"][index],
            appearance=found["appearance"][index] if "appearance" in found else None,
        )
        for index in range(len(windows))
    ]
