"""A detector that works beside the stream, and is never waited for."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass, replace

from masktrail.arrays import Floats, Ints
from masktrail.detections import Detections
from masktrail.frame import Frame
from masktrail.masks.candidate import Candidate
from masktrail.patch import Patch

_MOST_FRAMES_KEPT = 8


@dataclass(frozen=True)
class Scene:
    """A tracked frame, and where the tracks were in it."""

    frame: Frame
    rows: Ints
    born_at: Floats  # tells a track from a later one in its row
    boxes: Floats
    patches: dict[int, Patch]  # by row


@dataclass(frozen=True)
class Sighting:
    scene: Scene
    detections: Detections
    masks: list[Candidate]
    later: Sequence[Frame] = ()  # some of the frames since, and the newest


class Lookout:
    """Cameras that share an executor take turns, and each turn starts from the newest scene."""

    def __init__(self, look: Callable[[Scene], Sighting], executor: Executor) -> None:
        self._look, self._executor = look, executor
        self._answer: Future[Sighting] | None = None
        self._newest: Scene
        self._passed: list[Frame] = []
        self._asked_at = self._answered_at = time.monotonic()
        self.busy_share = 0.0  # of the time between the last two requests, waiting included

    @property
    def busy(self) -> bool:
        return self._answer is not None

    def show(self, scene: Scene, ask: bool) -> None:
        self._newest = scene
        if self._answer and (self._answer.running() or self._answer.done()):
            self._passed.append(scene.frame)
            if len(self._passed) > _MOST_FRAMES_KEPT:
                del self._passed[1::2]
        if ask:
            now = time.monotonic()
            awaited = max(self._answered_at - self._asked_at, 0)
            self.busy_share = awaited / max(now - self._asked_at, 1e-6)
            self._asked_at = now
            self._answer = self._executor.submit(self._look_at_newest)

    def collect(self) -> Sighting | None:
        """The answer, once, if it is ready."""
        answer = self._answer
        if answer is None or not answer.done():
            return None
        sighting = answer.result()
        later = [frame for frame in self._passed if frame.time > sighting.scene.frame.time]
        self.cancel()
        return replace(sighting, later=later)

    def cancel(self) -> None:
        if self._answer:
            self._answer.cancel()
        self._answer, self._passed = None, []

    def _look_at_newest(self) -> Sighting:
        sighting = self._look(self._newest)
        self._answered_at = time.monotonic()
        return sighting
