"""MOTChallenge's text formats. Their frames count from 1."""

import numpy as np

from masktrail.arrays import Floats
from masktrail.boxes import box_sizes
from masktrail.result import Result


def mot_rows(result: Result) -> Floats:
    """(N, 7): frame, id, left, top, width, height, score."""
    frames = np.full(len(result), result.frame + 1.0)
    corners, sizes = result.boxes[:, :2], box_sizes(result.boxes)
    return np.column_stack([frames, result.ids, corners, sizes, result.scores])
