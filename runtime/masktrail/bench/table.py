"""A report as text."""

from collections.abc import Sequence

from masktrail.bench.figures import PERCENTILES, Figures, Report

NONE = "-"


def format_report(report: Report) -> str:
    rows = [(sweep, figures) for sweep, cases in report.sweeps.items() for figures in cases]
    speed = [{"sweep": sweep, "mode": f.mode} | _case(f) | _speed(f) for sweep, f in rows]
    stages = [
        {"sweep": sweep} | _case(f) | {stage: f"{ms:.1f}" for stage, ms in f.stage_ms.items()}
        for sweep, f in rows
        if f.stage_ms
    ]
    live = [{"sweep": sweep} | _live(f) for sweep, f in rows if f.mode == "live"]
    tables = {
        "Speed, latency in ms and memory": speed,
        "Milliseconds for each frame, by stage": stages,
        "Live, for each camera": live,
    }
    sections = [f"{title}\n{_aligned(table)}" for title, table in tables.items() if table]
    return "\n\n".join([describe(report), *sections])


def describe(report: Report) -> str:
    line = "{detector}, {backend}, {precision}; {cores} cores, {machine}".format_map(report.device)
    return f"{report.source}: {line}"


def _case(figures: Figures) -> dict[str, str]:
    return {"size": f"{figures.width}x{figures.height}", "objects": f"{figures.objects:.1f}"}


def _speed(figures: Figures) -> dict[str, str]:
    latency = figures.latency_ms
    return {
        "cameras": f"{figures.cameras}",
        "frames": f"{figures.frames}",
        "FPS": f"{figures.fps:.1f}",
        **{f"p{n}": f"{latency[f'p{n}']:.0f}" if latency else NONE for n in PERCENTILES},
        "cores": f"{figures.cores:.1f}",
        "MB": f"{figures.memory_mb:.0f}",
    }


def _live(figures: Figures) -> dict[str, str]:
    return {
        "cameras": f"{figures.cameras}",
        "offered FPS": f"{figures.offered_fps:.1f}",
        "tracked FPS": f"{figures.fps:.1f}",
        "dropped": f"{figures.dropped_share:.1%}",
        "keyframes/s": f"{figures.keyframe_share * figures.fps:.1f}",
        "detail": f"{figures.detail:.0%}",
    }


def _aligned(rows: Sequence[dict[str, str]]) -> str:
    """The first column to the left, and the others to the right."""
    lines = [list(rows[0]), *(list(row.values()) for row in rows)]
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in lines
    )
