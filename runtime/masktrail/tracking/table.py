"""All that is known about the tracks of one stream, as arrays by row."""

# ruff: noqa: RUF009  (the helpers below return dataclass fields)
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from masktrail.arrays import Array, Bools, Floats, Ints

GALLERY_SLOTS = 6


def _by_row(*shape: int, dtype: type = np.float64) -> Any:
    return field(metadata={"by_row": True, "shape": shape, "dtype": dtype})


def _by_stream(*shape: int, dtype: type = np.float64) -> Any:
    return field(metadata={"by_row": False, "shape": shape, "dtype": dtype})


@dataclass
class TrackTable:
    """Every field is an array, so `vars(table)` saves it and `TrackTable(**arrays)` restores it.

    A pose is a box as centre x, centre y, width, height. An axis of 2 before a pose
    runs over the two filters of `motion`.
    """

    live: Bools = _by_row(dtype=bool)
    ids: Ints = _by_row(dtype=np.int64)  # 0 while the track is on trial
    manual: Bools = _by_row(dtype=bool)
    visible: Bools = _by_row(dtype=bool)
    reported: Bools = _by_row(dtype=bool)  # visible, as far as the events have told
    classes: Ints = _by_row(dtype=np.int64)
    class_lead: Floats = _by_row()  # votes for the class, less those against it
    scores: Floats = _by_row()  # of the latest detection
    usual_scores: Floats = _by_row()

    born_at: Floats = _by_row()
    detected_at: Floats = _by_row()
    seen_at: Floats = _by_row()  # by the detector or the propagator
    hits: Ints = _by_row(dtype=np.int64)
    misses: Ints = _by_row(dtype=np.int64)  # keyframes since the latest detection

    followed: Bools = _by_row(dtype=bool)  # the propagator has measured this track
    confidence: Floats = _by_row()  # of its latest measurement
    least_confidence: Floats = _by_row()  # since the latest detection
    disputes: Ints = _by_row(dtype=np.int64)  # misses of an object that the propagator saw
    disputed_at: Floats = _by_row()  # the first of them
    refuted: Bools = _by_row(dtype=bool)  # only a detection makes it visible again

    boxes: Floats = _by_row(4)
    detected_boxes: Floats = _by_row(4)  # the latest detection, moved with the camera
    states: Floats = _by_row(2, 2, 4)  # poses, then their velocities
    covariances: Floats = _by_row(3, 2, 4)  # pose, pose with velocity, velocity; in object sizes
    usual_errors: Floats = _by_row(2, 4)  # of each filter's predictions, in object sizes

    # The galleries get their width from the first cues. Slot 0 holds a running mean.
    appearances: Floats = _by_row(GALLERY_SLOTS, 0, dtype=np.float32)
    colours: Floats = _by_row(GALLERY_SLOTS, 0, dtype=np.float32)
    gallery_writes: Ints = _by_row(dtype=np.int64)
    gallery_written_at: Floats = _by_row()

    started: Bools = _by_stream(dtype=bool)
    time: Floats = _by_stream()
    keyframe_at: Floats = _by_stream()
    camera_known: Bools = _by_stream(dtype=bool)  # in this frame
    camera_shake: Floats = _by_stream(2)  # variance of the shifts found from boxes
    calm_keyframes: Ints = _by_stream(dtype=np.int64)  # since those shifts last stood out
    frame_size: Floats = _by_stream(2)  # width, height; 0 when unknown
    similarity_sums: Floats = _by_stream(2, 2, 3)  # cue; same, other object; weight, sum, squares
    last_id: Ints = _by_stream(dtype=np.int64)
    pending_events: Ints = _by_stream(0, 2, dtype=np.int64)  # type, id

    @classmethod
    def empty(cls, capacity: int) -> "TrackTable":
        arrays: dict[str, Array] = {}
        for column in fields(cls):
            rows = (capacity,) if column.metadata["by_row"] else ()
            shape = rows + column.metadata["shape"]
            arrays[column.name] = np.zeros(shape, column.metadata["dtype"])
        return cls(**arrays)

    @property
    def used(self) -> slice:
        """The rows up to the last live one. Few of them are free, since the lowest go first."""
        rows = self.live.nonzero()[0]
        return slice(rows[-1] + 1 if len(rows) else 0)

    def refute(self, rows: Ints | Bools) -> None:
        """Hide these tracks until they are detected again, whatever the propagator finds."""
        self.visible[rows], self.refuted[rows] = False, True

    def clear(self, rows: Ints) -> None:
        which = int(rows[0]) if len(rows) == 1 else rows  # several times quicker
        for name in _ROW_FIELDS:
            getattr(self, name)[which] = 0


_ROW_FIELDS = [column.name for column in fields(TrackTable) if column.metadata["by_row"]]
