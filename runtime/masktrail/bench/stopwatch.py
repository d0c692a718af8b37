"""Time for each stage, taken by wrapping the tracker's parts."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from threading import Lock
from time import perf_counter
from typing import Any, ParamSpec, TypeVar

from masktrail import tracker
from masktrail.parts import Parts

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")

DECODE, REST = "decode", "rest"
STAGES = DECODE, "detector", "camera motion", "propagation", "box-to-mask", "association", REST


class Stopwatch:
    """Stages that run at the same moment share it equally, so that all add up to elapsed time."""

    def __init__(self, clock: Callable[[], float] = perf_counter) -> None:
        self._clock = clock
        self._seconds = dict.fromkeys(STAGES, 0.0)
        self._running: Counter[str] = Counter()
        self._since = 0.0
        self._lock = Lock()

    @contextmanager
    def running(self, stage: str) -> Iterator[None]:
        """REST is for the work as a whole: it gets the time that no other stage takes."""
        self._switch(stage, +1)
        try:
            yield
        finally:
            self._switch(stage, -1)

    def timed(self, stage: str, work: Callable[Arguments, Answer]) -> Callable[Arguments, Answer]:
        def run(*arguments: Arguments.args, **options: Arguments.kwargs) -> Answer:
            with self.running(stage):
                return work(*arguments, **options)

        return run

    def take(self) -> dict[str, float]:
        """Each stage's seconds since the last call."""
        with self._lock:
            seconds, self._seconds = self._seconds, dict.fromkeys(STAGES, 0.0)
        return seconds

    def _switch(self, stage: str, change: int) -> None:
        with self._lock:
            now, running = self._clock(), +self._running
            sharing = [name for name in running if name != REST] or list(running)
            for name in sharing:
                self._seconds[name] += (now - self._since) / len(sharing)
            self._since = now
            self._running[stage] += change


class Wrapped:
    """A part with some of its methods replaced."""

    def __init__(self, part: object, **methods: Callable[..., object]) -> None:
        self._part = part
        vars(self).update(methods)

    def __getattr__(self, name: str) -> object:
        return getattr(self._part, name)


@contextmanager
def timed_parts(parts: Parts, watch: Stopwatch) -> Iterator[Parts]:
    """Camera motion is no shared part, so meanwhile it is timed in this whole process."""

    def timed(part: object, **stages: str) -> Any:
        methods = {name: watch.timed(stage, getattr(part, name)) for name, stage in stages.items()}
        return Wrapped(part, **methods)

    module = vars(tracker)
    estimate = module["camera_motion"]
    module["camera_motion"] = watch.timed("camera motion", estimate)
    try:
        yield replace(
            parts,
            detector=parts.detector and timed(parts.detector, detect="detector"),
            propagator=timed(parts.propagator, propagate="propagation", segment="box-to-mask"),
            matcher=timed(parts.matcher, match="association"),
        )
    finally:
        module["camera_motion"] = estimate
