"""Move a mask with its pixels, at a fraction of the network's cost, while they change little."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import cv2
import numpy as np

from masktrail.arrays import Array, Bools, Floats, Image
from masktrail.boxes import box_sizes
from masktrail.crops import cut
from masktrail.masks.candidate import EVEN_ODDS, Candidate

_SIDE = 48  # pixels, at which the flow is found
_AROUND = np.ones((3, 3), np.uint8)
_MOST_GROWTH = 0.1
_NOISE = 5.0  # grey levels
_UNSET: Any = None
NOTHING: Array = np.zeros(0, np.float32)


class Flowed(Candidate):
    """No network has seen it, so it has no entry for the memory and no verdict."""


@dataclass
class Source:
    """An object as a network last saw it."""

    time: float
    track_box: Floats  # as it was then
    window: Floats
    crop: Array
    claims: Array
    confidence: float
    quality: float

    @classmethod
    def of(cls, found: Candidate, track_box: Floats, time: float) -> "Source":
        crop, claims = found.crop.copy(), found.claims.copy()  # views would keep a batch alive
        return cls(time, track_box, found.window, crop, claims, found.confidence, found.quality)

    @cached_property
    def grey(self) -> Array:
        return _grey(self.crop)


class Flow:
    def __init__(self) -> None:
        self._search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._search.setFinestScale(0)
        self._search.setGradientDescentIterations(8)

    def move(self, source: Source, image: Image, box: Floats, tolerance: float) -> Flowed | None:
        """The mask near `box`, unless the flow leaves too much of the change unexplained.

        That is the error in grey levels, on the mask and just around it, against their contrast.
        """
        x1, y1, x2, y2 = (box - source.track_box).tolist()
        shift = np.array([x1 + x2, y1 + y2] * 2) / 2
        window, size = source.window + shift, len(source.crop)
        crop = cut(image, window, (size, size))
        grey = _grey(crop)
        flow = self._search.calc(grey, source.grey, _UNSET)
        origins = _grid(_SIDE) + flow
        mask = _looked_up(cv2.resize(source.claims, (_SIDE, _SIDE)), origins) > EVEN_ODDS
        near = cv2.dilate(mask.view(np.uint8), _AROUND)
        error = cv2.mean(cv2.absdiff(_looked_up(source.grey, origins), grey), near)[0]
        error /= cv2.meanStdDev(grey, mask=near)[1].item() + _NOISE
        if error > tolerance or not mask.any():
            return None

        steps = cv2.resize(flow * (size / _SIDE), (size, size))
        claims = _looked_up(source.claims, steps + _grid(size))
        return Flowed(
            origin="propagated",
            frame_size=(image.shape[0], image.shape[1]),
            window=window,
            crop=crop,
            crop_mask=claims > EVEN_ODDS,
            claims=claims,
            box=_moved(source.track_box + shift, window, flow, mask),
            confidence=source.confidence,
            quality=source.quality,
            entry=NOTHING,
            verdict=NOTHING,
        )


def _moved(box: Floats, window: Floats, flow: Array, mask: Bools) -> Floats:
    """The box goes with the mask's pixels, and grows as they spread in height."""
    (lines, _), steps = mask.nonzero(), -flow[mask]
    heights = lines - lines.mean()
    growth = min(
        max(heights @ steps[:, 1] / max(heights @ heights, 1), -_MOST_GROWTH), _MOST_GROWTH
    )
    shift, spread = steps.mean(axis=0) * box_sizes(window) / _SIDE, box_sizes(box) * growth / 2
    moved: Floats = box + np.concatenate([shift - spread, shift + spread])
    return moved


@cache
def _grid(size: int) -> Array:
    return np.indices((size, size), np.float32)[::-1].transpose(1, 2, 0).copy()


def _grey(crop: Array) -> Array:
    grey = cv2.cvtColor(crop, cv2.COLOR_BGR2GRAY)
    if len(grey) > 2 * _SIDE:  # averaging is quick only by whole factors
        grey = cv2.resize(grey, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.resize(grey, (_SIDE, _SIDE))


def _looked_up(pixels: Array, places: Array) -> Array:
    return cv2.remap(pixels, places, _UNSET, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
