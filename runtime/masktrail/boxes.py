"""Box geometry. A box is x1, y1, x2, y2 in frame pixels; pixel (0, 0) spans 0 to 1."""

import numpy as np

from masktrail.arrays import Bools, Floats, Ints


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


def touching_pairs(first: Floats, second: Floats) -> tuple[Ints, Ints]:
    """Which of (4, N) boxes touch which of (4, M). In a crowd, few pairs are left to measure."""
    apart = (first[:2, :, None] > second[2:, None]) | (first[2:, :, None] < second[:2, None])
    return true_cells(~(apart[0] | apart[1]))


def true_cells(matrix: Bools) -> tuple[Ints, Ints]:
    """As `matrix.nonzero()`, which is ten times slower for a large one."""
    return np.divmod(matrix.ravel().nonzero()[0], matrix.shape[1])


def box_iou(first: Floats, second: Floats) -> Floats:
    """Intersection over union of every pair: (N, 4) and (M, 4) give (N, M)."""
    shared = box_intersections(first, second)
    union = box_areas(first)[:, None] + box_areas(second)[None] - shared
    return shared / np.maximum(union, 1e-9)
