"""Send a run's results to their outputs, and sum up."""

from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from time import perf_counter

from masktrail.commands.console import say, with_progress
from masktrail.live.relay import Relay
from masktrail.live.run import results_of
from masktrail.outputs.recorder import Recorder
from masktrail.outputs.targets import Targets
from masktrail.outputs.writer import STANDARD_OUTPUT
from masktrail.result import Result

Publish = Callable[[str, Result], None]


def record(
    channels: Sequence[Relay],
    targets: Mapping[Relay, Targets],
    publish: Publish | None,
    engine: str,
) -> None:
    """Run these channels together until they end or are stopped."""
    job, started = channels[0].job, perf_counter()
    recorders = {
        channel: Recorder(targets[channel], channel.job.recordable, job.config.outputs)
        for channel in channels
    }
    title = job.name if len(channels) == 1 else f"{len(channels)} sources"
    length = job.file.length if job.file and len(channels) == 1 and not job.is_live else None
    crowded: set[Relay] = set()
    with ExitStack() as stack:
        stack.callback(_close_all, recorders.values())
        results = stack.enter_context(closing(results_of(channels)))
        for channel, result in with_progress(results, title, length):
            recorders[channel].write(result)
            if result.overflow and channel not in crowded:
                crowded.add(channel)
                say(
                    f"warning: {channel.name} has more objects than tracks.max_objects "
                    f"({job.config.tracks.max_objects}) at frame {result.frame}, so some get no id"
                )
            if publish:
                publish(channel.name, result)
        stopped = len(channels) == 1 and channels[0].stopping
    for channel, recorder in recorders.items():
        _sum_up(channel, recorder, perf_counter() - started, engine, stopped)


def _close_all(recorders: Collection[Recorder]) -> None:
    """Together, so that stalled disks delay the end no longer than one does."""
    with ThreadPoolExecutor(len(recorders)) as threads:
        list(threads.map(Recorder.close, recorders))


def _sum_up(channel: Relay, recorder: Recorder, seconds: float, engine: str, stopped: bool) -> None:
    counts = channel.statistics()
    say(
        f"{channel.name}: {'stopped after ' if stopped else ''}{_count(counts.frames, 'frame')}, "
        f"{_count(counts.ids, 'object')}, {counts.frames / seconds:.1f} FPS ({engine})"
    )
    if not counts.frames:
        return
    if channel.job.is_live:
        feed = counts.feed
        say(
            f"  {feed.dropped} dropped, {_count(feed.reconnects, 'reconnect')}, "
            f"{_count(counts.keyframes, 'keyframe')}; at the end, latency p95 "
            f"{counts.latency[1] * 1000:.0f} ms and {counts.detail:.0%} of full detail"
        )
    for kind, path in recorder.paths.items():
        if path != STANDARD_OUTPUT:
            say(f"  {kind}: {path.absolute()}")


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
