"""What is measured."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

Sweep = Literal["source", "objects", "resolution", "cameras"]
Mode = Literal["step", "file", "live"]

PERCENTILES = 50, 95, 99


@dataclass(frozen=True)
class Figures:
    """Of one case, after its warm-up. None where a figure means nothing in that mode."""

    mode: Mode
    width: int
    height: int
    frames: int  # that were measured, over all cameras
    fps: float  # for each camera
    objects: float  # in a result, on average
    keyframe_share: float
    cores: float  # processor time over elapsed time
    memory_mb: float  # the highest resident size
    latency_ms: dict[str, float] | None = None
    stage_ms: dict[str, float] | None = None  # for each frame, on average
    cameras: int = 1
    offered_fps: float | None = None  # by each camera
    dropped_share: float | None = None
    detail: float | None = None  # the share of the masks' budget still in use at the end


@dataclass(frozen=True)
class Report:
    source: str  # its name, which never holds a password
    device: dict[str, str | int]
    settings: dict[str, object]
    sweeps: dict[Sweep, list[Figures]] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)


def latency_percentiles(seconds: Sequence[float]) -> dict[str, float]:
    return {f"p{rank}": 1000 * float(np.percentile(seconds, rank)) for rank in PERCENTILES}
