"""Class names."""

from collections.abc import Sequence

import numpy as np

from masktrail.arrays import Bools
from masktrail.errors import InputError, did_you_mean

COCO_LABELS = (
    "person", "bicycle", "car", "motorcycle", "airplane", "bus", "train", "truck", "boat",
    "traffic light", "fire hydrant", "stop sign", "parking meter", "bench", "bird", "cat", "dog",
    "horse", "sheep", "cow", "elephant", "bear", "zebra", "giraffe", "backpack", "umbrella",
    "handbag", "tie", "suitcase", "frisbee", "skis", "snowboard", "sports ball", "kite",
    "baseball bat", "baseball glove", "skateboard", "surfboard", "tennis racket", "bottle",
    "wine glass", "cup", "fork", "knife", "spoon", "bowl", "banana", "apple", "sandwich", "orange",
    "broccoli", "carrot", "hot dog", "pizza", "donut", "cake", "chair", "couch", "potted plant",
    "bed", "dining table", "toilet", "tv", "laptop", "mouse", "remote", "keyboard", "cell phone",
    "microwave", "oven", "toaster", "sink", "refrigerator", "book", "clock", "vase", "scissors",
    "teddy bear", "hair drier", "toothbrush",
)  # fmt: skip


def wanted_classes(labels: Sequence[str], classes: Sequence[str] | None) -> Bools:
    """For each label, whether it is one of these classes. None wants them all."""
    if classes is None:
        return np.ones(len(labels), bool)
    if isinstance(classes, str) or not classes:
        raise InputError(f"classes must be a list of one or more names, got {classes!r}")
    for name in classes:
        if name not in labels:
            hint = did_you_mean(str(name), labels) or f"; known: {', '.join(labels)}"
            raise InputError(f"unknown class {name!r}{hint}")
    return np.array([label in classes for label in labels])
