"""How the camera moved between two frames, from sparse optical flow on the background."""

from typing import Any

import cv2
import numpy as np

from masktrail.arrays import Array, Floats, Image

_THUMBNAIL_AREA = 240 * 160
_GRID = (10, 6)
_FEWEST_POINTS = 10
_STILL = 0.08  # thumbnail pixels; less than this is noise, which would add up


class CameraMotion:
    def __init__(self) -> None:
        self.thumbnail: Array | None = None

    def estimate(self, image: Image, boxes: Floats) -> Floats | None:
        """A 2x3 map from the last frame's pixels to these, or None if the background won't tell.

        `boxes` are the objects of the last frame, whose own motion must not count.
        """
        last, self.thumbnail = self.thumbnail, _thumbnail(image)
        if last is None or not len(boxes):
            return None
        scale = image.shape[1] / last.shape[1]
        grid = (np.indices(_GRID).reshape(2, -1).T + 0.5) / _GRID * last.shape[::-1]
        near = grid[:, None] * scale
        on_object = ((near >= boxes[:, :2]) & (near <= boxes[:, 2:])).all(axis=2).any(axis=1)
        points = grid[~on_object].astype(np.float32)
        if len(points) < _FEWEST_POINTS:
            return None
        unset: Any = None
        moved, found, _ = cv2.calcOpticalFlowPyrLK(
            last, self.thumbnail, points, unset, winSize=(11, 11), maxLevel=3
        )
        points, moved = points[found[:, 0] > 0], moved[found[:, 0] > 0]
        if len(points) < _FEWEST_POINTS:
            return None
        if np.median(np.abs(moved - points).max(axis=1)) < _STILL:
            return np.eye(2, 3)
        affine, inliers = cv2.estimateAffinePartial2D(points, moved, ransacReprojThreshold=1.0)
        if inliers.sum() < _FEWEST_POINTS:
            return None
        return np.asarray(affine * (1, 1, scale))


def _thumbnail(image: Image) -> Array:
    """Skipping pixels and then averaging four is much cheaper than averaging all."""
    height, width = image.shape[:2]
    scale = (_THUMBNAIL_AREA / (height * width)) ** 0.5
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    doubled = cv2.resize(image, (2 * size[0], 2 * size[1]), interpolation=cv2.INTER_NEAREST)
    return cv2.resize(cv2.cvtColor(doubled, cv2.COLOR_BGR2GRAY), size, interpolation=cv2.INTER_AREA)
