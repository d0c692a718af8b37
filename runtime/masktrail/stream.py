"""Track whole sources."""

from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import closing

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
    return _without_names(_started(jobs))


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
    return _started(plan_jobs(sources, chosen, state=state, max_frames=max_frames))


def _started(jobs: Sequence[Job]) -> Generator[tuple[str, Result]]:
    # Built here, so that a wrong call raises at once and not at the first frame.
    run = Run(jobs)

    def named_results() -> Generator[tuple[str, Result]]:
        with run:
            for group in run.groups:
                with closing(results_of(group)) as results:
                    yield from ((channel.name, result) for channel, result in results)

    return named_results()


def _without_names(named: Generator[tuple[str, Result]]) -> Generator[Result]:
    with closing(named):
        yield from (result for _, result in named)
