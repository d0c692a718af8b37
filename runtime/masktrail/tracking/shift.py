"""Camera motion without pixels: the shift that the detections share against the predictions."""

import numpy as np

from masktrail.arrays import Floats
from masktrail.detections import Detections
from masktrail.tracking import motion
from masktrail.tracking.table import TrackTable

_MIN_WITNESSES = 3
_MIN_SCORE = 0.5
_SHAKE_RATE = 0.15
_DISTANCE_WEIGHTS = np.array([1.0, 1.0, 1.5, 2.0])  # height tells objects apart best


def follow_common_shift(table: TrackTable, detections: Detections) -> None:
    """Move all tracks by the shift, as far as it stands out from their own noise."""
    rows = ((table.misses == 0) & (table.hits > 2)).nonzero()[0]
    found = detections.boxes.compress(detections.scores >= _MIN_SCORE, axis=0) @ motion.TO_POSE
    if min(len(rows), len(found)) < _MIN_WITNESSES:
        return
    expected = table.states[rows, motion.POSE, motion.STEADY]
    nearest = (np.abs(found - expected[:, None]) @ _DISTANCE_WEIGHTS).argmin(axis=1)
    gaps = (found.take(nearest, axis=0) - expected).T[:2]
    spread = (table.usual_errors[rows, motion.STEADY].T[:2] + 0.005) * motion.object_sizes(expected)
    offset, variance = _robust_mean(gaps, spread * spread)
    # A camera that has been still is believed to stay so, and a shaking one to shake.
    table.camera_shake += _SHAKE_RATE * (offset * offset - table.camera_shake)
    if np.count_nonzero(table.camera_shake > variance):
        motion.shift(table, offset * np.maximum(1 - variance / (table.camera_shake + 1e-30), 0))


def _robust_mean(gaps: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """Of (2, tracks) values, with its variance. Those far from the median count for little."""
    middle = gaps.shape[1] // 2
    strays = (gaps - np.sort(gaps)[:, middle : middle + 1]) ** 2 / variances
    weights = 1 / (variances * (4 + strays[0] + strays[1]))
    total = weights.sum(axis=1)
    return (weights * gaps).sum(axis=1) / total, 0.75 / total
