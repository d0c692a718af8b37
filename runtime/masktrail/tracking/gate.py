"""Which pairs of a track and a detection are worth the net's time."""

import numpy as np

from masktrail.arrays import Bools, Floats, Ints
from masktrail.boxes import touching_pairs

MAX_PARTNERS = 6  # of one track, and of one detection
_MIN_OVERLAP = 0.15
_MAX_GROWTH = 7.0


def gate(
    centres: Floats,
    sizes: Floats,
    found: Floats,
    gaps: Floats,
    hits: Ints,
    priorities: Floats | float = 1,
) -> Bools:
    """(T, D): the pairs that overlap once both boxes have grown with the track's time gap.

    centres: (G, 2, T), several guesses for each track. sizes: (2, T). found: (4, D) poses.
    `priorities` weigh the detections where a track has too many.
    The short axes come first, where they do not slow NumPy's loops.
    """
    unsure = np.maximum(2 - hits / 4, 1)  # a young track's velocity is not known yet
    growth = np.minimum((1.2 + 2.5 * np.sqrt(gaps)) * unsure, _MAX_GROWTH)[:, None]
    reach = growth.T * (sizes + found[2:].max(axis=1, initial=0, keepdims=True)) / 2
    areas = np.concatenate([centres.min(axis=0) - reach, centres.max(axis=0) + reach])
    tracks, matched = touching_pairs(areas, np.concatenate([found[:2], found[:2]]))

    own_sizes, poses = sizes.take(tracks, axis=1), found.take(matched, axis=1)
    distances = np.minimum.reduce(np.abs(centres.take(tracks, axis=2) - poses[:2]))
    sides = (own_sizes + poses[2:]) / 2 - distances / growth.take(tracks)
    sides = np.maximum(np.minimum(sides, np.minimum(own_sizes, poses[2:])), 0)
    shared = sides[0] * sides[1]
    union = own_sizes[0] * own_sizes[1] + (poses[2] * poses[3] + 1e-9) - shared
    overlaps = np.zeros((len(gaps), found.shape[1]))
    overlaps[tracks, matched] = shared / union

    passed: Bools = overlaps > _MIN_OVERLAP
    for kept, axis in ((passed, 1), (passed.T, 0)):
        crowded = (passed.sum(axis=axis) > MAX_PARTNERS).nonzero()[0]
        if len(crowded):
            # Lost tracks must not crowd out others.
            claims = overlaps * passed * priorities / np.sqrt(growth)
            order = (claims if axis else claims.T)[crowded].argsort(axis=1, kind="stable")
            kept[crowded[:, None], order[:, :-MAX_PARTNERS]] = False
    return passed
