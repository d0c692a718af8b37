"""The layouts in which YOLO files give their objects."""

from dataclasses import dataclass

import numpy as np

from masktrail.arrays import Array, Floats
from masktrail.backends.base import Shape
from masktrail.detections import Detections
from masktrail.detectors.base import LOWEST_SCORE
from masktrail.detectors.labels import COCO_LABELS
from masktrail.detectors.suppression import corners
from masktrail.errors import InputError


@dataclass(frozen=True)
class Layout:
    """Raw: (1, 4 + classes + weights, boxes), with centres and sizes, and a score for each class.

    Final: (1, boxes, 6 + weights), with corners, a score and a class.
    An object's mask is a weighted sum of a second output's prototypes, (1, weights, height, width).
    """

    final: bool
    classes: int
    weights: int

    @classmethod
    def of(cls, shapes: list[Shape], named: int, final: bool) -> "Layout":
        """From a trial run's shapes, the table's first. The metadata names `named` classes."""
        table, *others = shapes
        weights = others[0][1] if [len(shape) for shape in others] == [4] else 0
        if len(table) == 3 and len(others) == bool(weights):
            if final and table[2] == 6 + weights:
                return cls(final, named or len(COCO_LABELS), weights)
            classes = table[1] - 4 - weights
            if not final and (classes == named if named else classes > 0 and table[1] < table[2]):
                return cls(final, classes, weights)
        raise InputError(
            "expected an output of shape (1, 4 + classes, boxes), or (1, boxes, 6) if its metadata "
            "says end2end or nms; for masks, n more numbers for each box and an output of shape "
            f"(1, n, height, width); got {' and '.join(map(str, shapes))}"
        )

    def read(self, table: Array) -> tuple[Detections, Floats]:
        """The objects, in the network's pixels, and their masks' weights."""
        if self.final:
            rows = table[0].astype(np.float32)
            rows = rows[(rows[:, 4] >= LOWEST_SCORE) & np.isin(rows[:, 5], range(self.classes))]
            return Detections(rows[:, :4], rows[:, 4], rows[:, 5].astype(np.int64)), rows[:, 6:]
        end = 4 + self.classes
        rows = table[0][:, table[0, 4:end].max(axis=0) >= LOWEST_SCORE].astype(np.float32).T
        scores = rows[:, 4:end]
        found = Detections(corners(rows[:, :4]), scores.max(axis=1), scores.argmax(axis=1))
        return found, rows[:, end:]
