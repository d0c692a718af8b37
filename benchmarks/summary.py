"""From measurements to the comparison's table."""

import platform
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np

from masktrail.evaluation.mot import score_mot
from measurement import Measurement

PERCENTILES = (50, 95, 99)

Round = Mapping[Path, Measurement]  # by sequence folder


@dataclass(frozen=True)
class Figures:
    """Each is the median over the rounds, and each round pools its sequences."""

    precision: str
    detector_spacing: float  # frames for each run of the detector
    hota: float
    fps: float
    fps_by_round: list[float]
    interval_ms: list[float]  # at PERCENTILES
    latency_ms: list[float]
    peak_megabytes: float


def summarise(rounds: Sequence[Round], max_frames: int | None) -> Figures:
    intervals = [np.concatenate([run.intervals for run in each.values()]) for each in rounds]
    latencies = [np.concatenate([run.latencies for run in each.values()]) for each in rounds]
    reports = [score_mot({f: run.rows for f, run in each.items()}, max_frames) for each in rounds]
    fps = [float(1 / seconds.mean()) for seconds in intervals]
    first = list(rounds[0].values())
    return Figures(
        precision=first[0].precision,
        detector_spacing=len(intervals[0]) / max(sum(run.keyframes for run in first), 1),
        hota=median(report.pooled["HOTA"] for report in reports),
        fps=median(fps),
        fps_by_round=fps,
        interval_ms=np.median([np.percentile(s, PERCENTILES) * 1e3 for s in intervals], 0).tolist(),
        latency_ms=np.median([np.percentile(s, PERCENTILES) * 1e3 for s in latencies], 0).tolist(),
        peak_megabytes=median(max(run.peak_megabytes for run in each.values()) for each in rounds),
    )


def markdown_table(figures: Mapping[str, Figures]) -> str:
    ranks = " / ".join(f"p{rank}" for rank in PERCENTILES)
    heads = ["tracker", "precision", "detector every", "HOTA", "FPS"]
    rows = [[*heads, f"ms between results, {ranks}", f"latency in ms, {ranks}", "peak MB"]]
    for name, each in figures.items():
        spread = f" ({min(each.fps_by_round):.1f} to {max(each.fps_by_round):.1f})"
        rows.append(
            [
                name,
                each.precision,
                f"{each.detector_spacing:.1f} frames",
                f"{each.hota:.1f}",
                f"{each.fps:.1f}{spread if len(each.fps_by_round) > 1 else ''}",
                " / ".join(f"{ms:.0f}" for ms in each.interval_ms),
                " / ".join(f"{ms:.0f}" for ms in each.latency_ms),
                f"{each.peak_megabytes:.0f}",
            ]
        )
    return aligned(rows)


def aligned(rows: list[list[str]]) -> str:
    """A Markdown table, whose heads are the first row."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    if not named:
        return platform.processor() or platform.machine()
    # A virtual machine's name says little, and these decide what INT8 gains.
    flags = re.findall(r"\b(avx2|avx_vnni|avx512_vnni|avx512_bf16|amx_int8)\b", info.read_text())
    return f"{named[1]} ({', '.join(sorted(set(flags)))})" if flags else named[1]
