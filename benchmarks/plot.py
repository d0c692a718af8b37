"""The picture of HOTA against FPS."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

from summary import Figures

_MARKERS = "osD^vP*X"
_OURS, _PEERS = "#d1495b", "#30638e"


def save_hota_against_fps(
    panels: Mapping[str, Mapping[str, Figures]], machine: str, path: Path
) -> None:
    """A panel for each sequence, with a point for each tracker's title."""
    figure = Figure(figsize=(max(5 * len(panels), 9), 5.4), layout="constrained")
    for axes, (sequence, trackers) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True
    ):
        ours = [title for title in trackers if title.startswith("masktrail")]
        peers = [title for title in trackers if title not in ours]
        for titles, colour, gives in ((ours, _OURS, "masks"), (peers, _PEERS, "boxes")):
            for title, marker in zip(titles, _MARKERS, strict=False):
                point, label = (trackers[title].fps, trackers[title].hota), f"{title} ({gives})"
                axes.scatter(*point, s=70, color=colour, marker=marker, alpha=0.85, label=label)
        axes.set(title=sequence, xlabel="frames a second, decoding included", ylabel="HOTA")
        axes.set_xlim(0, 1.08 * max(each.fps for each in trackers.values()))
        axes.margins(y=0.15)
        axes.grid(alpha=0.3)
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=2, frameon=False)
    figure.suptitle(machine)
    figure.savefig(path, dpi=110)
