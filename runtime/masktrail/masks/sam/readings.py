"""Which of SAM's four masks to take."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from masktrail.arrays import Array, Bools, Floats
from masktrail.crops import cut, from_window, to_window
from masktrail.masks.sam.network import Guesses
from masktrail.masks.sam.windows import CELL, Window
from masktrail.patch import Patch

_STABLE_SHARE, _STABLE_LOGIT = 0.98, 0.05  # as in SAM 2.1's configuration
_CRISP_ENOUGH = 0.5  # of the crispest mask; a hazier one has spilt over the background
_LARGEST_THING = 0.5  # of the frame


@dataclass(frozen=True)
class Reading:
    """One mask of one object."""

    window: Window
    logits: Floats  # over the window
    quality: float
    pointer: Floats

    @cached_property
    def box(self) -> Floats | None:
        """From 0 to 1 across the frame; None if the mask is empty."""
        patch = Patch.around(self.logits > 0)
        scale = np.tile(self.logits.shape[::-1], 2)
        return from_window(patch.box / scale, self.window.box) if patch.area else None

    def soft_mask(self, window: Window) -> Array:
        """From 0 to 255, with the network's pixels over another window."""
        down, across = np.multiply(self.window.shape, CELL).tolist()
        logits = cv2.resize(self.logits, (across, down))
        own = cv2.convertScaleAbs(np.tanh(logits / 2), alpha=127.5, beta=127.5)
        part = to_window(window.box, self.window.box) * np.tile([across, down], 2)
        return cut(own, part, (window.shape[1] * CELL, window.shape[0] * CELL), cv2.INTER_NEAREST)


def surest(guesses: Guesses) -> Reading:
    return _reading(guesses, 1 + int(guesses.quality[1:].argmax()))


def unambiguous(guesses: Guesses) -> Reading:
    """For a box or several points: the mask meant for them, unless much of it is in doubt."""
    sure, possible = (
        np.count_nonzero(guesses.logits[0] > sign * _STABLE_LOGIT) for sign in (1, -1)
    )
    return _reading(guesses, 0) if sure > _STABLE_SHARE * possible else surest(guesses)


def widest(guesses: Guesses) -> Reading:
    """For one point. Whoever clicks on a shirt wants the person, though SAM is less sure."""
    core, shares, halo = ((guesses.logits[1:] > level).mean(axis=(1, 2)) for level in (1, 0, -1))
    crispness = core / np.maximum(halo, 1e-9)
    fitting = (shares < _LARGEST_THING) & (crispness >= _CRISP_ENOUGH * crispness.max())
    if not fitting.any():
        return surest(guesses)
    return _reading(guesses, 1 + int((shares * fitting).argmax()))


def nearest(guesses: Guesses, mask: Bools) -> Reading:
    """The one most like a mask, at any resolution, over their window."""
    own = guesses.logits > 0
    given = cv2.resize(mask.view(np.uint8), own.shape[:0:-1], interpolation=cv2.INTER_AREA) > 0
    return _reading(guesses, int((own ^ given).sum(axis=(1, 2)).argmin()))


def _reading(guesses: Guesses, index: int) -> Reading:
    quality = float(guesses.quality[index])
    return Reading(guesses.window, guesses.logits[index], quality, guesses.pointers[index])
