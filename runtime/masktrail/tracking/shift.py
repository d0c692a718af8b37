"""Camera motion without pixels: the shift that the detections share against the predictions."""

import numpy as np

from masktrail.arrays import Floats
from masktrail.detections import Detections
from masktrail.tracking import motion
from masktrail.tracking.table import TrackTable

_MIN_WITNESSES, _MAX_WITNESSES = 3, 48
_MIN_SCORE = 0.5
_SHAKE_RATE = 0.15
_SHAKING = 2.0  # variances; a smaller shake is mostly the tracks' own noise
_STILL_AFTER, _CHECK_SPACING = 30, 8  # keyframes
_DISTANCE_WEIGHTS = np.array([1.0, 1.0, 1.5, 2.0])  # height tells objects apart best


def camera_rests(table: TrackTable) -> bool:
    """A camera that has long been still is checked only now and then."""
    calm = int(table.calm_keyframes)
    return calm > _STILL_AFTER and calm % _CHECK_SPACING > 0


def follow_common_shift(table: TrackTable, detections: Detections) -> None:
    """Move all tracks by the shift, as far as it stands out from their own noise."""
    rows = ((table.misses == 0) & (table.hits > 2)).nonzero()[0]
    found = detections.boxes.compress(detections.scores >= _MIN_SCORE, axis=0).dot(motion.TO_POSE)
    if min(len(rows), len(found)) < _MIN_WITNESSES:
        return
    rows = rows[:: 1 + len(rows) // _MAX_WITNESSES]
    expected = table.states.take(rows, axis=0)[:, motion.POSE, motion.STEADY]
    distances = np.abs(found.T.copy() - expected[:, :, None])
    gaps = (found.take((_DISTANCE_WEIGHTS @ distances).argmin(axis=1), axis=0) - expected).T[:2]
    errors = table.usual_errors.take(rows, axis=0)[:, motion.STEADY, :2].T
    spread = (errors + 0.005) * motion.object_sizes(expected)
    offset, variance = _robust_mean(gaps, spread * spread)
    # A camera that has been still is believed to stay so, and a shaking one to shake.
    table.camera_shake += _SHAKE_RATE * (offset * offset - table.camera_shake)
    if np.count_nonzero(table.camera_shake > variance):
        motion.shift(table, offset * np.maximum(1 - variance / (table.camera_shake + 1e-30), 0))
        if np.count_nonzero(table.camera_shake > _SHAKING * variance):
            table.calm_keyframes[...] = 0


def _robust_mean(gaps: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """Of (2, tracks) values, with its variance. Those far from the median count for little."""
    middle = gaps.shape[1] // 2
    strays = (gaps - np.sort(gaps)[:, middle : middle + 1]) ** 2 / variances
    weights = 1 / (variances * (4 + strays[0] + strays[1]))
    total = weights.sum(axis=1)
    return (weights * gaps).sum(axis=1) / total, 0.75 / total
