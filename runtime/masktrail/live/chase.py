"""Follow an object that has no track yet through the frames that passed while it was detected."""

from collections.abc import Sequence

import cv2
import numpy as np

from masktrail.arrays import Floats
from masktrail.boxes import box_sizes
from masktrail.crops import cut
from masktrail.frame import Frame
from masktrail.masks.candidate import Candidate
from masktrail.patch import Patch

_SIDE = 40  # pixels, to which the object's window is scaled
_REACH = 6  # such pixels, looked at beyond the window on every side
_PULL = 0.02  # a match one pixel further from the expected place must be this much better


def chase(found: Candidate, time: float, later: Sequence[Frame]) -> Floats:
    """How far the masked pixels have moved by the last of the later frames, as x and y."""
    shift, velocity = np.zeros(2), np.zeros(2)
    mask = cv2.resize(found.crop_mask.view(np.uint8), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    patch = Patch.around(mask > 0)
    if not patch.area:
        return shift
    part, (height, width) = patch.window, patch.mask.shape
    look = cv2.resize(found.crop, (_SIDE, _SIDE))[part]
    pixel, area = box_sizes(found.window) / _SIDE, (_SIDE + 2 * _REACH,) * 2
    wider = found.window + np.append(-pixel, pixel) * _REACH
    # For each place that the look may have in the wider window: its way from the expected one.
    places = np.indices((area[1] - height + 1, area[0] - width + 1))[::-1].reshape(2, -1).T
    ways = places - np.array([patch.x, patch.y]) - _REACH
    pulls = 1 + _PULL * np.hypot(*ways.T)
    start = time
    for frame in later:
        assert frame.image is not None
        shift = shift + velocity * (frame.time - time)
        view = cut(frame.image, wider + np.tile(shift, 2), area)
        errors = cv2.matchTemplate(view, look, cv2.TM_SQDIFF, mask=mask[part]).ravel()
        shift = shift + ways[((errors + 1) * pulls).argmin()] * pixel
        time = frame.time
        velocity = shift / max(time - start, 1e-3)
    return shift
