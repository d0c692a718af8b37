"""The contract that every mask model keeps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from masktrail.arrays import Array, Bools, Floats, Image, Ints
from masktrail.backends.base import Bank, Tensor
from masktrail.masks.candidate import Candidate
from masktrail.patch import Patch


@dataclass(frozen=True)
class Search:
    """Objects to look for."""

    rows: Ints  # (N,)
    sizes: Ints  # (N,), of their crops, which their entries in the bank suit
    boxes: Floats  # (N, 4), where they are expected
    last_boxes: Floats  # (N, 4), where they were in the last frame
    last_masks: Mapping[int, Patch]  # by row, of all objects that showed in the last frame
    bank: Bank


class Propagator(Protocol):
    """It owns its encoder and the layout of memory entries, and holds no stream state."""

    fingerprint: str  # entries mean nothing to a propagator with another one
    sees_whole_frame: bool  # then the whole frame will do as the box in which to look

    def prepare(self, slots: int) -> None:
        """Do now what would hold up a later frame, for memories of so many slots."""

    def entry_shape(self, size: int) -> tuple[int, ...]:
        """Tokens and width of a memory entry that was made from a crop of this size."""

    def refit(self, entry: Tensor, size: int) -> Tensor:
        """The entry as crops of this size need it."""

    def refit_row(self, bank: Bank, row: int, old_size: int, size: int) -> None:
        """The same for all of an object's entries, within the bank."""

    def propagate(self, image: Image, search: Search) -> list[Candidate]:
        """Find known objects again."""

    def segment(self, image: Image, boxes: Floats, sizes: Ints) -> list[Candidate]:
        """Make a mask of the object in each box. The candidates may be kept, on any thread."""

    def take_masks(
        self, image: Image, boxes: Floats, masks: Sequence[Patch], sizes: Ints
    ) -> list[Candidate]:
        """As `segment`, but with a detector's own masks. Only for an empty one is a mask made."""

    def point_at(self, image: Image, points: Floats, on_object: Bools) -> Bools:
        """The frame-sized mask of the object at these (N, 2) points, and not at the others."""

    def adopt(self, image: Image, mask: Bools, size: int) -> Candidate:
        """Take a frame-sized mask, which is not empty, exactly as it is."""

    def memorise(self, crop: Array, mask: Bools, place: Floats) -> Floats:
        """The entry for a crop and its mask, whichever propagator cut them.

        `place` is the crop's box, from 0 to 1 across the frame.
        """
