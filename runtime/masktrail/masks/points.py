"""Objects that users point at."""

import numpy as np
from numpy.typing import ArrayLike

from masktrail.arrays import Bools, Image
from masktrail.masks.propagator import Propagator


def mask_at(points: ArrayLike, image: Image, propagator: Propagator) -> Bools:
    rows = np.atleast_2d(np.asarray(points, float))
    return propagator.point_at(image, rows[:, :2], rows[:, 2:].all(axis=1))
