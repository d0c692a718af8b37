"""What a running source shows to viewers and monitors, and what they may ask of it."""

from concurrent.futures import Future
from dataclasses import dataclass
from typing import Protocol

from numpy.typing import ArrayLike

from masktrail.result import Result
from masktrail.sources.live.feed import FeedStatus


@dataclass(frozen=True)
class Statistics:
    """Counts run from the start; rates and latencies cover the last few seconds."""

    feed: FeedStatus
    frames: int = 0  # tracked
    keyframes: int = 0
    ids: int = 0  # started
    fps: float = 0.0
    keyframe_rate: float = 0.0  # a second
    latency: tuple[float, float, float] = (0.0, 0.0, 0.0)  # seconds from arrival: p50, p95, p99
    detail: float = 1.0  # the share of the masks' budget in use; below 1 under load


class Channel(Protocol):
    """A camera or a file. Any thread may call these, and none of them waits for tracking."""

    @property
    def name(self) -> str: ...

    @property
    def latest(self) -> Result | None: ...

    def statistics(self) -> Statistics: ...

    def add(
        self, box: ArrayLike | None = None, *, points: ArrayLike | None = None
    ) -> "Future[int]":
        """Follow what is there in the latest frame. The future may hold an InputError."""

    def remove(self, id: int) -> "Future[None]": ...
