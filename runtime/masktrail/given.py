"""The detections that a caller hands to `Tracker.step`: rows, or supervision's."""

from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from masktrail.arrays import Array
from masktrail.class_names import UNNAMED, ClassNames
from masktrail.detections import Detections, checked_rows
from masktrail.errors import InputError
from masktrail.patch import Patch

CLASS_NAME = "class_name"  # supervision's key in `data`


@runtime_checkable
class SupervisionDetections(Protocol):
    """What is read of `supervision.Detections`, which need not be installed."""

    xyxy: Any
    mask: Any
    confidence: Any
    class_id: Any

    @property
    def data(self) -> Mapping[str, Any]: ...


GivenDetections = ArrayLike | SupervisionDetections


def read_given(given: GivenDetections, frame: object, names: ClassNames) -> Detections:
    """Check and copy them. Labels that `names` lacks are added to it."""
    if not hasattr(given, "class_id") or not isinstance(given, SupervisionDetections):
        return Detections.from_rows(given)
    count, has_numbers = len(given.xyxy), given.class_id is not None
    scores = np.ones(count) if given.confidence is None else given.confidence
    numbers = given.class_id if has_numbers else np.full(count, UNNAMED)
    table = checked_rows(np.column_stack([given.xyxy, scores, np.maximum(numbers, 0)]))
    masks = None
    if count and given.mask is not None and isinstance(frame, np.ndarray):
        masks = tuple(_patch(given.mask[row], frame) for row in range(count))
    classes = np.maximum(numbers, UNNAMED).astype(np.int64)
    if CLASS_NAME in given.data:
        labels = map(str, given.data[CLASS_NAME])
        classes = np.array(list(map(names.adopt, labels, classes.tolist())), np.int64)
    return Detections(table[:, :4], table[:, 4], classes, masks).with_area()


def _patch(mask: Array, frame: Array) -> Patch:
    if mask.shape != frame.shape[:2]:
        raise InputError(
            f"the detections' masks must have the frame's shape, {frame.shape[:2]}, "
            f"got {mask.shape}"
        )
    return Patch.around(np.ascontiguousarray(mask if mask.dtype == bool else mask > 0.5))
