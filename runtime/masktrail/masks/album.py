"""The crops and masks behind the memory's entries, from which other weights can make their own."""

from typing import NamedTuple

from masktrail.arrays import Array, Bools, Floats, Ints
from masktrail.masks.candidate import Candidate
from masktrail.record import Record


class Picture(NamedTuple):
    crop: Array
    mask: Bools
    place: Floats  # of the crop, from 0 to 1 across the frame


class Album:
    """One picture for each slot of each live object."""

    def __init__(self, slots: int) -> None:
        self._slots = slots
        self._pictures: dict[int, dict[int, Picture]] = {}

    def put(self, row: int, slots: list[int], candidate: Candidate) -> None:
        height, width = candidate.frame_size
        place = candidate.window / (width, height, width, height)
        # A candidate's crop is a view that would keep its whole batch alive.
        picture = Picture(candidate.crop.copy(), candidate.crop_mask, place)
        self._pictures.setdefault(row, {}).update(dict.fromkeys(slots, picture))

    def keep_only(self, rows: Ints) -> None:
        for row in self._pictures.keys() - set(rows.tolist()):
            del self._pictures[row]

    def dump(self, row: int) -> Record:
        return {str(slot): picture._asdict() for slot, picture in self._pictures[row].items()}

    def restore(self, row: int, saved: Record) -> list[Picture]:
        """Where there are more slots than were saved, pictures repeat."""
        pictures = [Picture(**saved[str(slot % len(saved))]) for slot in range(self._slots)]
        self._pictures[row] = dict(enumerate(pictures))
        return pictures
