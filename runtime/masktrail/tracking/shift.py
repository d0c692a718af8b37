"""Camera motion without pixels: the shift that the detections share against the predictions."""

import numpy as np

from masktrail.arrays import Floats, Ints
from masktrail.detections import Detections
from masktrail.tracking import motion
from masktrail.tracking.table import TrackTable

_MIN_WITNESSES = 3
_MIN_SCORE = 0.5
_SHAKE_RATE = 0.15


def follow_common_shift(table: TrackTable, rows: Ints, detections: Detections) -> None:
    """Move all tracks by the shift, as far as it stands out from their own noise."""
    rows = rows[(table.misses[rows] == 0) & (table.hits[rows] > 2)]
    found = motion.to_poses(detections.boxes[detections.scores >= _MIN_SCORE])
    if min(len(rows), len(found)) < _MIN_WITNESSES:
        return
    expected = table.poses[rows, motion.STEADY]
    units = motion.pose_units(expected)
    spread = (table.usual_errors[rows, motion.STEADY, :2] + 0.005) * units[:, :2]
    offset, variance = _common_offset(found[None] - expected[:, None], units, spread)
    # A camera that has been still is believed to stay so, and a shaking one to shake.
    table.camera_shake += _SHAKE_RATE * (offset**2 - table.camera_shake)
    shake = np.maximum(table.camera_shake - variance, 0)
    motion.shift(table, offset * shake / (shake + variance))


def _common_offset(gaps: Floats, units: Floats, spread: Floats) -> tuple[Floats, Floats]:
    """A robust mean of each track's gap to its nearest detection, and its variance.

    gaps: (tracks, detections, 4); units: (tracks, 4); spread: (tracks, 2) in pixels.
    """
    distances = np.abs(gaps / units[:, None]) @ np.array([1.0, 1.0, 1.0, 3.0])
    nearest = gaps[np.arange(len(gaps)), distances.argmin(axis=1), :2]
    offset = np.sort(nearest, axis=0)[len(nearest) // 2]
    for _ in range(2):
        strays = (((nearest - offset) / spread) ** 2).sum(axis=1, keepdims=True)
        weights = 1 / (spread**2 * (1 + strays / 4)) + 1e-30
        total = weights.sum(axis=0)
        offset = (weights * nearest).sum(axis=0) / total
    return offset, 3 / total
