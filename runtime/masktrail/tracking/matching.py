"""What a matcher does, and the plain ones that go by overlap."""

from dataclasses import dataclass
from typing import Protocol

import lap
import numpy as np

from masktrail.arrays import Bools, Floats, Ints
from masktrail.boxes import box_iou
from masktrail.detections import Detections
from masktrail.tracking.cues import Cues
from masktrail.tracking.table import TrackTable

OTHER_CLASS_IOU = 0.4  # with less overlap, a detection of another class is another object


@dataclass(frozen=True)
class Verdict:
    """A matcher's answer for T tracks and D detections, M of which it has paired."""

    tracks: Ints  # (M,), positions in the rows that the matcher was given
    detections: Ints  # (M,)
    boxes: Floats  # (M, 4), where those objects are
    presence: Floats  # (T,), for an unpaired track: the expected IoU of its box with its object
    novelty: Floats  # (D,), the chance that a detection is an object that has no id
    routine: bool = False  # it is known that no track is lost and none may start


class Matcher(Protocol):
    """It holds no stream state, and leaves the table untouched."""

    @property
    def costly(self) -> bool:
        """Whether it is worth skipping on the frames that `plain_verdict` can match."""

    def match(
        self, table: TrackTable, rows: Ints, detections: Detections, cues: Cues | None
    ) -> Verdict: ...


def assign(gains: Floats) -> tuple[Ints, Ints]:
    """The one-to-one pairs with the greatest total gain. A negative gain is never taken."""
    if gains.size == 0:
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    costs = np.zeros((max(gains.shape),) * 2)
    np.minimum(-gains, 0, out=costs[: gains.shape[0], : gains.shape[1]])
    columns = lap.lapjv(costs, return_cost=False)[0]
    rows = costs[np.arange(len(costs)), columns].nonzero()[0]
    return rows, columns[rows].astype(np.int64)


def class_fits(table: TrackTable, rows: Ints, detections: Detections) -> Bools:
    """(rows, detections): the classes agree, or the track takes any."""
    fits: Bools = (table.classes[rows][:, None] == detections.classes) | table.manual[rows][:, None]
    return fits


@dataclass(frozen=True)
class IouMatcher:
    min_iou: float
    use_masks: bool = False  # where there are any
    costly = False

    def match(
        self, table: TrackTable, rows: Ints, detections: Detections, cues: Cues | None
    ) -> Verdict:
        if self.use_masks and cues is not None:
            overlaps = cues.mask_iou
        else:
            overlaps = box_iou(table.boxes[rows], detections.boxes)
        allowed = class_fits(table, rows, detections) | (overlaps >= OTHER_CLASS_IOU)
        allowed &= overlaps >= self.min_iou
        # Sure detections and established, recently seen tracks have the first pick.
        standing = np.where((table.misses[rows] == 0) & (table.ids[rows] > 0), 1, 0.7)
        tracks, matched = assign(allowed * overlaps * detections.scores * standing[:, None])
        novelty = (detections.scores >= 0.8).astype(np.float32)
        return Verdict(tracks, matched, detections.boxes[matched], np.zeros(len(rows)), novelty)
