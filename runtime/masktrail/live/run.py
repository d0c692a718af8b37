"""Several sources in one process, with one copy of the models."""

import uuid
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, suppress
from queue import Empty, Queue

from masktrail.cores import usable_cores
from masktrail.jobs import Job
from masktrail.live.camera import Camera
from masktrail.live.playback import Playback
from masktrail.live.relay import Relay
from masktrail.live.tracker import LiveTracker
from masktrail.parts import Parts
from masktrail.result import Result
from masktrail.tracker import Tracker

_CORES_FOR_A_DETECTION = 8  # with fewer, two at once would only both be late


class Run:
    """Files alone are tracked one after another. With a camera, all sources run at once."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self.is_live = any(job.is_live for job in jobs)
        self.parts = Parts.load(jobs[0].config, live=self.is_live)
        self.id = uuid.uuid4().hex[:12]
        at_once = max(usable_cores() // _CORES_FOR_A_DETECTION, 1)
        self._detecting = ThreadPoolExecutor(at_once, "masktrail-detector")
        with ExitStack() as stack:
            stack.callback(self.parts.backend.close)
            stack.callback(self._detecting.shutdown, cancel_futures=True)
            self.channels = [
                stack.enter_context(closing(self._open(job, patient=len(jobs) > 1))) for job in jobs
            ]
            self._stack = stack.pop_all()

    def __enter__(self) -> "Run":
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def groups(self) -> list[list[Relay]]:
        """The channels that run together, in their turns."""
        return [self.channels] if self.is_live else [[channel] for channel in self.channels]

    def stop(self) -> None:
        """End each source at its next whole frame. A signal handler may call this."""
        for channel in self.channels:
            channel.stopping = True

    def _open(self, job: Job, patient: bool) -> Relay:
        if not job.is_live:
            return Playback(job, Tracker(job.config, parts=self.parts))
        tracker = LiveTracker(job.config, self.parts, self._detecting)
        return Camera(job, tracker, self.id, patient=patient)


def results_of(channels: Sequence[Relay]) -> Generator[tuple[Relay, Result]]:
    """The channels' results as they come. A failure of one stops all, and is raised last."""
    if len(channels) == 1:
        with closing(channels[0].results()) as results:
            yield from ((channels[0], result) for result in results)
        return

    ready: Queue[tuple[Relay, Result] | None] = Queue(len(channels))

    def stop_all() -> None:
        for channel in channels:
            channel.stopping = True

    def relay(channel: Relay) -> None:
        try:
            for result in channel.results():
                ready.put((channel, result))
        except BaseException:
            stop_all()
            raise
        finally:
            ready.put(None)

    with ThreadPoolExecutor(len(channels), "masktrail-source") as threads:
        relays = [threads.submit(relay, channel) for channel in channels]
        try:
            for _ in channels:
                yield from iter(ready.get, None)
        finally:
            stop_all()
            while wait(relays, timeout=0.01).not_done:
                with suppress(Empty):
                    ready.get_nowait()
    for finished in relays:
        finished.result()
