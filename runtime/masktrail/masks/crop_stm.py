"""The crop STM: a space-time memory network that sees only a crop around each object."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import cv2
import numpy as np

from masktrail.arrays import Array, Bools, Floats, Image, Ints
from masktrail.backends.base import Backend, Runner
from masktrail.masks.candidate import EVEN_ODDS, Candidate
from masktrail.masks.crops import cut, filled, from_window, to_window, windows_around
from masktrail.masks.propagator import Search
from masktrail.models.folder import weights_digest
from masktrail.models.store import load_graph
from masktrail.patch import Patch
from masktrail.result import Origin

STRIDE = 8  # crop pixels to a memory token
ENTRY_WIDTH = 64
_CLAIM_STEPS = 12  # to one unit of a logit
_SMALLEST_SIDE = 2.0
_BATCH_PIXELS = 1 << 16  # larger batches are no faster, and their buffers would never be freed


class CropStm:
    def __init__(self, backend: Backend, folder: Path, threads: int) -> None:
        self._load = partial(load_graph, backend, folder, threads=threads)
        self._propagate = self._load("propagate")
        self._segment = self._load("segment")
        self.fingerprint = weights_digest(folder)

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
        return _in_batches(search.sizes, partial(self._propagate_batch, image, search))

    def segment(self, image: Image, boxes: Floats, sizes: Ints) -> list[Candidate]:
        return _in_batches(
            sizes, lambda which, size: self._segment_batch(image, boxes[which], size)
        )

    def memorise(self, crop: Array, mask: Bools) -> Floats:
        priors = mask[None, None].view(np.uint8)
        entry: Floats = self._memorise.run({"crops": crop[None], "priors": priors})["entry"][0]
        return entry

    def _propagate_batch(
        self, image: Image, search: Search, which: Ints, size: int
    ) -> list[Candidate]:
        rows, boxes = search.rows[which], search.boxes[which]
        windows = windows_around(boxes)
        # Cutting the last frame's masks here moves them as each box is expected to move.
        last_windows = from_window(to_window(windows, boxes), search.last_boxes[which])
        owners = _crops(search.last_owners, last_windows, size, cv2.INTER_NEAREST)
        own = owners == rows[:, None, None] + 1
        expected = filled(to_window(boxes, windows), size)
        priors = np.stack([expected, own, (owners > 0) & ~own], axis=1)
        crops = _crops(image, windows, size)
        memory = search.bank.read(rows, self.entry_shape(size)[0])
        found = self._propagate.run({"crops": crops, "priors": priors, "memory": memory})
        boxes = from_window(found["box"], windows)
        boxes[:, 2:] = np.maximum(boxes[:, 2:], boxes[:, :2] + _SMALLEST_SIDE)
        confidences = np.sqrt(found["visible"] * found["quality"])
        return _candidates("propagated", image, windows, crops, boxes, confidences, found)

    def _segment_batch(self, image: Image, boxes: Floats, size: int) -> list[Candidate]:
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


def _in_batches(sizes: Ints, run: Callable[[Ints, int], list[Candidate]]) -> list[Candidate]:
    """Run objects of one crop size together; the candidates come back in the objects' order."""
    candidates: dict[int, Candidate] = {}
    for size in set(sizes.tolist()):
        which, most = np.flatnonzero(sizes == size), max(_BATCH_PIXELS // size**2, 1)
        for start in range(0, len(which), most):
            batch = which[start : start + most]
            candidates.update(zip(batch.tolist(), run(batch, size), strict=True))
    return [candidates[index] for index in range(len(sizes))]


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
            crop_mask=claims[index] > EVEN_ODDS,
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
