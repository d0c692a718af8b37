"""Bring a late answer of the detector up to the present."""

from dataclasses import replace

import numpy as np

from masktrail.arrays import Bools, Floats
from masktrail.boxes import box_centres, box_iou
from masktrail.detections import Detections
from masktrail.live.lookout import Scene, Sighting
from masktrail.masks.candidate import Candidate
from masktrail.patch import Patch
from masktrail.tracking.table import TrackTable

_SAME_PLACE_IOU = 0.3


def carried(sighting: Sighting, table: TrackTable) -> tuple[Detections, list[Candidate]]:
    """Each detection and its mask move as far as the track has that lay on them."""
    scene, detections = sighting.scene, sighting.detections
    kept = _survivors(scene, table)
    then, now = scene.boxes[kept], table.boxes[scene.rows[kept]]
    shifts = np.tile(_shifts(detections.boxes, then, now), 2)
    masks = [
        replace(mask, window=mask.window + shift, box=mask.box + shift)
        for mask, shift in zip(sighting.masks, shifts, strict=True)
    ]
    return replace(detections, boxes=detections.boxes + shifts), masks


def masks_then(scene: Scene, table: TrackTable) -> dict[int, Patch]:
    """By row, the masks that today's tracks had in the scene."""
    rows = scene.rows[_survivors(scene, table)].tolist()
    return {row: scene.patches[row] for row in rows if row in scene.patches}


def _survivors(scene: Scene, table: TrackTable) -> Bools:
    return np.asarray(table.live[scene.rows] & (table.born_at[scene.rows] == scene.born_at))


def _shifts(found: Floats, then: Floats, now: Floats) -> Floats:
    if not len(then) or not len(found):
        return np.zeros((len(found), 2))
    overlaps = box_iou(found, then)
    moves = (box_centres(now) - box_centres(then))[overlaps.argmax(axis=1)]
    shifts: Floats = moves * (overlaps.max(axis=1, keepdims=True) >= _SAME_PLACE_IOU)
    return shifts
