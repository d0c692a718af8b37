"""How well our detections agree with those of the library that a model comes from."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from masktrail.boxes import box_iou
from masktrail.detections import Detections
from masktrail.detectors.base import LOWEST_SCORE

SAME_BOX_IOU = 0.95
SAME_SCORE = 0.02


@dataclass(frozen=True)
class Agreement:
    objects: int  # of both sides
    matched: int  # those that the other side has too, with that class, box and score
    mask_iou: float  # over all pixels of the matched objects; 1 without masks

    @property
    def share(self) -> float:
        return self.matched / self.objects if self.objects else 1.0

    def __str__(self) -> str:
        masks = f", and their masks have an IoU of {self.mask_iou:.3f}" * (self.mask_iou < 1)
        return f"{self.matched} of {self.objects} boxes match{masks}"


def agreement(frames: Iterable[tuple[Detections, Detections]]) -> Agreement:
    """From ours and theirs for each frame. Scores that rounding could have cut off don't count."""
    objects = matched = shared = union = 0
    for ours, theirs in frames:
        same = (
            (box_iou(ours.boxes, theirs.boxes) >= SAME_BOX_IOU)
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
    return Agreement(objects, matched, shared / union if union else 1.0)
