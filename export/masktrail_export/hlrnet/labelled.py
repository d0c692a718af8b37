"""What reading COCO's and YOLO's labels has in common."""

import random
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from masktrail.arrays import Bools, Floats, Ints
from masktrail.boxes import box_sizes
from masktrail.errors import InputError
from masktrail_export.hlrnet.examples import Example, Examples, hold_out_last

_OVERHANG = 0.05  # of the image's side; tools let boxes stick out a little


def read_header(path: Path) -> tuple[tuple[int, int], int]:
    """An image's width and height when upright, and its EXIF orientation."""
    try:
        with Image.open(path) as image:
            orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
            # Pillow gives a TIFF's size upright, and any other's as it is stored.
            is_turned = orientation in (5, 6, 7, 8) and image.format != "TIFF"
            return (image.size[::-1] if is_turned else image.size), orientation
    except (OSError, ValueError, Image.DecompressionBombError):
        raise InputError(f"{path} is damaged or is no image") from None


def misfits(boxes: Floats, size: tuple[int, int]) -> Bools:
    """Which boxes can't have been drawn on an image of this width and height."""
    centres, limit = (boxes[:, :2] + boxes[:, 2:]) / 2, np.array(size)
    inside = (centres >= -_OVERHANG * limit) & (centres <= (1 + _OVERHANG) * limit)
    fitting = inside & (box_sizes(boxes) >= 0) & (box_sizes(boxes) <= 2 * limit)
    return np.asarray(~fitting.all(axis=1))


def example_of(
    path: Path, size: tuple[int, int], boxes: Floats, classes: Ints, crowds: Bools
) -> Example:
    """Boxes are cut to the image, and those with less than a pixel left are dropped."""
    boxes = boxes.clip(0, size * 2)
    has_area = box_sizes(boxes).min(axis=1) >= 1
    single = has_area & ~crowds
    return Example(path, size, boxes[single], classes[single], boxes[has_area & crowds])


def split(labels: Sequence[str], training: list[Example], held_out: list[Example]) -> Examples:
    """The user's own split, or else a random one that is the same on every run."""
    seen = {example.path.resolve() for example in training}
    held_out = [example for example in held_out if example.path.resolve() not in seen]
    if any(len(example.boxes) for example in held_out):
        return Examples(labels, training, held_out)
    examples = training + held_out
    random.Random(0).shuffle(examples)
    return hold_out_last(labels, examples)
