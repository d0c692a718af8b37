"""Bring a late answer of the detector up to the present."""

from dataclasses import replace

import numpy as np

from masktrail.arrays import Bools, Floats
from masktrail.boxes import box_centres, box_iou
from masktrail.detections import Detections
from masktrail.live.chase import chase
from masktrail.live.lookout import Scene, Sighting
from masktrail.masks.candidate import Candidate
from masktrail.patch import Patch
from masktrail.tracking.table import TrackTable

_SAME_PLACE_IOU = 0.3


def carried(sighting: Sighting, table: TrackTable) -> tuple[Detections, list[Candidate]]:
    """A detection and its mask move as far as the track under them has, or else their pixels."""
    detections, shifts = sighting.detections, np.tile(_shifts(sighting, table), 2)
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


def _shifts(sighting: Sighting, table: TrackTable) -> Floats:
    scene, boxes = sighting.scene, sighting.detections.boxes
    shown = np.isin(scene.rows, list(scene.patches))
    followed = _survivors(scene, table) & shown & table.visible[scene.rows]
    then, now = scene.boxes[followed], table.boxes[scene.rows[followed]]
    moves = box_centres(now) - box_centres(then)
    shifts = [
        moves[overlaps.argmax()]
        if overlaps.max(initial=0) >= _SAME_PLACE_IOU
        else chase(mask, scene.frame.time, sighting.later)
        for mask, overlaps in zip(sighting.masks, box_iou(boxes, then), strict=True)
    ]
    return np.reshape(shifts, (-1, 2))
