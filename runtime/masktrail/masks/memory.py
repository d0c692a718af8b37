"""What each object remembers. The bank stores; this only decides on slots."""

from collections.abc import Mapping

import numpy as np

from masktrail.arrays import Array, Ints
from masktrail.backends.base import Backend, Tensor
from masktrail.crops import CROP_SIZES
from masktrail.masks.album import Album
from masktrail.masks.candidate import Candidate
from masktrail.masks.propagator import Propagator
from masktrail.masks.settings import MaskSettings
from masktrail.record import Record

_ANCHOR, _LATEST, _FIRST_PERIODIC = 0, 1, 2
_ANCHOR_TOLERANCE = 0.05


class Memory:
    def __init__(
        self, settings: MaskSettings, rows: int, propagator: Propagator, backend: Backend
    ) -> None:
        self._settings, self._propagator = settings, propagator
        propagator.prepare(settings.memory_slots)
        largest = propagator.entry_shape(CROP_SIZES[-1])
        self.bank = backend.allocate(rows, settings.memory_slots, largest)
        self.sizes = np.zeros(rows, np.int64)  # of the crops that each row's entries suit
        self._anchor_quality = np.zeros(rows)
        self._periodic_at = np.zeros(rows)
        self._periodic_writes = np.zeros(rows, np.int64)
        self.album = Album(settings.memory_slots)

    def seed(self, row: int, candidate: Candidate) -> None:
        """Fill all of a new object's slots, so that nothing of the row's last object is left."""
        self.sizes[row] = len(candidate.crop)
        self._anchor_quality[row] = candidate.quality
        self._periodic_at[row], self._periodic_writes[row] = -np.inf, 0
        self._remember(row, list(range(self._settings.memory_slots)), candidate)

    def resize(self, rows: Ints, sizes: Ints) -> None:
        for index in np.flatnonzero(sizes != self.sizes[rows]):
            row = int(rows[index])
            self._propagator.refit_row(self.bank, row, int(self.sizes[row]), int(sizes[index]))
            self.sizes[row] = sizes[index]

    def update(self, masks: Mapping[int, Candidate], vouched: set[int], time: float) -> None:
        """Remember the sure masks. One that a detection vouches for may replace the anchor."""
        settings = self._settings
        for row, candidate in masks.items():
            if candidate.confidence < settings.memory_confidence:
                continue
            slots = [_LATEST]
            if time - self._periodic_at[row] >= settings.memory_period:
                turn = self._periodic_writes[row] % (settings.memory_slots - _FIRST_PERIODIC)
                slots.append(_FIRST_PERIODIC + turn)
                self._periodic_at[row] = time
                self._periodic_writes[row] += 1
            if row in vouched and candidate.quality > self._anchor_quality[row] - _ANCHOR_TOLERANCE:
                slots.append(_ANCHOR)
                self._anchor_quality[row] = candidate.quality
            self._remember(row, slots, candidate)

    def dump(self, row: int) -> Record:
        """All that is remembered of one object."""
        return {
            "entries": self._fetch(row),
            "size": self.sizes[row],
            "anchor_quality": self._anchor_quality[row],
            "periodic_at": self._periodic_at[row],
            "periodic_writes": self._periodic_writes[row],
            "album": self.album.dump(row),
        }

    def restore(self, row: int, saved: Record, same_weights: bool) -> None:
        """Entries of other weights mean nothing, so they are made again from the album."""
        self.sizes[row] = saved["size"]
        self._anchor_quality[row] = saved["anchor_quality"]
        self._periodic_at[row] = saved["periodic_at"]
        self._periodic_writes[row] = saved["periodic_writes"]
        entries = saved["entries"]
        for slot, picture in enumerate(self.album.restore(row, saved["album"])):
            entry = (
                entries[slot % len(entries)]
                if same_weights
                else self._propagator.memorise(*picture)
            )
            self._write(row, [slot], entry)

    def close(self) -> None:
        self.bank.close()

    def _fetch(self, row: int) -> Array:
        return self.bank.fetch(row, self._propagator.entry_shape(int(self.sizes[row]))[0])

    def _remember(self, row: int, slots: list[int], candidate: Candidate) -> None:
        self._write(row, slots, candidate.entry)
        self.album.put(row, slots, candidate)

    def _write(self, row: int, slots: list[int], entry: Tensor) -> None:
        self.bank.write(row, slots, self._propagator.refit(entry, int(self.sizes[row])))
