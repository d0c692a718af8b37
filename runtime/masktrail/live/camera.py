"""A live source being tracked: always its newest frame."""

import time
from collections.abc import Generator
from dataclasses import replace

from masktrail.following import add_all
from masktrail.frame import Frame
from masktrail.jobs import Job
from masktrail.live.channel import Statistics
from masktrail.live.relay import Relay
from masktrail.live.tracker import LiveTracker
from masktrail.result import Result
from masktrail.sources.live.select import open_feed

_POLL = 0.1  # seconds between looks at `stopping`


class Camera(Relay):
    _tracker: LiveTracker

    def __init__(self, job: Job, tracker: LiveTracker, run_id: str, *, patient: bool) -> None:
        """A `patient` camera that can't be reached at first is tried for ever."""
        super().__init__(job, tracker)
        self._run_id = run_id
        self._feed = open_feed(
            job.address,
            job.config.feed,
            name=job.name,
            patient=patient,
            frame_rate=job.config.frame_rate,
            detections=job.detections,
        )

    def statistics(self) -> Statistics:
        return self._meter.read(self._feed.status, self._tracker.governor.detail)

    def close(self) -> None:
        self._feed.close()
        super().close()

    def _track(self) -> Generator[tuple[Result, float | None]]:
        tracker = self._tracker
        while frame := self._next_frame():
            started = time.monotonic()
            add_all(tracker, frame.image, self._first_ids)
            self._first_ids = None
            result = replace(tracker.keep_up(frame), run_id=self._run_id)
            tracker.governor.note(time.monotonic() - started, self._feed.status.frame_rate)
            is_last = self.stopping or self._meter.frames + 1 == self.job.max_frames
            is_last |= self._is_drained(frame)
            if is_last and not self._keeper:
                result = replace(result, events=result.events + tracker.finish())
            yield result, frame.arrived
            if is_last:
                return
        # The end came between frames, and still every id gets its end event.
        if self.latest and not self._keeper and (events := tracker.finish()):
            yield self.latest.followed_by(events), None

    def _next_frame(self) -> Frame | None:
        while not (frame := self._feed.take(_POLL)):
            if self.stopping or self._feed.status.state == "ended":
                return self._feed.take(0)
            self._serve_requests()
        return frame

    def _is_drained(self, frame: Frame) -> bool:
        status = self._feed.status
        return status.state == "ended" and frame.index + 1 == status.received
