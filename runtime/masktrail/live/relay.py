"""What a tracked camera and a tracked file have in common: their side of `Channel`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from concurrent.futures import Future
from contextlib import closing, nullcontext
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from numpy.typing import ArrayLike

from masktrail.arrays import Image
from masktrail.errors import InputError
from masktrail.jobs import Job
from masktrail.live.channel import Statistics
from masktrail.live.keeper import StateKeeper
from masktrail.live.meter import Meter
from masktrail.result import Result
from masktrail.tracker import Tracker

T = TypeVar("T")


class Relay(ABC):
    """`results` runs on one thread, which also carries out what other threads ask for."""

    def __init__(self, job: Job, tracker: Tracker) -> None:
        self.job, self.name = job, job.name
        self.latest: Result | None = None
        self.stopping = False  # set it to end `results` at the next whole frame
        self._tracker, self._meter = tracker, Meter()
        self._keeper = StateKeeper(job.state, tracker) if job.state else None
        # Objects of a first mask are in a saved state already.
        self._first_ids = None if self._keeper and self._keeper.restored else job.first_ids
        self._requests: SimpleQueue[tuple[Future[Any], Callable[[], Any]]] = SimpleQueue()
        self._ended = False

    def results(self) -> Generator[Result]:
        """With no state file the last one ends every track; with one, they live on in it."""
        with closing(self), self._keeper or nullcontext(), closing(self._track()) as tracked:
            for result, arrived in tracked:
                self.latest = result
                if arrived is not None:
                    self._meter.note(result, arrived)
                if self._keeper:
                    self._keeper.checkpoint()
                yield result
                self._serve_requests()

    def add(
        self, box: ArrayLike | None = None, *, points: ArrayLike | None = None
    ) -> "Future[int]":
        return self._ask(lambda: self._tracker.add(self._latest_image(), box=box, points=points))

    def remove(self, id: int) -> "Future[None]":
        return self._ask(lambda: self._tracker.remove(id))

    def close(self) -> None:
        self._ended = True
        self._serve_requests()
        self._tracker.close()

    @abstractmethod
    def statistics(self) -> Statistics: ...

    @abstractmethod
    def _track(self) -> Generator[tuple[Result, float | None]]:
        """Each result, and when its frame arrived by `time.monotonic`; None if it had no frame."""

    def _ask(self, action: Callable[[], T]) -> "Future[T]":
        answer: Future[T] = Future()
        self._requests.put((answer, action))
        if self._ended:
            self._serve_requests()
        return answer

    def _serve_requests(self) -> None:
        while True:
            try:
                answer, action = self._requests.get_nowait()
            except Empty:
                return
            if not answer.set_running_or_notify_cancel():
                continue
            try:
                if self._ended:
                    raise InputError(f"{self.name} has ended")
                answer.set_result(action())
            except InputError as error:
                answer.set_exception(error)

    def _latest_image(self) -> Image:
        if self.latest is None or self.latest.image is None:
            raise InputError(f"{self.name} has shown no frame yet")
        return self.latest.image
