"""A report as a picture: a column for each sweep."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from masktrail.bench.figures import PERCENTILES, Figures, Report, Sweep
from masktrail.bench.stopwatch import STAGES
from masktrail.bench.table import describe
from masktrail.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ENDINGS = ".png", ".svg", ".pdf"
TITLES: dict[Sweep, str] = {
    "source": "The source as it is",
    "objects": "Objects tracked",
    "resolution": "Resolution",
    "cameras": "Live cameras, each",
}
LATENCY_COLOURS = "#cbc9e2", "#9e9ac8", "#54278f"
STAGE_COLOURS = "#56b4e9", "#0072b2", "#cc79a7", "#009e73", "#e69f00", "#d55e00", "#bbbbbb"
WIDTH = 0.7  # of a case's bars


def check_can_plot(path: Path) -> None:
    if path.suffix.lower() not in ENDINGS:
        raise InputError(f"--save-plot {path}: the name must end in {', '.join(ENDINGS)}")
    if not find_spec("matplotlib"):
        raise InputError("--save-plot needs matplotlib: pip install 'masktrail[plot]'")


def write_plot(report: Report, path: Path) -> None:
    from matplotlib.figure import Figure

    sweeps = report.sweeps
    figure = Figure((max(9, 3.3 * len(sweeps) + 1), 10), layout="constrained")
    figure.suptitle(describe(report), parse_math=False)
    grid = figure.subplots(4, len(sweeps), squeeze=False)
    for column, (sweep, cases) in zip(grid.T, sweeps.items(), strict=True):
        speed, latency, stages, memory = column
        speed.set_title(TITLES[sweep])
        _bars(speed, [case.fps for case in cases], "%.1f", "FPS")
        _latencies(latency, cases)
        if any(case.stage_ms for case in cases):
            _stages(stages, cases)
        else:
            dropped = [100 * (case.dropped_share or 0) for case in cases]
            _bars(stages, dropped, "%.1f", "frames dropped, %")
            stages.set_ylim(0, max(5, 1.15 * max(dropped)))
        _bars(memory, [case.memory_mb for case in cases], "%.0f", "memory, MB")
        for axes in column:
            axes.set_xticks(range(len(cases)), [_label(sweep, case) for case in cases])
            axes.set_xlim(-0.6, len(cases) - 0.4)
            axes.spines[["top", "right"]].set_visible(False)
    for row in grid[[0, 1, 3]]:  # one scale, so that columns can be compared
        top = max(axes.get_ylim()[1] for axes in row)
        for axes in row:
            axes.set_ylim(0, top)
    keys = {
        label: handle
        for axes in grid.flat
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(keys.values(), keys, loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(path, dpi=110)


def _label(sweep: Sweep, case: Figures) -> str:
    return {
        "source": case.mode,
        "objects": f"{round(case.objects, 1):g}",
        "resolution": f"{case.width}x{case.height}",
        "cameras": f"{case.cameras}",
    }[sweep]


def _bars(axes: "Axes", values: Sequence[float], form: str, label: str) -> None:
    axes.bar_label(axes.bar(range(len(values)), values, WIDTH, color="#5b6b7c"), fmt=form)
    axes.margins(y=0.15)
    axes.set_ylabel(label)


def _latencies(axes: "Axes", cases: Sequence[Figures]) -> None:
    width = WIDTH / len(PERCENTILES)
    for place, (rank, colour) in enumerate(zip(PERCENTILES, LATENCY_COLOURS, strict=True), -1):
        values = [case.latency_ms[f"p{rank}"] if case.latency_ms else np.nan for case in cases]
        places = np.arange(len(cases)) + place * width
        axes.bar(places, values, width, color=colour, label=f"latency p{rank}")
    axes.set_ylabel("latency, ms")


def _stages(axes: "Axes", cases: Sequence[Figures]) -> None:
    below = np.zeros(len(cases))
    for stage, colour in zip(STAGES, STAGE_COLOURS, strict=True):
        values = [case.stage_ms[stage] if case.stage_ms else 0 for case in cases]
        axes.bar(range(len(cases)), values, WIDTH, below, color=colour, label=stage)
        below = below + values
    axes.set_ylabel("ms for each frame")
