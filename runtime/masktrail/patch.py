"""A mask stored at the size of its object, not of the frame."""

from dataclasses import dataclass

import cv2
import numpy as np

from masktrail.arrays import Bools, Floats

Window = tuple[slice, slice]


@dataclass(frozen=True)
class Patch:
    """A mask whose top left pixel lies at (x, y). It lies wholly inside the frame."""

    x: int
    y: int
    mask: Bools  # (height, width); may be 0 x 0

    @classmethod
    def around(cls, mask: Bools, x: int = 0, y: int = 0) -> "Patch":
        """The smallest patch that holds the set pixels of a mask that starts at (x, y)."""
        rows, columns = window = extent(mask)
        return cls(x + columns.start, y + rows.start, mask[window].copy())

    @property
    def window(self) -> Window:
        """The part of the frame that the patch covers, for indexing."""
        height, width = self.mask.shape
        return slice(self.y, self.y + height), slice(self.x, self.x + width)

    @property
    def corners(self) -> tuple[int, int, int, int]:
        height, width = self.mask.shape
        return self.x, self.y, self.x + width, self.y + height

    @property
    def box(self) -> Floats:
        return np.array(self.corners, np.float32)

    @property
    def area(self) -> int:
        return int(np.count_nonzero(self.mask))

    def copy(self) -> "Patch":
        return Patch(self.x, self.y, self.mask.copy())

    def overlap(self, other: "Patch") -> tuple[Window, Window]:
        """Where the two lie on each other, as an index into this mask and into the other."""
        (x1, y1, x2, y2), (left, top, right, bottom) = self.corners, other.corners
        x, y = max(x1, left), max(y1, top)
        width, height = max(min(x2, right) - x, 0), max(min(y2, bottom) - y, 0)
        mine = slice(y - y1, y - y1 + height), slice(x - x1, x - x1 + width)
        return mine, (slice(y - top, y - top + height), slice(x - left, x - left + width))

    def shared_area(self, other: "Patch") -> int:
        mine, theirs = self.overlap(other)
        return int(np.count_nonzero(self.mask[mine] & other.mask[theirs]))

    def iou(self, other: "Patch") -> float:
        shared = self.shared_area(other)
        return shared / max(self.area + other.area - shared, 1)


NO_MASK = Patch(0, 0, np.zeros((0, 0), bool))


def extent(mask: Bools) -> Window:
    """The smallest part of the mask that holds all its set pixels."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8)) if mask.size else (0,) * 4
    if 0 < left + width < 4:  # JetPack's OpenCV 4.8 may stop short within the first columns
        width = int(np.flatnonzero(mask.any(axis=0))[-1]) + 1 - left
    return slice(top, top + height), slice(left, left + width)
