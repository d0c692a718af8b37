"""Objects that come out of hiding just where their old course leads.

With no cues, the net seldom trusts a gap of several seconds, since few people in its training
crowds keep their course for that long. Vehicles and lone walkers do.
"""

from dataclasses import replace

import numpy as np

from masktrail.arrays import Ints
from masktrail.detections import Detections
from masktrail.tracking import motion
from masktrail.tracking.matching import Verdict, assign, class_fits
from masktrail.tracking.table import TrackTable

_MIN_SCORE = _MIN_NOVELTY = 0.5
_MIN_HITS = 5  # with fewer, the course is not known
_MIN_GAP = 1.0  # seconds
_SLACK, _SLACK_BY_TRAVEL = 0.3, 0.12  # shares of the object's size, and of the way it has come
_SIZE_SLACK = np.array([0.3, 0.12])


def with_returns(
    verdict: Verdict, table: TrackTable, rows: Ints, detections: Detections
) -> Verdict:
    """Also match the detections that would start a track right on a lost one's course."""
    new = (verdict.novelty >= _MIN_NOVELTY) & (detections.scores >= _MIN_SCORE)
    new[verdict.detections] = False
    if not np.count_nonzero(new):
        return verdict
    lost = (table.hits[rows] >= _MIN_HITS) & (table.time - table.detected_at[rows] >= _MIN_GAP)
    lost[verdict.tracks] = False
    if not np.count_nonzero(lost):
        return verdict
    tracks, found = lost.nonzero()[0], new.nonzero()[0]

    centres, travel = motion.dead_reckoning(table, rows[tracks])
    own, poses = (
        table.boxes[rows[tracks]] @ motion.TO_POSE,
        detections.boxes[found] @ motion.TO_POSE,
    )
    slack = _SLACK * motion.object_sizes(own) + _SLACK_BY_TRAVEL * travel
    misses = np.linalg.norm(poses[:, :2] - centres[:, None], axis=2) / slack[:, None]
    alike = (np.abs(poses[:, 2:] - own[:, None, 2:]) < _SIZE_SLACK * poses[:, 2:]).all(axis=2)
    alike &= class_fits(table, rows[tracks], detections[found])
    which, to = assign((1 - misses) * alike)
    return replace(
        verdict,
        tracks=np.append(verdict.tracks, tracks[which]),
        detections=np.append(verdict.detections, found[to]),
        boxes=np.concatenate([verdict.boxes, detections.boxes[found[to]]]),
    )
