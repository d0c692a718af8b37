"""A mask as polygons."""

import cv2
import numpy as np

from masktrail.arrays import Ints
from masktrail.patch import Patch


def outlines_of(patch: Patch, tolerance: float, *, holes: bool) -> list[Ints]:
    """Each is (corners, 2) int32, x and y in the frame, through the outermost pixels of a piece.

    It strays from them by `tolerance` pixels at most. A piece too thin for three corners has none.
    """
    if not patch.mask.size:
        return []
    contours, _ = cv2.findContours(
        patch.mask.view(np.uint8),
        cv2.RETR_LIST if holes else cv2.RETR_EXTERNAL,
        cv2.CHAIN_APPROX_SIMPLE,
        offset=(patch.x, patch.y),
    )
    if tolerance:
        contours = [cv2.approxPolyDP(contour, tolerance, closed=True) for contour in contours]
    return [np.asarray(contour, np.int32)[:, 0] for contour in contours if len(contour) > 2]
