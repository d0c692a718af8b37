"""How the camera moved between two frames, from sparse optical flow on the background."""

from typing import Any

import cv2
import numpy as np

from masktrail.arrays import Floats
from masktrail.glance import Glance

_GRID = (np.indices((10, 6)).reshape(2, -1).T + 0.5) / (10, 6)
_FEWEST_POINTS = 10
_STILL = 0.08  # thumbnail pixels; less than this is noise, which would add up


def camera_motion(glance: Glance, boxes: Floats) -> Floats | None:
    """A 2x3 map from the last frame's pixels to these, or None if the background won't tell.

    `boxes` are the objects of the last frame, whose own motion must not count.
    """
    if glance.before is None:
        return None
    grid = _GRID * glance.before.shape[::-1]
    near = grid[:, None] * glance.scale
    on_object = ((near >= boxes[:, :2]) & (near <= boxes[:, 2:])).all(axis=2).any(axis=1)
    points = grid[~on_object].astype(np.float32)
    if len(points) < _FEWEST_POINTS:
        return None
    unset: Any = None
    moved, found, _ = cv2.calcOpticalFlowPyrLK(
        glance.before, glance.thumbnail, points, unset, winSize=(11, 11), maxLevel=3
    )
    points, moved = points[found[:, 0] > 0], moved[found[:, 0] > 0]
    if len(points) < _FEWEST_POINTS:
        return None
    if 2 * np.count_nonzero(np.abs(moved - points).max(axis=1) < _STILL) > len(points):
        return np.eye(2, 3)
    affine, inliers = cv2.estimateAffinePartial2D(points, moved, ransacReprojThreshold=1.0)
    if inliers.sum() < _FEWEST_POINTS:
        return None
    return np.asarray(affine * (1, 1, glance.scale))
