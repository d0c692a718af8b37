"""How well our detections agree with those of the library that a model comes from."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from masktrail.arrays import Image
from masktrail.boxes import box_sizes
from masktrail.detections import Detections
from masktrail.detectors.base import LOWEST_SCORE
from masktrail.sources.select import open_source

SAME_SIDE = 0.01  # of the box's width or height, and one pixel more
SAME_SCORE = 0.02


@dataclass(frozen=True)
class Agreement:
    objects: int  # of both sides
    matched: int  # those that the other side has too, with that class, box and score
    mask_iou: float | None  # over all pixels of the matched objects

    @property
    def share(self) -> float:
        return self.matched / self.objects if self.objects else 1.0

    def __str__(self) -> str:
        masks = "" if self.mask_iou is None else f", and their masks at IoU {self.mask_iou:.3f}"
        return f"{self.matched} of {self.objects} boxes match{masks}"


def trial_frames() -> list[Image]:
    """A landscape, a portrait and an odd-sized frame, with people and cars."""
    image = next(iter(open_source("demo"))).image
    assert image is not None
    return [image, image[:, 380:720].copy(), image[20:353, 201:758].copy()]


def agreement(frames: Iterable[tuple[Detections, Detections]]) -> Agreement:
    """From ours and theirs for each frame. Scores that rounding could have cut off don't count."""
    objects = matched = shared = union = 0
    for ours, theirs in frames:
        leeway = 1 + SAME_SIDE * np.tile(box_sizes(theirs.boxes), 2)
        same = (
            (np.abs(ours.boxes[:, None] - theirs.boxes) <= leeway).all(axis=2)
            & (ours.classes[:, None] == theirs.classes)
            & (np.abs(ours.scores[:, None] - theirs.scores) <= SAME_SCORE)
        )
        # Some libraries report a box once for each likely class.
        equal = (theirs.boxes[:, None] == theirs.boxes).all(axis=2)
        repeated = (equal & (theirs.scores[:, None] < theirs.scores)).any(axis=1)
        counted = np.concatenate([ours.scores, theirs.scores * ~repeated])
        counted = counted >= LOWEST_SCORE + SAME_SCORE
        objects += int(counted.sum())
        matched += int(np.concatenate([same.any(axis=1), same.any(axis=0)])[counted].sum())
        if ours.masks and theirs.masks:
            for mine, row in zip(ours.masks, same, strict=True):
                others = [theirs.masks[index] for index in np.flatnonzero(row)]
                if other := max(others, key=mine.iou, default=None):
                    shared += mine.shared_area(other)
                    union += mine.area + other.area - mine.shared_area(other)
    return Agreement(objects, matched, shared / union if union else None)
