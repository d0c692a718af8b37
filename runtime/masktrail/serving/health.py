"""How each camera is doing, for supervisors, monitors and the page."""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal, get_args

from masktrail.live.channel import Channel, Statistics
from masktrail.sources.live.feed import FeedState

State = FeedState | Literal["stalled"]
STATES: tuple[State, ...] = (*get_args(FeedState), "stalled")
STALLED_AFTER = 10.0  # seconds


@dataclass(frozen=True)
class CameraHealth:
    state: State
    problem: str | None
    objects: int  # visible in the latest result
    age: float | None  # seconds since the latest result's frame arrived; None for a file
    statistics: Statistics

    @classmethod
    def of(cls, channel: Channel) -> "CameraHealth":
        statistics, result = channel.statistics(), channel.latest
        age = None if result is None or result.utc is None else max(time.time() - result.utc, 0)
        state: State = statistics.feed.state
        problem = statistics.feed.problem
        if state == "live" and result is None:
            state = "connecting"
        elif state == "live" and age is not None and age > STALLED_AFTER:
            state, problem = "stalled", f"frames arrive, but none was tracked for {age:.0f} s"
        return cls(state, problem, len(result or ()), age, statistics)

    def as_json(self) -> dict[str, object]:
        statistics, feed = self.statistics, self.statistics.feed
        latencies = (round(seconds, 4) for seconds in statistics.latency)
        return {
            "state": self.state,
            "problem": self.problem,
            "age": None if self.age is None else round(self.age, 3),
            "objects": self.objects,
            "fps": round(statistics.fps, 2),
            "latency": dict(zip(("p50", "p95", "p99"), latencies, strict=True)),
            "detail": round(statistics.detail, 2),
            "frames": statistics.frames,
            "received": feed.received,
            "dropped": feed.dropped,
            "reconnects": feed.reconnects,
        }


def health_report(channels: Mapping[str, Channel]) -> dict[str, object]:
    cameras = {name: CameraHealth.of(channel) for name, channel in channels.items()}
    return {
        "status": _verdict(cameras.values()),
        "cameras": [{"name": name, **camera.as_json()} for name, camera in cameras.items()],
    }


def _verdict(cameras: Collection[CameraHealth]) -> Literal["ok", "degraded", "down"]:
    """One dead camera is not "down": a restart would not cure it, and would disturb the rest."""
    troubled = [camera for camera in cameras if camera.state != "live"]
    if len(troubled) == len(cameras):
        return "down"
    finished = all(camera.state == "ended" and not camera.problem for camera in troubled)
    return "ok" if finished else "degraded"
