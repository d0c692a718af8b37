"""A file being tracked: every frame, as fast as it goes, with the same result each time."""

import time
from collections.abc import Generator
from dataclasses import replace

from masktrail.following import follow
from masktrail.live.channel import Statistics
from masktrail.live.relay import Relay
from masktrail.result import Result
from masktrail.sources.live.feed import FeedStatus


class Playback(Relay):
    def statistics(self) -> Statistics:
        assert self.job.file is not None
        frames = self._meter.frames
        status = FeedStatus(
            "ended" if self._ended else "live" if frames else "connecting",
            frame_rate=self.job.file.frame_rate,
            received=frames,
        )
        return self._meter.read(status, detail=1.0)

    def close(self) -> None:
        super().close()
        self._tracker.reset()  # so that a long list of files takes no more memory than one
        self.latest = None

    def _track(self) -> Generator[tuple[Result, float | None]]:
        assert self.job.file is not None
        tracker, asked_at = self._tracker, time.monotonic()
        for result in follow(tracker, self.job.file, self._first_ids, fresh=not self._keeper):
            stopping = self.stopping
            if stopping and not self._keeper:
                result = replace(result, events=result.events + tracker.finish())
            yield result, asked_at
            if stopping:
                return
            asked_at = time.monotonic()
