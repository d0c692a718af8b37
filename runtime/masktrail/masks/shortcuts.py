"""Which objects can do without the network in a frame."""

from collections.abc import Collection, Mapping
from dataclasses import asdict

import numpy as np

from masktrail.arrays import Floats, Image, Ints
from masktrail.boxes import box_centres
from masktrail.crops import CROP_SIZES
from masktrail.masks.budget import CropBudget
from masktrail.masks.candidate import Candidate
from masktrail.masks.flow import Flow, Flowed, Source
from masktrail.masks.held import Held
from masktrail.masks.settings import MaskSettings
from masktrail.patch import Patch
from masktrail.record import Record
from masktrail.tracking.tracks import Tracks

_BY_DETECTOR = ("blend", "detected")
_LONGEST_FLOW = 0.35  # seconds
_LEAST_CONFIDENCE = 0.6
# Beyond this unrest, flow fails too often to pay. On the smallest crop it saves only half the time.
_MOST_UNREST, _MOST_UNREST_IF_SMALL = 0.3, 0.1
# Factors on the tolerance. On a keyframe the detector's mask is about to correct the result;
# for an object that was added by hand, nothing ever does.
_ON_KEYFRAMES, _BY_HAND = 1.5, 0.5
_MOST_UNREST_IF_HELD = 0.2
_HELD_ON_KEYFRAMES = 2  # times as long, since a detected mask is about to take its place


class Shortcuts:
    """Calm masks are held or follow their pixels, and hidden objects are seldom looked for."""

    def __init__(self, settings: MaskSettings, tracks: Tracks, budget: CropBudget) -> None:
        self._settings, self._tracks, self._budget = settings, tracks, budget
        self._flow = Flow()
        self._sources: dict[int, Source] = {}
        self._looked_at = np.full(len(tracks.boxes), -np.inf)
        self._last_frame_at = self._time

    def spared(
        self,
        image: Image,
        rows: Ints,
        keyframe: bool,
        last_boxes: Floats,
        last: Mapping[int, Patch],
    ) -> dict[int, Flowed]:
        """The masks that need no network, from the last frame's boxes and masks."""
        settings, tracks, size = self._settings, self._tracks, (image.shape[0], image.shape[1])
        # The other criteria may choose the propagated mask, which then has to be remembered.
        if not settings.flow_tolerance or (keyframe and settings.selection not in _BY_DETECTOR):
            return {}
        thrift = self._budget.wealth(len(rows)) ** -0.5
        spared: dict[int, Flowed] = {}
        for row in rows[tracks.visible[rows]].tolist():
            source = self._sources.get(row)
            moved: Flowed | None = None
            if source and row in last and self._may_hold(row, settings.hold_for * thrift, keyframe):
                way = box_centres(tracks.boxes[row] - last_boxes[row])
                moved = Held.of(last[row], way, size, source)
            elif source and self._is_worth_trying(row, source):
                factor = _BY_HAND if tracks.manual[row] else _ON_KEYFRAMES if keyframe else 1
                tolerance = settings.flow_tolerance * thrift * factor
                moved = self._flow.move(source, image, tracks.boxes[row], tolerance)
                self._looked_at[row] = self._time
            if moved:
                spared[row] = moved
        return spared

    def due(self, rows: Ints, spared: Collection[int]) -> Ints:
        """Those that the network has to look for now."""
        tracks, time = self._tracks, self._time
        due = tracks.visible | tracks.manual | (time - self._looked_at >= self._settings.search_gap)
        due |= time == self._last_frame_at  # a caller's times may stand still
        due[list(spared)] = False
        rows = np.compress(due[rows], rows)
        self._looked_at[rows] = time
        return rows

    def note(self, fresh: Mapping[int, Candidate], spared: Collection[int]) -> None:
        """At the end of a frame: the whole masks that a network made, and the rows spared it."""
        self._last_frame_at = self._time
        self._sources = {row: self._sources[row] for row in spared}
        if not self._settings.flow_tolerance:
            return
        for row, item in fresh.items():
            if item.confidence > _LEAST_CONFIDENCE:
                self._sources[row] = Source.of(item, self._tracks.boxes[row].copy(), self._time)
                self._looked_at[row] = self._time

    def forget(self, row: int) -> None:
        self._sources.pop(row, None)

    def dump(self, row: int) -> Record:
        source = self._sources.get(row)
        return {"looked_at": self._looked_at[row], "source": source and asdict(source)}

    def restore(self, row: int, saved: Record) -> None:
        self._looked_at[row] = saved["looked_at"]
        if saved["source"]:
            self._sources[row] = Source(**saved["source"])

    def _may_hold(self, row: int, seconds: float, keyframe: bool) -> bool:
        table, time = self._tracks.table, self._time
        if not 0 < time - self._last_frame_at < seconds or table.manual[row]:
            return False
        # Until its second detection, a track knows little of where it is heading.
        steady = table.hits[row] > 1 and self._budget.unrest[row] < _MOST_UNREST_IF_HELD
        longest = seconds * (_HELD_ON_KEYFRAMES if keyframe else 1)
        return bool(steady and time - self._looked_at[row] < longest)

    def _is_worth_trying(self, row: int, source: Source) -> bool:
        most = _MOST_UNREST if len(source.crop) > CROP_SIZES[0] else _MOST_UNREST_IF_SMALL
        return bool(self._budget.unrest[row] < most and self._time - source.time < _LONGEST_FLOW)

    @property
    def _time(self) -> float:
        return float(self._tracks.table.time)
