"""Cases that track against the clock, as `masktrail track` does with cameras."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from statistics import fmean
from typing import NamedTuple

from masktrail.bench.figures import Figures, latency_percentiles
from masktrail.bench.usage import Usage
from masktrail.config import Config, load_config
from masktrail.errors import MasktrailError
from masktrail.jobs import SourceChoice, plan_jobs
from masktrail.live.channel import Statistics
from masktrail.live.run import Run, results_of

WARM_UP = 1.5  # seconds from the first tracked keyframe, in which detail adapts to the load
PATIENCE = 120.0  # seconds


class _Arrival(NamedTuple):
    latency: float
    objects: int
    keyframe: bool
    shape: tuple[int, ...]


def measure_cameras(
    config: Config, address: SourceChoice, seconds: float, cameras: int = 1
) -> Figures:
    """A file is replayed at its own rate, over and over."""
    config = load_config(config, {"feed.replay": True, "feed.loop": True})
    arrivals: list[_Arrival] = []
    with Run(plan_jobs([address] * cameras, config)) as run, ThreadPoolExecutor(1) as thread:
        tracking = thread.submit(_collect, run, arrivals)
        try:
            _run_until(tracking, lambda: all(s.keyframes for s in _statistics(run)), "a keyframe")
            _let_run(tracking, WARM_UP)
            with Usage() as usage:
                arrivals.clear()
                before = _statistics(run)
                _let_run(tracking, seconds)
                _run_until(tracking, lambda: arrivals, "a frame")
                after = _statistics(run)
                measured = arrivals.copy()
        finally:
            run.stop()

    pairs = list(zip(before, after, strict=True))
    received = sum(last.feed.received - first.feed.received for first, last in pairs)
    dropped = sum(last.feed.dropped - first.feed.dropped for first, last in pairs)
    return Figures(
        mode="live",
        width=measured[-1].shape[1],
        height=measured[-1].shape[0],
        frames=len(measured),
        fps=len(measured) / cameras / usage.seconds,
        objects=fmean(arrival.objects for arrival in measured),
        keyframe_share=fmean(arrival.keyframe for arrival in measured),
        cores=usage.cores,
        memory_mb=usage.memory_mb,
        latency_ms=latency_percentiles([arrival.latency for arrival in measured]),
        cameras=cameras,
        offered_fps=received / cameras / usage.seconds,
        dropped_share=dropped / max(received, 1),
        detail=fmean(last.detail for last in after),
    )


def _collect(run: Run, arrivals: list[_Arrival]) -> None:
    for _, result in results_of(run.channels):
        assert result.utc is not None and result.image is not None
        latency = time.time() - result.utc
        arrivals.append(_Arrival(latency, len(result), result.keyframe, result.image.shape))


def _statistics(run: Run) -> list[Statistics]:
    return [channel.statistics() for channel in run.channels]


def _run_until(tracking: "Future[None]", has_come: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not has_come():
        if time.monotonic() > deadline:
            raise MasktrailError(f"waited {PATIENCE:.0f} s in vain for {what}")
        _let_run(tracking, 0.05)


def _let_run(tracking: "Future[None]", seconds: float) -> None:
    if wait([tracking], seconds).done:
        tracking.result()
        raise MasktrailError("the stream ended before it was measured")
