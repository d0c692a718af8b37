"""Checks on the arrays that callers hand to a tracker."""

import logging
from functools import cache
from typing import cast

import cv2
import numpy as np
from numpy.typing import ArrayLike

from masktrail.arrays import Array, Bools, Floats, Image
from masktrail.errors import InputError
from masktrail.limits import check_frame_size

logger = logging.getLogger(__name__)

TO_BGR = {(): cv2.COLOR_GRAY2BGR, (1,): cv2.COLOR_GRAY2BGR, (3,): None, (4,): cv2.COLOR_BGRA2BGR}
DARK = 1 << 14  # sensors of 10 to 14 bits stay below it


def checked_image(frame: object) -> Image:
    """The frame itself if it is contiguous 8-bit BGR, or else a copy that is."""
    expected = (
        "a frame must be a uint8 array of shape (height, width, 3), in BGR order "
        "(or grey, BGRA or uint16)"
    )
    if not isinstance(frame, np.ndarray):
        raise InputError(f"{expected}, got {type(frame).__name__}")
    has_shape = frame.ndim >= 2 and frame.shape[2:] in TO_BGR and frame.size
    if not has_shape or frame.dtype.kind != "u" or frame.itemsize > 2:
        raise InputError(f"{expected}, got {frame.dtype} of shape {frame.shape}")
    check_frame_size(frame.shape[1], frame.shape[0], "the frame")
    return as_bgr(frame)


def as_bgr(pixels: Array) -> Image:
    """From grey, BGR or BGRA, of 8 or 16 bits. Alpha is ignored: screen grabbers leave it unset."""
    if pixels.itemsize == 2:
        if 0 < pixels.max() < DARK:
            _warn_once_of_dark_frames()
        pixels = (pixels >> 8).astype(np.uint8)
    pixels, code = np.ascontiguousarray(pixels), TO_BGR[pixels.shape[2:]]
    return pixels if code is None else cast(Image, cv2.cvtColor(pixels, code))


@cache
def _warn_once_of_dark_frames() -> None:
    logger.warning(
        "a 16-bit frame is nearly black, since 65535 counts as white: "
        "if the sensor has fewer bits, scale its frames up"
    )


def checked_mask(mask: ArrayLike, image: Image) -> Bools:
    pixels = np.asarray(mask)
    if pixels.shape in ((*image.shape[:2], 1), (1, *image.shape[:2])):
        pixels = pixels.reshape(image.shape[:2])
    if pixels.shape != image.shape[:2] or pixels.dtype.kind not in "buif":
        raise InputError(
            f"a mask must be bools or numbers of the frame's shape, {image.shape[:2]}, "
            f"got {pixels.dtype} of shape {pixels.shape}"
        )
    inside: Bools = np.ascontiguousarray(pixels > 0.5)
    if not inside.any():
        raise InputError("the mask is empty")
    return inside


def checked_box(box: object, image: Image) -> Floats:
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
