"""The turn and the mirroring that a video asks of its player."""

from dataclasses import dataclass
from typing import cast

import av
import cv2
import numpy as np

from masktrail.arrays import Image

FLIP_CODES = {(True, False): 1, (False, True): 0, (True, True): -1}


@dataclass(frozen=True)
class Orientation:
    """First rows become columns, if `transposed`; then the axes are reversed."""

    transposed: bool = False
    reverse_x: bool = False
    reverse_y: bool = False

    @classmethod
    def of(cls, picture: av.VideoFrame) -> "Orientation":
        """To the nearest quarter turn. Ask seldom: it puts the picture in a reference cycle."""
        matrix = picture.side_data.get("DISPLAYMATRIX")
        if matrix is None:
            return cls()
        # A stored (x, y) is shown at (ax + cy, bx + dy).
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        return cls(True, c < 0, b < 0) if abs(b) > abs(a) else cls(False, a < 0, d < 0)

    def apply(self, image: Image) -> Image:
        """A contiguous image, which may be the one given."""
        if self.transposed:
            image = cast(Image, cv2.transpose(image))
        code = FLIP_CODES.get((self.reverse_x, self.reverse_y))
        return np.ascontiguousarray(image) if code is None else cast(Image, cv2.flip(image, code))
