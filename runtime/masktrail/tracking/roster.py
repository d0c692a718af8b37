"""Which rows are taken, which ids they bear, and the events that tell of it."""

from typing import Final

import numpy as np

from masktrail.arrays import Ints
from masktrail.detections import Detections
from masktrail.result import Event
from masktrail.tracking import motion
from masktrail.tracking.table import TrackTable

_EVENT_TYPES: Final = ("start", "lost", "found", "end")
_START, _LOST, _FOUND, _END = range(4)


def vacant_rows(table: TrackTable, wanted: int, urgent: int) -> Ints:
    """Up to `wanted` free rows. To reach `urgent` of them, the longest lost tracks end."""
    shortage = urgent - np.count_nonzero(~table.live)
    if shortage > 0:
        spare = np.flatnonzero(table.live & ~table.manual & (~table.visible | (table.ids == 0)))
        end(table, spare[np.argsort(table.seen_at[spare], kind="stable")[:shortage]])
    return np.flatnonzero(~table.live)[:wanted]


def occupy(table: TrackTable, rows: Ints, detections: Detections) -> None:
    """Put new tracks, on trial, in free rows."""
    if not len(rows):
        return
    table.clear(rows)
    table.live[rows] = table.visible[rows] = True
    table.classes[rows] = detections.classes
    table.scores[rows] = table.usual_scores[rows] = table.class_lead[rows] = detections.scores
    table.born_at[rows] = table.detected_at[rows] = table.seen_at[rows] = table.time
    table.hits[rows] = table.least_confidence[rows] = 1
    motion.begin(table, rows, detections.boxes)


def give_ids(table: TrackTable, rows: Ints, ids: Ints | None = None) -> None:
    if not len(rows):
        return
    if ids is None:
        ids = table.last_id + 1 + np.arange(len(rows))
    table.ids[rows] = ids
    table.last_id[...] = max(int(table.last_id), int(ids.max()))
    table.reported[rows] = True
    _announce(table, _START, ids)


def end(table: TrackTable, rows: Ints) -> None:
    if not len(rows):
        return
    ids = table.ids[rows]
    _announce(table, _END, ids[ids > 0])
    table.live[rows] = table.visible[rows] = table.reported[rows] = table.followed[rows] = False
    table.ids[rows] = table.hits[rows] = 0


def announce_visibility(table: TrackTable) -> None:
    changed = ((table.visible != table.reported) & (table.ids > 0)).nonzero()[0]
    if len(changed):
        found = table.visible[changed]
        _announce(table, _LOST, table.ids[changed[~found]])
        _announce(table, _FOUND, table.ids[changed[found]])
        table.reported[changed] = found


def take_events(table: TrackTable) -> list[Event]:
    pending, table.pending_events = table.pending_events, table.pending_events[:0]
    return [Event(_EVENT_TYPES[kind], track_id) for kind, track_id in pending.tolist()]


def _announce(table: TrackTable, kind: int, ids: Ints) -> None:
    if len(ids):
        events = [(kind, track_id) for track_id in sorted(ids.tolist())]
        table.pending_events = np.concatenate([table.pending_events, events])
