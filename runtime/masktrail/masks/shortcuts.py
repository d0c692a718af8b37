"""Which objects can do without the network in a frame."""

from collections.abc import Collection, Mapping
from dataclasses import asdict

import numpy as np

from masktrail.arrays import Image, Ints
from masktrail.crops import CROP_SIZES
from masktrail.masks.budget import CropBudget
from masktrail.masks.candidate import Candidate
from masktrail.masks.flow import Flow, Flowed, Source
from masktrail.masks.settings import MaskSettings
from masktrail.record import Record
from masktrail.tracking.tracks import Tracks

_LONGEST_FLOW = 0.35  # seconds
_LEAST_CONFIDENCE = 0.6
# Beyond this unrest, flow fails too often to pay. On the smallest crop it saves only half the time.
_MOST_UNREST, _MOST_UNREST_IF_SMALL = 0.3, 0.1
# Factors on the tolerance. On a keyframe the detector's mask is about to correct the result;
# for an object that was added by hand, nothing ever does.
_ON_KEYFRAMES, _BY_HAND = 1.5, 0.5


class Shortcuts:
    """Those that change little follow their pixels, and hidden ones are seldom looked for."""

    def __init__(self, settings: MaskSettings, tracks: Tracks, budget: CropBudget) -> None:
        self._settings, self._tracks, self._budget = settings, tracks, budget
        self._flow = Flow()
        self._sources: dict[int, Source] = {}
        self._looked_at = np.full(len(tracks.boxes), -np.inf)

    def flowed(self, image: Image, rows: Ints, keyframe: bool) -> dict[int, Flowed]:
        settings, tracks = self._settings, self._tracks
        tolerance = settings.flow_tolerance / self._budget.wealth(len(rows)) ** 0.5
        # The other criteria may choose the propagated mask, which then has to be remembered.
        if not tolerance or (keyframe and settings.selection not in ("blend", "detected")):
            return {}
        flowed = {}
        for row in rows[tracks.visible[rows]].tolist():
            source = self._sources.get(row)
            if source and self._is_worth_trying(row, source):
                factor = _BY_HAND if tracks.manual[row] else _ON_KEYFRAMES if keyframe else 1
                if moved := self._flow.move(source, image, tracks.boxes[row], tolerance * factor):
                    flowed[row] = moved
        return flowed

    def due(self, rows: Ints, flowed: Collection[int]) -> Ints:
        """Those that the network has to look for now."""
        tracks, time = self._tracks, self._time
        due = tracks.visible | tracks.manual | (time - self._looked_at >= self._settings.search_gap)
        due[list(flowed)] = False
        rows = np.compress(due[rows], rows)
        self._looked_at[rows] = time
        return rows

    def note(self, fresh: Mapping[int, Candidate], flowed: Collection[int]) -> None:
        """At the end of a frame: the whole masks that a network made, and the rows that flowed."""
        self._sources = {row: self._sources[row] for row in flowed}
        for row, item in fresh.items():
            if self._settings.flow_tolerance and item.confidence > _LEAST_CONFIDENCE:
                self._sources[row] = Source.of(item, self._tracks.boxes[row].copy(), self._time)

    def forget(self, row: int) -> None:
        self._sources.pop(row, None)

    def dump(self, row: int) -> Record:
        source = self._sources.get(row)
        return {"looked_at": self._looked_at[row], "source": source and asdict(source)}

    def restore(self, row: int, saved: Record) -> None:
        self._looked_at[row] = saved["looked_at"]
        if saved["source"]:
            self._sources[row] = Source(**saved["source"])

    def _is_worth_trying(self, row: int, source: Source) -> bool:
        most = _MOST_UNREST if len(source.crop) > CROP_SIZES[0] else _MOST_UNREST_IF_SMALL
        return bool(self._budget.unrest[row] < most and self._time - source.time < _LONGEST_FLOW)

    @property
    def _time(self) -> float:
        return float(self._tracks.table.time)
