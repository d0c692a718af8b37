"""Objects that users point at."""

import reprlib

import numpy as np
from numpy.typing import ArrayLike

from masktrail.arrays import Bools, Floats, Image
from masktrail.errors import InputError
from masktrail.masks.propagator import Propagator

MOST_POINTS = 64


def mask_at(points: ArrayLike, image: Image, propagator: Propagator) -> Bools:
    places, on_object = _checked(points, image)
    mask = propagator.point_at(image, places, on_object)
    if not mask.any():
        raise InputError("found no object there; try other points, or a box")
    return mask


def _checked(points: ArrayLike, image: Image) -> tuple[Floats, Bools]:
    rows = _rows(points)
    places, flags = rows[:, :2], rows[:, 2:]
    if len(rows) > MOST_POINTS:
        raise InputError(f"an object takes at most {MOST_POINTS} points, got {len(rows)}")
    if not np.isin(flags, (0, 1)).all():
        raise InputError("a point's third number must be 1, on the object, or 0, beside it")
    height, width = image.shape[:2]
    for x, y in places.tolist():
        if not (0 <= x <= width and 0 <= y <= height):
            raise InputError(f"the point ({x:g}, {y:g}) is outside the {width}x{height} frame")
    on_object = flags.all(axis=1)
    if not on_object.any():
        raise InputError("at least one point must be on the object")
    return places, np.asarray(on_object)


def _rows(points: ArrayLike) -> Floats:
    try:
        rows = np.atleast_2d(points)
    except ValueError:  # rows of different lengths
        rows = np.empty(0)
    if rows.shape[1:] not in ((2,), (3,)) or rows.dtype.kind not in "uif" or not len(rows):
        raise InputError(
            "points must be rows of x, y, or all of them rows of x, y and 1 or 0, "
            f"got {reprlib.repr(points)}"
        )
    return rows.astype(float)
