"""A memory entry: an object pointer's rows, a row for each cell of a window, then unused rows.

A row is 64 features, the cell's x and y, and what attention adds to its score.
"""

import numpy as np

from masktrail.arrays import Array, Floats
from masktrail.masks.sam.windows import Window

FEATURES = 64
POINTER_ROWS = 4

_WIDTH = FEATURES + 3
_UNUSED = -1e4
_ANCHOR_AGE, _LATEST_AGE, _PERIODIC_AGE = 15, 1, 4  # frames


def entry_shape(side: int) -> tuple[int, int]:
    return POINTER_ROWS + side**2, _WIDTH


def entry_of(pointer: Floats, features: Floats, window: Window) -> Floats:
    entry = np.zeros(entry_shape(window.side), np.float32)
    end = POINTER_ROWS + features.size // FEATURES
    entry[:POINTER_ROWS, :FEATURES] = pointer.reshape(-1, FEATURES)
    entry[POINTER_ROWS:end, :FEATURES] = features.reshape(-1, FEATURES)
    entry[POINTER_ROWS:end, FEATURES:-1] = window.cells.reshape(-1, 2)
    entry[end:, -1] = _UNUSED
    return entry


def trimmed(memory: Array) -> Array:
    """(objects, slots, rows, width), less the rows that none of its entries uses."""
    return memory[:, :, : np.count_nonzero(memory[..., -1] == 0, axis=2).max()]


def slot_ages(slots: int) -> Floats:
    """As the network is told them. Whatever the frame rate, they are among those it knows."""
    return np.array([_ANCHOR_AGE, _LATEST_AGE, *[_PERIODIC_AGE] * (slots - 2)], np.float32)
