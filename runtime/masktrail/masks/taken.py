"""A candidate whose mask is a detector's own."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from masktrail.arrays import Array, Floats
from masktrail.crops import from_window, to_window
from masktrail.masks.candidate import EVEN_ODDS, Candidate
from masktrail.patch import Patch

_CLAIM = 60  # above or below even odds: as strong as a sure mask of our own


@dataclass(kw_only=True)
class Taken(Candidate):
    """Its `claims` are of the crop's size, as any candidate's. It is placed from finer ones."""

    fine_claims: Array  # one for each pixel of the frame
    fine_window: Floats  # from 0 to 1 across the window, so that it moves with it

    @classmethod
    def of(cls, rough: Candidate, mask: Patch) -> "Taken":
        """`rough` has this mask as its `crop_mask`."""
        return cls(
            **_fields_of(rough, claims=_claims(rough.crop_mask)),
            fine_claims=_claims(np.pad(mask.mask, 1)),
            fine_window=to_window(mask.box + np.array([-1, -1, 1, 1]), rough.window),
        )

    @cached_property
    def placed(self) -> tuple[Patch, Array]:
        window = from_window(self.fine_window, self.window)
        return Candidate(**_fields_of(self, window=window, claims=self.fine_claims)).placed


def _fields_of(candidate: Candidate, **changes: Array) -> dict[str, Any]:
    return {field.name: getattr(candidate, field.name) for field in fields(Candidate)} | changes


def _claims(mask: Array) -> Array:
    return np.where(mask, EVEN_ODDS + 1 + _CLAIM, EVEN_ODDS - _CLAIM).astype(np.uint8)
