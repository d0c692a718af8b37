"""What a detector saw in one frame."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from masktrail.arrays import Bools, Floats, Ints
from masktrail.errors import InputError
from masktrail.limits import MAX_DETECTIONS
from masktrail.patch import Patch

_LAST_CLASS = 2**24  # float32 holds no higher one exactly


@dataclass(frozen=True)
class Detections:
    boxes: Floats  # (N, 4)
    scores: Floats  # (N,), on a scale common to all detectors: about 0.5 is as likely as not
    classes: Ints  # (N,), indices into the detector's labels
    masks: tuple[Patch, ...] | None = None  # from a detector that makes its own; one may be empty

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, which: Ints | Bools) -> "Detections":
        masks = self.masks and tuple(self.masks[index] for index in np.arange(len(self))[which])
        return Detections(self.boxes[which], self.scores[which], self.classes[which], masks)

    @classmethod
    def from_rows(cls, rows: ArrayLike) -> "Detections":
        """Check and copy rows of x1, y1, x2, y2, score, class."""
        table = checked_rows(rows)
        return cls(table[:, :4], table[:, 4], table[:, 5].astype(np.int64)).with_area()

    def with_area(self) -> "Detections":
        boxes = self.boxes
        has_area = (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])
        return self if np.count_nonzero(has_area) == len(has_area) else self[has_area]


def checked_rows(rows: ArrayLike) -> Floats:
    """A copy, of shape (N, 6)."""
    expected = "detections must be rows of x1, y1, x2, y2, score, class"
    try:
        table = np.array(rows, dtype=np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"{expected}: {error}") from None
    if table.shape == (0,):
        table = table.reshape(0, 6)
    if table.ndim != 2 or table.shape[1] != 6:
        raise InputError(f"{expected}, got shape {table.shape}")
    if len(table) > MAX_DETECTIONS:
        raise InputError(f"a frame may have {MAX_DETECTIONS:,} detections, got {len(table):,}")
    # For the usual few rows, this is several times quicker than NumPy.
    for index, row in enumerate(table.tolist()):
        if fault := _fault_of(*row):
            raise InputError(f"{expected}: row {index} {fault}: {row}")
    return table


def _fault_of(x1: float, y1: float, x2: float, y2: float, score: float, kind: float) -> str | None:
    if not math.isfinite(x1 + y1 + x2 + y2 + score + kind):
        return "holds NaN or infinity"
    if x2 < x1 or y2 < y1:
        return "has a negative width or height"
    if not 0 <= score <= 1:
        return "has a score outside 0 to 1"
    return "has a class that is no index" if not 0 <= kind <= _LAST_CLASS or kind % 1 else None
