"""When the detector runs, and which of its answers are worth a closer look."""

import numpy as np
from pydantic import Field

from masktrail.arrays import Array, Floats
from masktrail.boxes import box_intersections
from masktrail.detections import Detections
from masktrail.frame import Frame
from masktrail.record import Record
from masktrail.section import Section
from masktrail.tracking.settings import TrackSettings

_FULL_RATE = 25  # frames a second; a faster stream gets no more keyframes


class KeyframeSettings(Section):
    every: int | None = Field(None, ge=1)
    """Frames from one keyframe to the next. With none, the detector's cost and the scene decide."""
    longest_gap: float = Field(0.7, gt=0)
    """The most seconds between keyframes, so that a slow stream gets closer ones."""
    max_detections: int = Field(300, ge=1)
    """Only this many of a keyframe's detections count, the best first."""


class Schedule:
    """It goes by the frames alone, and not by the tracks, so a file's detector can run ahead."""

    def __init__(self, settings: KeyframeSettings, spacing: int) -> None:
        """`spacing` is the detector's own, in frames."""
        self._settings, self._every = settings, settings.every or spacing
        self._frames_since, self.last_at = self._every, -np.inf
        self._thumbnail: Array | None = None  # of the last keyframe
        self._was_still = False

    def is_due(self, frame: Frame, usual_gap: float = np.inf) -> bool:
        """Call once for each frame. After `usual_gap` seconds, fewer frames are enough."""
        self._frames_since += 1
        gap, glance = frame.time - self.last_at, frame.glance
        if gap >= self._settings.longest_gap or (glance and glance.cut):
            return True
        counted = self._frames_since >= self._every
        if self._settings.every:
            return counted or gap >= usual_gap
        # Frames are counted too, since a caller's times may stand still.
        timed = gap * _FULL_RATE > self._every - 0.25 or self._frames_since >= 3 * self._every
        if not (counted and timed) and gap < usual_gap:
            return False
        # A new object may need two keyframes, so only the third of a still scene is put off.
        return not (self._was_still and glance and glance.looks_like(self._thumbnail))

    def note_keyframe(self, frame: Frame) -> None:
        self._frames_since, self.last_at = 0, frame.time
        if frame.glance:
            self._was_still = frame.glance.looks_like(self._thumbnail)
            self._thumbnail = frame.glance.thumbnail

    def dump(self) -> Record:
        return {
            "since": self._frames_since,
            "at": self.last_at,
            "thumbnail": self._thumbnail,
            "still": self._was_still,
        }

    def restore(self, saved: Record) -> None:
        self._frames_since, self.last_at = saved["since"], saved["at"]
        self._thumbnail, self._was_still = saved["thumbnail"], saved["still"]


def worth_a_look(
    detections: Detections, known: Floats | None, settings: TrackSettings, most: int
) -> Detections:
    """A weak detection starts no track, so away from all `known` boxes it needs no mask."""
    if known is not None:
        near = box_intersections(detections.boxes, known).any(axis=1)
        floor = np.where(near, settings.keep_score, settings.start_score)
        detections = detections[detections.scores >= floor]
    if len(detections) <= most:
        return detections
    return detections[np.argsort(-detections.scores, kind="stable")[:most]]
