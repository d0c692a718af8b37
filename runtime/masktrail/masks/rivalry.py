"""Who gets the pixels that two masks want."""

from collections.abc import Sequence

import cv2
import numpy as np

from masktrail.arrays import Array, Bools, Floats, Ints
from masktrail.boxes import box_intersections
from masktrail.masks.candidate import EVEN_ODDS, Candidate
from masktrail.patch import Patch, Window

_DISPUTED_SHARE = 0.4  # of the smaller mask
_SAME_OBJECT_IOU = 0.6
_DUPLICATE_IOU, _OTHER_CLASS_DUPLICATE_IOU = 0.5, 0.7  # a person's mask may hold their bag


def shared_areas(first: Sequence[Patch], second: Sequence[Patch]) -> Floats:
    shared = box_intersections(_boxes(first), _boxes(second))
    for row, column in np.argwhere(shared).tolist():
        shared[row, column] = first[row].shared_area(second[column])
    return shared


def areas_among(patches: Sequence[Patch]) -> tuple[Floats, Floats]:
    """Each one's own area, and the area that each shares with each other."""
    boxes = _boxes(patches)
    shared = np.zeros((len(boxes), len(boxes)))
    for row, column in np.argwhere(box_intersections(boxes, boxes)).tolist():
        if row < column:
            shared[row, column] = shared[column, row] = patches[row].shared_area(patches[column])
    return np.array([patch.area for patch in patches], float), shared


def distinct_masks(patches: Sequence[Patch], scores: Floats, classes: Ints) -> Bools:
    """Which detections have a mask that is not also that of a surer one."""
    areas, shared = areas_among(patches)
    limits = np.where(classes[:, None] == classes, _DUPLICATE_IOU, _OTHER_CLASS_DUPLICATE_IOU)
    same = shared > limits * (areas[:, None] + areas - shared)
    return np.asarray(~(same & (scores[:, None] < scores)).any(axis=1))


def divide(
    candidates: Sequence[Candidate],
    favoured: Bools,
    last_areas: Ints,
    classes: Ints,
    scores: Floats,
) -> list[Patch]:
    """The pixels that each wins: those where its claim, weighted by confidence, is strongest.

    Favoured ones bid above all others. Only pixels that two masks want are ever visited.
    """
    patches = [candidate.patch for candidate in candidates]
    areas, shared = areas_among(patches)
    if not shared.any():
        return patches
    trust = np.sqrt(scores) * [candidate.confidence for candidate in candidates]
    yielding = gives_way(areas, shared, last_areas, classes, trust)

    def bids(index: int, window: Window) -> Array:
        weight = 0 if yielding[index] else 0.98 * candidates[index].confidence
        floor = 1 + EVEN_ODDS * int(favoured[index]) + (not yielding[index])
        claims = candidates[index].placed[1][window]
        return cv2.addWeighted(claims, weight, claims, 0, floor - weight * EVEN_ODDS)

    kept = {index: patches[index].mask.copy() for index in np.flatnonzero(shared.any(0)).tolist()}
    for first, second in np.argwhere(np.triu(shared)).tolist():
        here, there = patches[first].overlap(patches[second])
        outbid = bids(second, there) > bids(first, here)
        kept[first][here] &= ~(patches[second].mask[there] & outbid)
        kept[second][there] &= ~patches[first].mask[here] | outbid
    return [
        Patch.around(kept[index], patch.x, patch.y) if index in kept else patch
        for index, patch in enumerate(patches)
    ]


def gives_way(
    areas: Floats, shared: Floats, last_areas: Ints, classes: Ints, trust: Floats
) -> Bools:
    """Which masks keep only the pixels that no other wants.

    Along an edge, pixels are best settled one by one. But two masks on one object would split it
    and take it from each other in turns, so there the less steady one yields. A rider within
    a horse's mask is another object, and there the larger mask yields.
    """
    disputed = shared > _DISPUTED_SHARE * np.minimum(areas[:, None], areas)
    one_object = shared > _SAME_OBJECT_IOU * (areas[:, None] + areas - shared)
    one_object |= classes[:, None] == classes
    # The mask that has changed less is the one that was on the object before.
    steadiness = (np.minimum(areas, last_areas) + 1) / (np.maximum(areas, last_areas) + 1)
    ranks = np.argsort(np.argsort(-steadiness * trust, kind="stable"))
    lesser = np.where(one_object, ranks[:, None] > ranks, areas[:, None] > areas)
    return np.asarray((disputed & lesser).any(axis=1))


def _boxes(patches: Sequence[Patch]) -> Floats:
    return np.array([patch.corners for patch in patches], float).reshape(-1, 4)
