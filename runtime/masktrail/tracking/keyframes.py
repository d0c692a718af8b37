"""When the detector runs, and which of its answers are worth a closer look."""

import numpy as np
from pydantic import Field

from masktrail.arrays import Floats
from masktrail.boxes import box_intersections
from masktrail.detections import Detections
from masktrail.section import Section
from masktrail.tracking.settings import TrackSettings


class KeyframeSettings(Section):
    every: int | None = Field(None, ge=1)
    """Frames from one keyframe to the next. With none, the detector's cost decides."""
    longest_gap: float = Field(0.7, gt=0)
    """The most seconds between keyframes, so that a slow stream gets closer ones."""
    max_detections: int = Field(300, ge=1)
    """Only this many of a keyframe's detections count, the best first."""


class Schedule:
    """It goes by the frames' numbers and times alone, so a file's detector can run ahead."""

    def __init__(self, every: int, longest_gap: float) -> None:
        self._every, self._longest_gap = every, longest_gap
        self.frames_since, self.last_at = every, -np.inf

    def is_keyframe(self, time: float, given: bool) -> bool:
        """Call once for each frame. One whose detections are given is a keyframe anyway."""
        self.frames_since += 1
        due = self.frames_since >= self._every or time - self.last_at >= self._longest_gap
        if given or due:
            self.frames_since, self.last_at = 0, time
        return given or due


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
