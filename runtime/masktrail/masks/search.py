"""Where to look for an object that was added by hand and has been lost."""

import numpy as np

from masktrail.arrays import Floats
from masktrail.boxes import box_centres, box_sizes

PROBES = 3  # in each frame
_PLASTIC = 1.324717957  # its powers spread points evenly over a plane, however many are taken
_SPREAD_RATE = 3.0  # object sizes a second


def probe_boxes(box: Floats, lost_for: float, turn: int, size: tuple[int, int]) -> Floats:
    """Boxes of the object's size inside the frame, in other places at each turn.

    They lie near where it is expected at first, and in time anywhere.
    """
    frame, half = np.array(size[::-1]), box_sizes(box) / 2
    inset = np.minimum(half / 2, frame / 2)
    centre = box_centres(box).clip(inset, frame - inset)
    reach = _SPREAD_RATE * lost_for * 2 * np.sqrt(half.prod())
    low, high = np.maximum(centre - reach, inset), np.minimum(centre + reach, frame - inset)
    steps = turn * PROBES + np.arange(PROBES)[:, None]
    centres = low + (high - low) * (steps / _PLASTIC ** np.array([1, 2]) % 1)
    return np.hstack([centres - half, centres + half])
