"""Box geometry. A box is x1, y1, x2, y2 in frame pixels; pixel (0, 0) spans 0 to 1."""

import numpy as np

from masktrail.arrays import Floats


def box_sizes(boxes: Floats) -> Floats:
    return boxes[..., 2:] - boxes[..., :2]


def box_centres(boxes: Floats) -> Floats:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def box_areas(boxes: Floats) -> Floats:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def box_intersections(first: Floats, second: Floats) -> Floats:
    """Shared area of every pair: (N, 4) and (M, 4) give (N, M)."""
    # The short axis comes first, where it does not slow NumPy's loops.
    down, across = first.T.copy()[:, :, None], second.T.copy()[:, None]
    sides = np.minimum(down[2:], across[2:]) - np.maximum(down[:2], across[:2])
    np.maximum(sides, 0, out=sides)
    areas: Floats = sides[0] * sides[1]
    return areas


def box_iou(first: Floats, second: Floats) -> Floats:
    """Intersection over union of every pair: (N, 4) and (M, 4) give (N, M)."""
    shared = box_intersections(first, second)
    union = box_areas(first)[:, None] + box_areas(second)[None] - shared
    return shared / np.maximum(union, 1e-9)
