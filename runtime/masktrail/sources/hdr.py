"""HDR pictures as an ordinary screen shows them.

FFmpeg's own tone mapping takes a second to set up and 50 ms for each 1080p frame.
"""

from functools import cache
from typing import cast

import cv2
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorTrc

from masktrail.arrays import Array, Floats, Image

HDR_CURVES = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)  # PQ and HLG
WHITE_NITS = 203  # where HDR video puts a white surface
KNEE = 0.6  # of white; brighter light is compressed
GAMMA = 2.4
# Made for linear light. On coded values, only the strongest colours come out a little pale.
BT2020_TO_BT709 = np.array(
    [[1.1187, -0.1006, -0.0182], [-0.0083, 1.1329, -0.1246], [-0.0728, -0.5876, 1.6605]]
)


def tone_mapped(image: Image, curve: int, primaries: int) -> Image:
    """`curve` is one of `HDR_CURVES`. The image is changed in place."""
    cv2.LUT(image, _table(curve), image)
    if primaries == ColorPrimaries.BT2020:
        return cast(Image, cv2.transform(image, BT2020_TO_BT709))
    return image


@cache
def _table(curve: int) -> Array:
    to_nits = _nits_of_pq if curve == ColorTrc.SMPTE2084 else _nits_of_hlg
    light = to_nits(np.linspace(0, 1, 256)) / WHITE_NITS
    excess = np.maximum(light - KNEE, 0) / (1 - KNEE)
    shown = np.minimum(light, KNEE) + (1 - KNEE) * excess / (1 + excess)
    return np.asarray(np.rint(255 * shown ** (1 / GAMMA)), np.uint8)


def _nits_of_pq(signal: Floats) -> Floats:
    """The curve of BT.2100, as is the next."""
    root = signal ** (1 / 78.84375)
    ratio = np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)
    return np.asarray(10_000 * ratio ** (1 / 0.1593017578125))


def _nits_of_hlg(signal: Floats) -> Floats:
    bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    return np.asarray(1000 * np.where(signal <= 0.5, signal**2 / 3, bright) ** 1.2)
