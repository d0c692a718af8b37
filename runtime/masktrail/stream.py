"""Track whole sources."""

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from typing import TypeVar, cast

from masktrail.arrays import Image
from masktrail.config import ConfigChoice, load_config
from masktrail.errors import InputError
from masktrail.jobs import (
    FileChoice,
    Job,
    SourceChoice,
    check_something_to_track,
    choose_detector,
    plan_jobs,
)
from masktrail.live.run import Run, results_of
from masktrail.result import Result
from masktrail.sources.clock import DEFAULT_FRAME_RATE

Item = TypeVar("Item")


def track(
    source: SourceChoice,
    config: ConfigChoice = "default",
    *,
    classes: Iterable[str] | None = None,
    detector: FileChoice = None,
    backend: str | None = None,
    settings: Mapping[str, object] | None = None,
    detections: FileChoice = None,
    first_mask: FileChoice = None,
    state: FileChoice = None,
    max_frames: int | None = None,
) -> Generator[Result]:
    """A result for each frame of a file, a folder or "demo", or for a live source's newest.

    `detections` is a MOTChallenge file that takes the detector's place. `first_mask` is an id
    image of the first frame, whose objects are followed. `state` is a file that keeps ids from
    one run to the next. The other options are `Tracker`'s.
    """
    detector = choose_detector(detector, has_detections=detections is not None)
    chosen = load_config(config, settings, classes=classes, detector=detector, backend=backend)
    files = {"detections": detections, "first_mask": first_mask, "state": state}
    jobs = plan_jobs([source], chosen, max_frames=max_frames, **files)
    check_something_to_track(
        chosen, has_detections=bool(detections), has_mask=bool(first_mask or state)
    )
    return _started(jobs, lambda _, result: result)


def track_all(
    sources: Sequence[SourceChoice] = (),
    config: ConfigChoice = "default",
    *,
    classes: Iterable[str] | None = None,
    detector: FileChoice = None,
    backend: str | None = None,
    settings: Mapping[str, object] | None = None,
    state: FileChoice = None,
    max_frames: int | None = None,
) -> Generator[tuple[str, Result]]:
    """Names and results of several sources, or of the settings' cameras, on shared models."""
    if isinstance(sources, str):
        raise InputError("track_all takes a list of sources")
    chosen = load_config(config, settings, classes=classes, detector=detector, backend=backend)
    check_something_to_track(chosen, has_mask=bool(state))
    jobs = plan_jobs(sources, chosen, state=state, max_frames=max_frames)
    return _started(jobs, lambda name, result: (name, result))


def read_frames(
    source: SourceChoice, *, frame_rate: float = DEFAULT_FRAME_RATE
) -> Generator[tuple[Image, float]]:
    """The frames of a file, a folder or "demo" as `track` sees them, and their seconds."""
    (job,) = plan_jobs([source], load_config("default", {"frame_rate": frame_rate}))
    if job.file is None:
        raise InputError(f"{job.name} is a live source: give it to track, which keeps up with it")
    return ((frame.image, frame.time) for frame in job.file if frame.image is not None)


def _started(jobs: Sequence[Job], shape: Callable[[str, Result], Item]) -> Generator[Item]:
    """A generator that has not begun would raise late, and would close nothing when closed."""
    results = _run(jobs, shape)
    next(results)
    return cast("Generator[Item]", results)


def _run(jobs: Sequence[Job], shape: Callable[[str, Result], Item]) -> Generator[Item | None]:
    with Run(jobs) as run:
        yield None
        for group in run.groups:
            with closing(results_of(group)) as results:
                yield from (shape(channel.name, result) for channel, result in results)
