"""Keyframes whose boxes are matched without the net, since no identity is in doubt."""

import numpy as np

from masktrail.arrays import Ints
from masktrail.boxes import box_iou
from masktrail.detections import Detections
from masktrail.tracking import motion
from masktrail.tracking.matching import Verdict
from masktrail.tracking.settings import TrackSettings
from masktrail.tracking.table import TrackTable

_MIN_IOUS = np.array([0.7, 0.5])  # for a lost track, and for a visible one
_LEAD = 0.25  # in IoU, over every other track
_NEAR_IOU = 0.15
_ERROR_WEIGHT = 17.0  # fitted to the true boxes of the training sets


def plain_verdict(
    table: TrackTable, rows: Ints, detections: Detections, settings: TrackSettings
) -> Verdict | None:
    """The matches by overlap, or None if the net must decide."""
    if not len(rows) or not len(detections):
        return None
    scores, visible = detections.scores, table.visible[rows]
    expected = table.boxes.take(rows, axis=0)
    overlaps = box_iou(expected, detections.boxes)
    serious = overlaps > np.maximum.reduce(overlaps) - _LEAD
    claims = (overlaps - _MIN_IOUS.take(visible)[:, None]) * serious * scores
    tracks = (np.maximum.reduce(claims, axis=1) > 0).nonzero()[0]
    matched = claims.argmax(axis=1)[tracks]
    if np.count_nonzero(serious.take(matched, axis=1)) > len(matched):
        return None

    paired = rows[tracks]
    unclaimed = scores >= settings.start_score
    unclaimed[matched[table.ids[paired].nonzero()]] = False
    if np.count_nonzero(unclaimed):
        return None
    if len(tracks) < len(rows):
        # A track that is missed may be covered, and a lost one may show as a poor, spare box.
        taken = np.zeros(len(scores), bool)
        taken[matched] = True
        near = (overlaps > _NEAR_IOU) & (visible[:, None] | ~taken)
        near[tracks] = False
        if np.count_nonzero(near[table.ids[rows] > 0]):
            return None

    # The weaker a detection, and the steadier its track, the more the prediction counts.
    doubt = 1.001 - scores[matched]
    errors = table.usual_errors[:, motion.STEADY, 0][paired]
    found = detections.boxes.take(matched, axis=0)
    weights = doubt / (doubt + _ERROR_WEIGHT * errors)
    blended = found + weights[:, None] * (expected.take(tracks, axis=0) - found)
    visible[tracks] = False
    routine = not np.count_nonzero(visible)
    beliefs = np.zeros(len(rows)), np.zeros(len(scores))
    return Verdict(tracks, matched, blended, *beliefs, routine=routine)
