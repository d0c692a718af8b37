"""masktrail with masks against Ultralytics with boxes: people only, decoding included."""

import json
import os
import sys
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from masktrail.commands.options import MaxFramesOption, SetOption
from masktrail.errors import InputError, MasktrailError
from masktrail.evaluation.datasets import find_box_sequences
from masktrail.evaluation.mot import import_trackeval
from masktrail.sources.select import open_source
from masktrail.sources.source import Source
from measurement import Job, Measurement
from peer import Peer, run_quietly
from summary import Figures, aligned, cpu_name, markdown_table, summarise

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Contender:
    title: str
    model: Literal["default", "onnx", "pytorch", "openvino", "int8"]
    peer_options: list[str] | None = None  # None for masktrail
    settings: tuple[str, ...] = ()  # masktrail's
    skips: bool = False  # as many frames as the detector of PACE does


_PEER, _BYTETRACK = "Ultralytics + ByteTrack", ["bytetrack.yaml"]
CONTENDERS = {
    "yolo": Contender("masktrail, YOLOv8n", "onnx"),
    "peer-onnx": Contender(f"{_PEER}, ONNX Runtime", "onnx", _BYTETRACK),
    "default": Contender("masktrail, default detector", "default"),
    "peer-openvino": Contender(f"{_PEER}, OpenVINO", "openvino", _BYTETRACK),
    "peer-int8": Contender(f"{_PEER}, OpenVINO INT8", "int8", _BYTETRACK),
    "yolo-every": Contender(
        "masktrail, YOLOv8n on every frame", "onnx", settings=("keyframes.every=1",)
    ),
    "peer-skip": Contender(f"{_PEER}, ONNX Runtime, skipping", "onnx", _BYTETRACK, skips=True),
    "peer-int8-skip": Contender(
        f"{_PEER}, OpenVINO INT8, skipping", "int8", _BYTETRACK, skips=True
    ),
    "peer-pytorch": Contender(f"{_PEER}, PyTorch", "pytorch", _BYTETRACK),
    "peer-default": Contender("Ultralytics' default tracker, PyTorch", "pytorch", []),
}
USUAL = ",".join(name for name, each in CONTENDERS.items() if each.model != "pytorch")
PACE = "yolo"
# Ours, theirs, and the ratio of FPS that is aimed for.
RATIOS = [("yolo", "peer-onnx", 3), ("yolo", "peer-openvino", 2), ("default", "peer-onnx", 2)]
POOLED = "pooled"


def compare(
    folders: Annotated[
        list[Path], Argument(help="MOTChallenge sequences with one video each, or their parent.")
    ],
    contenders: Annotated[str, Option(help=f"Some of {', '.join(CONTENDERS)}.")] = USUAL,
    rounds: Annotated[int, Option(min=1, help="The figures are medians over these.")] = 1,
    max_frames: MaxFramesOption = None,
    settings: SetOption = None,
    onnx: Annotated[
        Path | None, Option(exists=True, help="A YOLOv8n file for both, instead of an export.")
    ] = None,
    peer_python: Annotated[
        Path | None, Option(exists=True, help="A Python with Ultralytics, instead of a new one.")
    ] = None,
    cache: Annotated[Path, Option(help="Keeps the peer and its weights.")] = Path("runs/peer"),
    save_json: Annotated[Path | None, Option(help="Also write the figures here.")] = None,
    save_plot: Annotated[Path | None, Option(help="Draw HOTA against FPS in this PNG.")] = None,
    calibration: Annotated[
        Path | None,
        Option(exists=True, file_okay=False, help="Images for the peer's first INT8 export."),
    ] = None,
) -> None:
    """Run the trackers in turns, each in a new process, and score the very runs that were timed."""
    names = contenders.split(",")
    if unknown := set(names) - set(CONTENDERS):
        raise InputError(f"unknown contender {unknown.pop()!r}; use {', '.join(CONTENDERS)}")
    import_trackeval()
    if any(CONTENDERS[name].skips for name in names) and PACE not in names:
        raise InputError(f"a peer that skips frames needs the contender {PACE}, to follow its pace")
    names.sort(key=lambda name: CONTENDERS[name].skips)
    if save_plot:
        from plot import save_hota_against_fps  # now, so that no run is lost for want of matplotlib
    sources = _open_sequences(folders, max_frames)
    peer = Peer(cache, peer_python)
    models = {
        (name, folder): _model(CONTENDERS[name], source, peer, onnx, calibration)
        for name in names
        for folder, source in sources.items()
    }

    def measure(name: str, folder: Path, frames: int, spacing: float = 1) -> Measurement:
        contender, source = CONTENDERS[name], sources[folder]
        is_peer = contender.peer_options is not None
        options = contender.peer_options if is_peer else [*(settings or []), *contender.settings]
        with TemporaryDirectory() as scratch:
            report, video = str(Path(scratch, "report.json")), str(source.paths[0])
            model = models[name, folder]
            job = Job(video, source.frame_rate, frames, model, options or [], report, spacing)
            if is_peer:
                peer.run(HERE / "run_ultralytics.py", job.as_argument())
            else:
                run_quietly([sys.executable, HERE / "run_masktrail.py", job.as_argument()])
            return Measurement.load(report)

    # masktrail's first use downloads and converts models, which would count towards peak memory.
    firsts = {(name, model): folder for (name, folder), model in models.items()}
    for (name, _), folder in firsts.items():
        if CONTENDERS[name].peer_options is None:
            measure(name, folder, frames=1)
    results: dict[str, list[dict[Path, Measurement]]] = {
        name: [{} for _ in range(rounds)] for name in names
    }
    for turn, folder, name in product(range(rounds), sources, names):
        print(f"round {turn + 1}: {sources[folder].name}: {name}", file=sys.stderr)
        spacing = results[PACE][turn][folder].spacing if CONTENDERS[name].skips else 1
        results[name][turn][folder] = measure(name, folder, max_frames or sys.maxsize, spacing)

    groups = {source.name: [folder] for folder, source in sources.items()}
    if len(sources) > 1:
        groups[POOLED] = list(sources)
    figures = {
        group: {
            name: summarise([{f: turn[f] for f in members} for turn in results[name]], max_frames)
            for name in names
        }
        for group, members in groups.items()
    }
    frames = sum(len(run.intervals) for run in results[names[0]][0].values())
    setup = (
        f"{', '.join(source.name for source in sources.values())}: {frames} frames, people only. "
        f"{cpu_name()}, {os.cpu_count()} cores. Ultralytics {peer.version}. Rounds: {rounds}."
    )
    _show(setup, figures)
    if save_json:
        record = {"setup": setup, "figures": figures}
        save_json.write_text(json.dumps(record, indent=2, default=asdict) + "\n")
    if save_plot:
        panels = {group: _titled(each) for group, each in figures.items() if group != POOLED}
        save_hota_against_fps(panels, cpu_name(), save_plot)


def _model(
    contender: Contender, source: Source, peer: Peer, onnx: Path | None, calibration: Path | None
) -> str:
    assert source.size is not None
    match contender.model:
        case "onnx":
            return str(onnx or peer.onnx_file(source.size))
        case "openvino":
            return str(peer.openvino_folder(source.size))
        case "int8":
            return str(peer.int8_folder(source.size, calibration))
        case "pytorch":
            return str(peer.weights)
    return ""


def _open_sequences(folders: list[Path], max_frames: int | None) -> dict[Path, Source]:
    sources = {}
    for parent in folders:
        found = find_box_sequences(parent)
        if not found:
            raise InputError(f"found no sequence with gt/gt.txt in {parent}")
        for folder in found.values():
            sources[folder] = open_source(folder, max_frames=max_frames)
            if sources[folder].paths[0].is_dir():
                raise InputError(f"{folder} has its frames as images; the comparison needs a video")
    return sources


def _titled(figures: dict[str, Figures]) -> dict[str, Figures]:
    return {each.title: figures[name] for name, each in CONTENDERS.items() if name in figures}


def _show(setup: str, figures: dict[str, dict[str, Figures]]) -> None:
    print(setup)
    for group, each in figures.items():
        print(f"\n{group}\n\n{markdown_table(_titled(each))}")
    rows = [["masktrail, with masks", "against, boxes only", "target", *figures]]
    ran = next(iter(figures.values())).keys()
    for ours, theirs, target in RATIOS:
        if ours in ran and theirs in ran:
            ratios = [f"{each[ours].fps / each[theirs].fps:.2f} x" for each in figures.values()]
            rows.append([CONTENDERS[ours].title, CONTENDERS[theirs].title, f"{target} x", *ratios])
    if len(rows) > 1:
        print(f"\nRatios of FPS\n\n{aligned(rows)}")


if __name__ == "__main__":
    try:
        typer.run(compare)
    except MasktrailError as error:
        sys.exit(f"error: {error}")
