"""Cases that track a file as fast as they can. One that ends is started afresh."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from statistics import fmean
from time import perf_counter

from masktrail.bench.crowd import Crowd
from masktrail.bench.figures import Figures, Mode, latency_percentiles
from masktrail.bench.stopwatch import DECODE, REST, STAGES, Stopwatch, timed_parts
from masktrail.bench.usage import Usage
from masktrail.config import Config
from masktrail.following import follow
from masktrail.jobs import SourceChoice
from masktrail.parts import Parts
from masktrail.sources.select import open_source
from masktrail.sources.source import Source
from masktrail.tracker import Tracker

WARM_UP = 0.7  # seconds
WARM_UP_KEYFRAMES = 2  # the first has nothing to associate


@dataclass(frozen=True)
class _Step:
    keyframe: bool
    objects: int
    stages: dict[str, float] | None = None


def measure_file(config: Config, path: SourceChoice, seconds: float) -> Figures:
    """As `masktrail track` does it. The detector works ahead, so a frame has no time of its own."""
    source = open_source(path, frame_rate=config.frame_rate)
    with Tracker(config) as tracker:
        return _measure(_passes(tracker, source), "file", source, seconds)[0]


def measure_steps(
    config: Config, path: SourceChoice, seconds: float, objects: int | None = None
) -> Figures:
    """One frame after the other, through `Tracker.step`; with `objects`, of a drawn crowd."""
    source, watch = open_source(path, frame_rate=config.frame_rate), Stopwatch()
    assert source.size is not None
    crowd = Crowd(objects, source.size) if objects else None
    parts = Parts.load(config)
    with (
        timed_parts(crowd.seen_by(parts) if crowd else parts, watch) as timed,
        Tracker(config, parts=timed) as tracker,
    ):
        figures, steps = _measure(_steps(tracker, source, watch, crowd), "step", source, seconds)
    frames = [step.stages for step in steps if step.stages]
    stage_ms = {stage: 1000 * fmean(frame[stage] for frame in frames) for stage in STAGES}
    return replace(
        figures,
        fps=1000 / sum(stage_ms.values()),  # which leaves out the drawing of a crowd
        latency_ms=latency_percentiles([sum(frame.values()) - frame[DECODE] for frame in frames]),
        stage_ms=stage_ms,
    )


def _passes(tracker: Tracker, source: Source) -> Iterator[_Step]:
    while True:
        yield from (_Step(result.keyframe, len(result)) for result in follow(tracker, source))


def _steps(
    tracker: Tracker, source: Source, watch: Stopwatch, crowd: Crowd | None
) -> Iterator[_Step]:
    while True:
        tracker.reset()
        frames = iter(source)
        while True:
            with watch.running(DECODE):
                frame = next(frames, None)
            if frame is None:
                break
            if crowd and frame.image is not None:
                crowd.draw(frame.image, frame.index)
            with watch.running(REST):
                result = tracker.step(frame.image, frame.time)
            yield _Step(result.keyframe, len(result), watch.take())


def _measure(
    steps: Iterator[_Step], mode: Mode, source: Source, seconds: float
) -> tuple[Figures, list[_Step]]:
    _until_keyframe(steps, WARM_UP, WARM_UP_KEYFRAMES)
    with Usage() as usage:
        measured = _until_keyframe(steps, seconds, 1)
    assert source.size is not None
    figures = Figures(
        mode=mode,
        width=source.size[1],
        height=source.size[0],
        frames=len(measured),
        fps=len(measured) / usage.seconds,
        objects=fmean(step.objects for step in measured),
        keyframe_share=fmean(step.keyframe for step in measured),
        cores=usage.cores,
        memory_mb=usage.memory_mb,
    )
    return figures, measured


def _until_keyframe(steps: Iterable[_Step], seconds: float, keyframes: int) -> list[_Step]:
    """At least this long. Keyframes cost most, so a fair stretch runs from one to another."""
    taken, deadline = [], perf_counter() + seconds
    for step in steps:
        taken.append(step)
        keyframes -= step.keyframe
        if step.keyframe and keyframes <= 0 and perf_counter() >= deadline:
            break
    return taken
