"""Windows of the frame's grid of cells. Boxes here run from 0 to 1 across the frame."""

import math
from typing import NamedTuple

import numpy as np

from masktrail.arrays import Array, Bools, Floats

CELL = 16  # pixels of the network's input

_MARGIN_CELLS = 3.0
_MARGIN_SHARE = 0.2  # of the root of the box's area


class Window(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int
    side: int  # cells across the whole frame

    @classmethod
    def whole(cls, side: int) -> "Window":
        return cls(0, 0, side, side, side)

    @classmethod
    def around(cls, box: Floats, side: int) -> "Window":
        x1, y1, x2, y2 = (box.clip(0, 1) * side).tolist()
        margin = _MARGIN_CELLS + _MARGIN_SHARE * math.sqrt((x2 - x1) * (y2 - y1))
        left, top = (max(round(edge - margin), 0) for edge in (x1, y1))
        right, bottom = (min(round(edge + margin), side) for edge in (x2, y2))
        return cls(left, top, right, bottom, side)

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    @property
    def box(self) -> Floats:
        return np.array([edge / self.side for edge in self[:4]])

    @property
    def cells(self) -> Floats:
        """(height, width, 2) float32: the x and y of each."""
        down, across = np.mgrid[self.top : self.bottom, self.left : self.right]
        return np.stack([across, down], axis=-1).astype(np.float32)

    def of(self, grid: Array) -> Array:
        """Its part of a map of the whole frame, at any resolution. It is a view."""
        step = len(grid) // self.side
        return grid[self.top * step : self.bottom * step, self.left * step : self.right * step]

    def cuts_off(self, mask: Bools) -> bool:
        """Whether a mask over the window reaches an edge beyond which the frame goes on."""
        edges = mask[:, :2], mask[:2], mask[:, -2:], mask[-2:]
        limits = 0, 0, self.side, self.side
        return any(
            edge.any() and own != limit
            for edge, own, limit in zip(edges, self[:4], limits, strict=True)
        )
