"""Find out how far a YOLO file may be changed and still see the same."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from masktrail.arrays import Bools, Floats, Image
from masktrail.boxes import box_iou
from masktrail.detections import Detections
from masktrail.detectors.labels import COCO_LABELS
from masktrail.detectors.suppression import corners, without_duplicates
from masktrail.detectors.yolo_file import YoloFile
from masktrail.detectors.yolo_sparse import SparseYolo

_SURE = 0.5
_SAME_IOU, _SAME_SCORE = 0.8, 0.15
_FEWEST_OBJECTS = 10
_LEAST_AGREEMENT = 0.9
_MOST_DRIFT = 0.04


class Agreement(BaseModel):
    """For each sure object of FP32 and of INT8: its class, and how the other saw it."""

    classes: list[int] = []
    drifts: list[float] = []  # INT8's score less FP32's; the other scores 0 if it has no such box
    runs: bool = True

    def doubt(self, labels: Sequence[str], wanted: Bools) -> str | None:
        """Why INT8 can't be trusted with these classes, if it can't."""
        if not self.runs:
            return "it does not run in INT8"
        classes, drifts = np.array(self.classes, int), np.array(self.drifts)
        # What holds for COCO's people and cars was measured to hold for its other classes.
        groups = {"objects": drifts}
        if tuple(labels) != COCO_LABELS:
            tracked = np.flatnonzero(wanted).tolist()
            groups = {repr(labels[index]): drifts[classes == index] for index in tracked}
        for name, group in groups.items():
            if len(group) < 2 * _FEWEST_OBJECTS:  # each counts from both sides
                return f"the trial pictures show too few {name} to check INT8 on"
            alike = np.abs(group) <= _SAME_SCORE
            if alike.mean() < _LEAST_AGREEMENT:
                return f"INT8 changes {1 - alike.mean():.0%} of the {name} in the trial pictures"
            if abs(group.mean()) > _MOST_DRIFT:
                return f"INT8 moves the scores of {name} by {group.mean():+.2f}"
        return None


def is_same_network(file: YoloFile, sparse: SparseYolo, image: Image) -> bool:
    """Every cell is compared, so the image need not show any of the file's classes."""
    canvas, _, _ = file.letterbox.fit(image)
    rows = file.predict(canvas)[0][0].T
    found = sparse.find(canvas, np.ones(len(file.labels), bool), floor=-np.inf)
    return (
        len(found) == len(rows)
        and np.allclose(found.boxes, corners(rows[:, :4]), atol=0.1)
        and np.allclose(found.scores, rows[:, 4:].max(axis=1), rtol=0.01, atol=1e-5)
    )


def compare(exact: SparseYolo, rough: SparseYolo, images: Sequence[Image], count: int) -> Agreement:
    """Of a network with `count` classes."""
    agreement, every_class = Agreement(), np.ones(count, bool)
    for image in images:
        canvas, _, _ = exact.letterbox.fit(image)
        floats, integers = exact.find(canvas, every_class), rough.find(canvas, every_class)
        for one, other, sign in ((floats, integers, 1), (integers, floats, -1)):
            sure = without_duplicates(one[one.scores >= _SURE], _SURE)
            agreement.classes += sure.classes.tolist()
            agreement.drifts += (sign * (_scores_by(other, sure) - sure.scores)).tolist()
    return agreement


def _scores_by(other: Detections, objects: Detections) -> Floats:
    same = box_iou(objects.boxes, other.boxes) >= _SAME_IOU
    same &= objects.classes[:, None] == other.classes
    scores: Floats = (same * other.scores).max(axis=1, initial=0)
    return scores
