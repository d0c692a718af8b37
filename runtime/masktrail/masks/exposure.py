"""Brighten underexposed crops for the crop STM, which has seen only well-lit scenes."""

import cv2
import numpy as np

from masktrail.arrays import Array

_DIM = 130  # grey level; a crop with no highlight above it is brightened
_STEEPNESS, _MOST_GAIN = 1.5, 6
_SAMPLES, _GLINTS = 16, 8  # along each side; and values that may be brighter, as a lamp is


def exposed(crops: Array) -> Array:
    """(N, size, size, 3) uint8. A curve that also lifts shadows beside highlights loses faces."""
    step = max(crops.shape[1] // _SAMPLES, 1)
    samples = crops[:, step // 2 :: step, step // 2 :: step].reshape(len(crops), -1)
    highlights = np.sort(samples, kind="stable")[:, -1 - _GLINTS].tolist()
    if min(highlights) >= _DIM:
        return crops
    gains = ((_DIM / np.maximum(highlights, 1)) ** _STEEPNESS).clip(1, _MOST_GAIN)
    return np.array([cv2.convertScaleAbs(crop, alpha=gains[n]) for n, crop in enumerate(crops)])
