"""Objects that come out of hiding: known by their looks or, with no images, by their course.

The net seldom trusts a gap of several seconds, since few people in its training crowds keep their
course for that long. Vehicles and lone walkers do.
"""

from dataclasses import replace

import numpy as np

from masktrail.arrays import Floats, Ints
from masktrail.detections import Detections
from masktrail.tracking import motion
from masktrail.tracking.cues import Cues, similarities
from masktrail.tracking.matching import Verdict, assign, class_fits
from masktrail.tracking.table import TrackTable

_MIN_SCORE = _MIN_NOVELTY = 0.5
_MIN_HITS = 5  # with fewer, the course is not known
_MIN_GAP = 1.0  # seconds
_SLACK, _SLACK_BY_TRAVEL = 0.3, 0.12  # shares of the object's size, and of the way it has come
_MIN_LIKENESS = 0.7  # 1 is what this stream's matches usually have, and 0 its other pairs
_SPEED = 2.0  # object sizes a second
_SIZE_SLACK = np.array([0.3, 0.12])


def with_returns(
    verdict: Verdict, table: TrackTable, rows: Ints, detections: Detections, cues: Cues | None
) -> Verdict:
    """Also match the detections that would start a track, and plainly are a lost one."""
    new = (verdict.novelty >= _MIN_NOVELTY) & (detections.scores >= _MIN_SCORE)
    new[verdict.detections] = False
    if not np.count_nonzero(new):
        return verdict
    lost = table.time - table.detected_at[rows] >= (_MIN_GAP if cues is None else 0)
    lost &= table.hits[rows] >= (_MIN_HITS if cues is None else 2)
    lost[verdict.tracks] = False
    tracks, found = lost.nonzero()[0], new.nonzero()[0]

    gains = (
        _on_course(table, rows[tracks], detections.boxes[found])
        if cues is None
        else _alike(table, rows[tracks], detections.boxes[found], cues[found])
    )
    which, to = assign(gains * class_fits(table, rows[tracks], detections[found]))
    return replace(
        verdict,
        tracks=np.append(verdict.tracks, tracks[which]),
        detections=np.append(verdict.detections, found[to]),
        boxes=np.concatenate([verdict.boxes, detections.boxes[found[to]]]),
    )


def _on_course(table: TrackTable, rows: Ints, boxes: Floats) -> Floats:
    """Above 0 where a box lies on a track's straight course, with its size."""
    centres, travel = motion.dead_reckoning(table, rows)
    own, poses = table.boxes[rows] @ motion.TO_POSE, boxes @ motion.TO_POSE
    slack = _SLACK * motion.object_sizes(own) + _SLACK_BY_TRAVEL * travel
    misses = np.linalg.norm(poses[:, :2] - centres[:, None], axis=2) / slack[:, None]
    same_size = (np.abs(poses[:, 2:] - own[:, None, 2:]) < _SIZE_SLACK * poses[:, 2:]).all(axis=2)
    gains: Floats = (1 - misses) * same_size
    return gains


def _alike(table: TrackTable, rows: Ints, boxes: Floats, cues: Cues) -> Floats:
    """Above 0 where a detection looks like a track, and lies where that could have got to."""
    likeness = similarities(table, rows, cues)[..., :2].mean(axis=(2, 3))
    own, poses = table.detected_boxes[rows] @ motion.TO_POSE, boxes @ motion.TO_POSE
    reach = motion.object_sizes(own) * (1 + _SPEED * (table.time - table.detected_at[rows]))
    near = np.linalg.norm(poses[:, :2] - own[:, None, :2], axis=2) < reach[:, None]
    gains: Floats = (likeness - _MIN_LIKENESS) * near
    return gains
