"""Checks on the arrays that callers hand to a tracker."""

import numpy as np
from numpy.typing import ArrayLike

from masktrail.arrays import Bools, Floats, Image
from masktrail.errors import InputError


def checked_image(frame: object) -> Image:
    expected = "a frame must be a uint8 array of shape (height, width, 3), in BGR order"
    if not isinstance(frame, np.ndarray):
        raise InputError(f"{expected}, got {type(frame).__name__}")
    if frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3 or not frame.size:
        raise InputError(f"{expected}, got {frame.dtype} of shape {frame.shape}")
    return np.ascontiguousarray(frame)


def checked_mask(mask: ArrayLike, image: Image) -> Bools:
    pixels = np.asarray(mask)
    if pixels.shape != image.shape[:2] or pixels.dtype.kind not in "buif":
        raise InputError(
            f"a mask must be bools or numbers of the frame's shape, {image.shape[:2]}, "
            f"got {pixels.dtype} of shape {pixels.shape}"
        )
    inside: Bools = np.ascontiguousarray(pixels > 0.5)
    if not inside.any():
        raise InputError("the mask is empty")
    return inside


def checked_box(box: ArrayLike, image: Image) -> Floats:
    """The part of the box that lies in the frame."""
    corners = np.asarray(box)
    if corners.shape != (4,) or corners.dtype.kind not in "uif" or not np.isfinite(corners).all():
        raise InputError(f"a box must be four numbers, x1, y1, x2, y2, got {box!r}")
    height, width = image.shape[:2]
    inside: Floats = corners.astype(float).clip(0, [width, height] * 2)
    if (inside[2:] - inside[:2] < 1).any():
        raise InputError(
            f"the box {corners.tolist()} (x1, y1, x2, y2) covers no pixel "
            f"of the {width}x{height} frame"
        )
    return inside
