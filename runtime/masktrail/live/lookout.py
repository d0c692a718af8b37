"""A detector that works beside the stream, and is never waited for."""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from dataclasses import dataclass

from masktrail.arrays import Floats, Image, Ints
from masktrail.detections import Detections
from masktrail.masks.candidate import Candidate
from masktrail.patch import Patch


@dataclass(frozen=True)
class Scene:
    """A tracked frame, and where the tracks were in it."""

    image: Image
    rows: Ints
    born_at: Floats  # tells a track from a later one in its row
    boxes: Floats
    patches: dict[int, Patch]  # by row


@dataclass(frozen=True)
class Sighting:
    scene: Scene
    detections: Detections
    masks: list[Candidate]


class Lookout:
    """Cameras that share an executor take turns, and each turn starts from the newest scene."""

    def __init__(self, look: Callable[[Scene], Sighting], executor: Executor) -> None:
        self._look, self._executor = look, executor
        self._answer: Future[Sighting] | None = None
        self._newest: Scene

    @property
    def busy(self) -> bool:
        return self._answer is not None

    def show(self, scene: Scene, ask: bool) -> None:
        self._newest = scene
        if ask:
            self._answer = self._executor.submit(lambda: self._look(self._newest))

    def collect(self) -> Sighting | None:
        """The answer, once, if it is ready."""
        answer = self._answer
        if answer is None or not answer.done():
            return None
        self._answer = None
        return answer.result()

    def cancel(self) -> None:
        if self._answer:
            self._answer.cancel()
        self._answer = None
