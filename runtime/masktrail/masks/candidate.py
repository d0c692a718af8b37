"""One proposal for an object's mask in one frame."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from masktrail.arrays import Array, Bools, Floats
from masktrail.backends.base import Tensor
from masktrail.masks.crops import cut, from_window, to_window
from masktrail.patch import Patch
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
    def placed(self) -> tuple[int, int, Array]:
        """Left, top and claims at the frame's resolution, over no more than the mask needs."""
        left, top, width, height = cv2.boundingRect((self.claims > EVEN_ODDS).view(np.uint8))
        scale = np.tile(self.claims.shape[::-1], 2)
        used = np.array([left - 1, top - 1, left + width + 1, top + height + 1]) / scale
        x1, y1, x2, y2 = from_window(used, self.window).tolist()
        x1, x2 = max(math.floor(x1), 0), min(math.ceil(x2), self.frame_size[1])
        y1, y2 = max(math.floor(y1), 0), min(math.ceil(y2), self.frame_size[0])
        if not width or x1 >= x2 or y1 >= y2:
            return 0, 0, np.zeros((0, 0), np.uint8)
        part = to_window(np.array([x1, y1, x2, y2]), self.window) * scale
        return x1, y1, cut(self.claims, part, (x2 - x1, y2 - y1))

    @cached_property
    def patch(self) -> Patch:
        """The mask, before any other object has had its say."""
        x, y, claims = self.placed
        return Patch(x, y, claims > EVEN_ODDS)
