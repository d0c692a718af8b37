"""One timed pass over a video. Both trackers' processes use it, so it needs only the stdlib."""

import json
import resource
import sys
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from time import perf_counter

WARM_UP_FRAMES = 10

Row = list[float]  # id, x1, y1, x2, y2


@dataclass(frozen=True)
class Job:
    video: str
    frame_rate: float
    frames: int
    model: str  # a weights file; empty for masktrail's default detector
    options: list[str]  # masktrail's KEY=VALUE settings, or the peer's tracker file
    report: str  # where the measurement goes
    spacing: float = 1  # frames for each one that the peer looks at

    def as_argument(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_command_line(cls) -> "Job":
        return cls(**json.loads(sys.argv[1]))


@dataclass
class Measurement:
    precision: str
    keyframes: int = 0
    peak_megabytes: float = 0
    intervals: list[float] = field(default_factory=list)  # seconds from one result to the next
    latencies: list[float] = field(default_factory=list)  # from reading a frame to its result
    rows: list[Row] = field(default_factory=list)  # frame from 1, id, left, top, width, height

    @property
    def spacing(self) -> float:
        """Frames for each run of the detector."""
        return len(self.intervals) / max(self.keyframes, 1)

    def time(self, frames: Iterable[list[Row]]) -> None:
        """Consume a lazy run, which opens and decodes its video as it goes."""
        previous = perf_counter()
        for number, objects in enumerate(frames, 1):
            self.rows += [[number, id_, x, y, x2 - x, y2 - y] for id_, x, y, x2, y2 in objects]
            now = perf_counter()
            self.intervals.append(now - previous)
            previous = now
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        self.peak_megabytes = peak * (1 if sys.platform == "darwin" else 1024) / 1e6

    def save(self, path: str) -> None:
        Path(path).write_text(json.dumps(asdict(self)))

    @classmethod
    def load(cls, path: str) -> "Measurement":
        return cls(**json.loads(Path(path).read_text()))
