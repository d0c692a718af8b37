"""A mask stored at the size of its object, not of the frame."""

from dataclasses import dataclass

import cv2
import numpy as np

from masktrail.arrays import Bools, Floats


@dataclass(frozen=True)
class Patch:
    """A mask whose top left pixel lies at (x, y). It lies wholly inside the frame."""

    x: int
    y: int
    mask: Bools  # (height, width); may be 0 x 0

    @classmethod
    def around(cls, mask: Bools, x: int = 0, y: int = 0) -> "Patch":
        """The smallest patch that holds the set pixels of a mask that starts at (x, y)."""
        left, top, width, height = cv2.boundingRect(mask.view(np.uint8)) if mask.size else (0,) * 4
        if 0 < left + width < 4:  # JetPack's OpenCV 4.8 may stop short within the first columns
            width = int(np.flatnonzero(mask.any(axis=0))[-1]) + 1 - left
        return cls(x + left, y + top, mask[top : top + height, left : left + width].copy())

    @property
    def window(self) -> tuple[slice, slice]:
        """The part of the frame that the patch covers, for indexing."""
        height, width = self.mask.shape
        return slice(self.y, self.y + height), slice(self.x, self.x + width)

    @property
    def box(self) -> Floats:
        height, width = self.mask.shape
        return np.array([self.x, self.y, self.x + width, self.y + height], np.float32)

    @property
    def area(self) -> int:
        return int(np.count_nonzero(self.mask))

    def shared_area(self, other: "Patch") -> int:
        (rows, columns), (other_rows, other_columns) = self.window, other.window
        top, bottom = max(self.y, other.y), min(rows.stop, other_rows.stop)
        left, right = max(self.x, other.x), min(columns.stop, other_columns.stop)
        if top >= bottom or left >= right:
            return 0
        mine, theirs = (
            patch.mask[top - patch.y : bottom - patch.y, left - patch.x : right - patch.x]
            for patch in (self, other)
        )
        return int(np.count_nonzero(mine & theirs))

    def iou(self, other: "Patch") -> float:
        shared = self.shared_area(other)
        return shared / max(self.area + other.area - shared, 1)
