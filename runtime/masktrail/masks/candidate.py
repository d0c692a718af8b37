"""One proposal for an object's mask in one frame."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from masktrail.arrays import Array, Bools, Floats
from masktrail.backends.base import Tensor
from masktrail.crops import cut
from masktrail.patch import NO_MASK, Patch, extent
from masktrail.result import Origin

EVEN_ODDS = 127  # a claim above this puts a pixel in the mask


@dataclass
class Candidate:
    origin: Origin
    frame_size: tuple[int, int]  # height and width
    window: Floats  # (4,), the part of the frame that the crop shows
    crop: Array  # (size, size, 3) uint8
    crop_mask: Bools  # (size, size)
    claims: Array  # uint8 over the window: how strongly each pixel is claimed
    box: Floats  # (4,), of the whole object
    confidence: float  # that the object is in sight, and that this is it
    quality: float  # the mask's estimated IoU with the truth
    entry: Tensor  # what the propagator wants to remember; a propagated one may be on the GPU
    verdict: Floats  # what Selector Net reads
    appearance: Floats | None = None  # a unit vector; only detected masks have one

    @cached_property
    def placed(self) -> tuple[Patch, Array]:
        """The mask at the frame's resolution, and the claims to the same pixels."""
        rows, columns = extent(self.claims > EVEN_ODDS)
        left, top, right, bottom = self.window.tolist()
        across, down = (right - left) / self.claims.shape[1], (bottom - top) / len(self.claims)
        x1 = max(math.floor(left + (columns.start - 1) * across), 0)
        y1 = max(math.floor(top + (rows.start - 1) * down), 0)
        x2 = min(math.ceil(left + (columns.stop + 1) * across), self.frame_size[1])
        y2 = min(math.ceil(top + (rows.stop + 1) * down), self.frame_size[0])
        if not rows.stop or x1 >= x2 or y1 >= y2:
            return NO_MASK, np.zeros((0, 0), np.uint8)
        part = (x1 - left) / across, (y1 - top) / down, (x2 - left) / across, (y2 - top) / down
        claims = cut(self.claims, np.array(part), (x2 - x1, y2 - y1))
        mask = claims > EVEN_ODDS
        rows, columns = tight = extent(mask)
        return Patch(x1 + columns.start, y1 + rows.start, mask[tight].copy()), claims[tight]

    @property
    def patch(self) -> Patch:
        """The mask, before any other object has had its say."""
        return self.placed[0]
