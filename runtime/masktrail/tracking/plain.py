"""Keyframes whose boxes are matched without the net, since no identity is in doubt."""

import numpy as np

from masktrail.arrays import Ints
from masktrail.boxes import box_iou
from masktrail.detections import Detections
from masktrail.tracking import motion
from masktrail.tracking.matching import OTHER_CLASS_IOU, Verdict
from masktrail.tracking.settings import TrackSettings
from masktrail.tracking.table import TrackTable

_MIN_IOUS = np.array([0.55, OTHER_CLASS_IOU])  # for a lost track, and for a visible one
_LEAD = 0.25  # in IoU, over every other track
_NEAR_IOU = 0.15
_JUST_LOST = 0.5  # seconds
_TRIAL_SPACING = 3  # the net judges a track on trial at every third detection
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
    visible[tracks] = False
    missed, newcomers = np.count_nonzero(visible), np.count_nonzero(unclaimed)
    if missed and np.count_nonzero(overlaps[visible & table.reported[rows]] > _NEAR_IOU):
        return None  # it may be covered, and still there
    just_lost = float(table.time) - table.detected_at[rows] < _JUST_LOST
    just_lost[tracks] = False
    if np.count_nonzero(just_lost):
        glimpses = overlaps[just_lost & (table.ids[rows] > 0)] > _NEAR_IOU
        glimpses[:, matched] = False
        if np.count_nonzero(glimpses):
            return None  # a poor detection may be all that shows of it
    if newcomers:
        # A weak one only goes on trial, so the net need not see it unless it comes again.
        pressing = scores >= settings.sure_score
        pressing[matched] = table.hits[paired] % _TRIAL_SPACING == 1
        if missed or np.count_nonzero(unclaimed & pressing):
            return None

    # The weaker a detection, and the steadier its track, the more the prediction counts.
    doubt = 1.001 - scores[matched]
    errors = table.usual_errors[:, motion.STEADY, 0][paired]
    found = detections.boxes.take(matched, axis=0)
    weights = doubt / (doubt + _ERROR_WEIGHT * errors)
    blended = found + weights[:, None] * (expected.take(tracks, axis=0) - found)
    beliefs = np.zeros(len(rows)), np.zeros(len(scores))
    return Verdict(tracks, matched, blended, *beliefs, routine=not (missed or newcomers))
