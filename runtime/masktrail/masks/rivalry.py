"""Who gives way when two masks lie on the same pixels."""

from collections.abc import Sequence

import numpy as np

from masktrail.arrays import Bools, Floats, Ints
from masktrail.boxes import box_intersections
from masktrail.patch import Patch

_DISPUTED_SHARE = 0.4  # of the smaller mask
_SAME_OBJECT_IOU = 0.6
_DUPLICATE_IOU = 0.5


def shared_areas(first: Sequence[Patch], second: Sequence[Patch]) -> Floats:
    boxes = (np.array([p.box for p in patches]).reshape(-1, 4) for patches in (first, second))
    shared = box_intersections(*boxes)
    for row, column in np.argwhere(shared):
        shared[row, column] = first[row].shared_area(second[column])
    return shared


def distinct_masks(patches: Sequence[Patch], scores: Floats) -> Bools:
    """Which detections have a mask that is not also that of a surer one."""
    shared = shared_areas(patches, patches)
    areas = shared.diagonal()
    same = shared > _DUPLICATE_IOU * (areas[:, None] + areas - shared)
    return np.asarray(~(same & (scores[:, None] < scores)).any(axis=1))


def gives_way(patches: Sequence[Patch], last_areas: Ints, classes: Ints, trust: Floats) -> Bools:
    """Which masks keep only the pixels that no other wants.

    Along an edge, pixels are best settled one by one. But two masks on one object would split it
    and take it from each other in turns, so there the less steady one yields. A rider within
    a horse's mask is another object, and there the larger mask yields.
    """
    shared = shared_areas(patches, patches)
    areas = shared.diagonal().copy()
    np.fill_diagonal(shared, 0)
    disputed = shared > _DISPUTED_SHARE * np.minimum(areas[:, None], areas)
    one_object = shared > _SAME_OBJECT_IOU * (areas[:, None] + areas - shared)
    one_object |= classes[:, None] == classes
    # The mask that has changed less is the one that was on the object before.
    steadiness = (np.minimum(areas, last_areas) + 1) / (np.maximum(areas, last_areas) + 1)
    ranks = np.argsort(np.argsort(-steadiness * trust, kind="stable"))
    lesser = np.where(one_object, ranks[:, None] > ranks, areas[:, None] > areas)
    return np.asarray((disputed & lesser).any(axis=1))
