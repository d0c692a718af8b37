"""From a network's coarse mask to the frame's pixels."""

import cv2
import numpy as np

from masktrail.arrays import Floats
from masktrail.boxes import box_sizes
from masktrail.crops import from_window, to_window
from masktrail.patch import NO_MASK, Patch


def pasted(field: Floats, window: Floats, limits: Floats) -> Patch:
    """The pixels at which a field, stretched over a window of the frame, is above zero.

    Only those whose centres lie in the box `limits` count; it must be inside the frame.
    """
    cells = np.tile(field.shape[::-1], 2)
    positive = Patch.around(field > 0)
    reach = from_window((positive.box + np.array([-1, -1, 1, 1])) / cells, window)
    low = np.maximum.reduce([reach[:2], window[:2], limits[:2]])
    high = np.minimum.reduce([reach[2:], window[2:], limits[2:]])
    part = np.ceil(np.concatenate([low, high]) - 0.5).astype(int)
    (x, y), (width, height) = part[:2].tolist(), box_sizes(part).tolist()
    if not positive.area or width <= 0 or height <= 0:
        return NO_MASK
    x1, y1, x2, y2 = to_window(part, window) * cells
    across, down = (x2 - x1) / width, (y2 - y1) / height
    source = np.array([[across, 0, x1 + across / 2 - 0.5], [0, down, y1 + down / 2 - 0.5]])
    values = cv2.warpAffine(
        field.astype(np.float32, copy=False),
        source,
        (width, height),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    return Patch.around(values > 0, x, y)
