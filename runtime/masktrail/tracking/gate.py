"""Which pairs of a track and a detection are worth the net's time."""

import numpy as np

from masktrail.arrays import Bools, Floats, Ints
from masktrail.boxes import box_sizes

MAX_PARTNERS = 6  # of one track, and of one detection
_MIN_OVERLAP = 0.15
_MAX_GROWTH = 7.0


def gate(guesses: Floats, boxes: Floats, gaps: Floats, hits: Ints) -> Bools:
    """(T, D): the pairs that overlap once both boxes have grown with the track's time gap.

    guesses: (T, G, 4) boxes where each track may be, the first giving its size. boxes: (D, 4).
    """
    growth = (1.2 + 2.5 * np.sqrt(gaps)) * np.where(hits < 3, 1.5, 1)  # no velocity known yet
    growth = np.minimum(growth, _MAX_GROWTH).astype(np.float32)[:, None]
    # The short axes come first, where they do not slow NumPy's loops.
    own, found = guesses.T.astype(np.float32, "C"), boxes.T.astype(np.float32, "C")
    own_sizes = box_sizes(guesses[:, 0]).T.astype(np.float32, "C")[:, :, None]
    sizes = (found[2:] - found[:2])[:, None]
    doubled = (own[:2] + own[2:])[..., None] - (found[:2] + found[2:])[:, None, None]
    sides = (own_sizes + sizes - np.abs(doubled).min(axis=1) / growth) / 2
    sides = np.maximum(np.minimum(sides, np.minimum(own_sizes, sizes)), 0)
    shared = sides[0] * sides[1]
    overlaps = shared / (own_sizes[0] * own_sizes[1] + sizes[0] * sizes[1] - shared + 1e-9)

    passed: Bools = overlaps > _MIN_OVERLAP
    claims = overlaps / np.sqrt(growth)  # so that lost tracks do not crowd out the others
    for kept, strengths in ((passed, claims), (passed.T, claims.T)):
        crowded = (kept.sum(axis=1) > MAX_PARTNERS).nonzero()[0]
        if len(crowded):
            order = (-strengths[crowded] * kept[crowded]).argsort(axis=1, kind="stable")
            kept[crowded[:, None], order[:, MAX_PARTNERS:]] = False
    return passed
