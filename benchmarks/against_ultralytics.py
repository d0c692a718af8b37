"""masktrail with masks against Ultralytics with boxes: people only, decoding included."""

import json
import os
import sys
from dataclasses import asdict, dataclass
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
from summary import Figures, cpu_name, markdown_table, summarise

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Contender:
    title: str
    model: Literal["default", "onnx", "pytorch"]
    peer_options: list[str] | None = None  # None for masktrail


CONTENDERS = {
    "yolo": Contender("masktrail, YOLOv8n", "onnx"),
    "peer-onnx": Contender("Ultralytics + ByteTrack, ONNX Runtime", "onnx", ["bytetrack.yaml"]),
    "default": Contender("masktrail, default detector", "default"),
    "peer-pytorch": Contender("Ultralytics + ByteTrack, PyTorch", "pytorch", ["bytetrack.yaml"]),
    "peer-default": Contender("Ultralytics' default tracker, PyTorch", "pytorch", []),
}
RIVALS = {"yolo": "peer-onnx", "default": "peer-pytorch"}


def compare(
    folders: Annotated[
        list[Path], Argument(help="MOTChallenge sequences with one video each, or their parent.")
    ],
    contenders: Annotated[
        str, Option(help=f"Some of {', '.join(CONTENDERS)}.")
    ] = "yolo,peer-onnx,default,peer-pytorch",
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
) -> None:
    """Run the trackers in turns, each in a new process, and score the very runs that were timed."""
    names = contenders.split(",")
    if unknown := set(names) - set(CONTENDERS):
        raise InputError(f"unknown contender {unknown.pop()!r}; use {', '.join(CONTENDERS)}")
    import_trackeval()
    sources = _open_sequences(folders, max_frames)
    peer = Peer(cache, peer_python)

    def measure(contender: Contender, source: Source, frames: int) -> Measurement:
        assert source.size is not None
        if contender.model == "onnx":
            model = str(onnx or peer.onnx_file(source.size))
        else:
            model = str(peer.weights) if contender.model == "pytorch" else ""
        is_peer = contender.peer_options is not None
        options = (contender.peer_options if is_peer else settings) or []
        with TemporaryDirectory() as scratch:
            report = str(Path(scratch, "report.json"))
            job = Job(str(source.paths[0]), source.frame_rate, frames, model, options, report)
            if is_peer:
                peer.run(HERE / "run_ultralytics.py", job.as_argument())
            else:
                run_quietly([sys.executable, HERE / "run_masktrail.py", job.as_argument()])
            return Measurement.load(report)

    # masktrail's first use downloads and converts models, which would count towards peak memory.
    for name in RIVALS.keys() & names:
        for source in {source.size: source for source in sources.values()}.values():
            measure(CONTENDERS[name], source, frames=1)
    results: dict[str, list[dict[Path, Measurement]]] = {
        name: [{} for _ in range(rounds)] for name in names
    }
    for turn in range(rounds):
        for folder, source in sources.items():
            for name in names:
                print(f"round {turn + 1}: {source.name}: {name}", file=sys.stderr)
                frames = max_frames or sys.maxsize
                results[name][turn][folder] = measure(CONTENDERS[name], source, frames)

    figures = {name: summarise(results[name], max_frames) for name in names}
    frames = sum(len(run.intervals) for run in results[names[0]][0].values())
    setup = (
        f"{', '.join(source.name for source in sources.values())}: {frames} frames, people only. "
        f"{cpu_name()}, {os.cpu_count()} cores. Ultralytics {peer.version}. Rounds: {rounds}."
    )
    _show(setup, figures)
    if save_json:
        record = {"setup": setup} | {name: asdict(each) for name, each in figures.items()}
        save_json.write_text(json.dumps(record, indent=2) + "\n")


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


def _show(setup: str, figures: dict[str, Figures]) -> None:
    print(setup, end="\n\n")
    print(markdown_table({CONTENDERS[name].title: each for name, each in figures.items()}))
    print()
    for ours, theirs in RIVALS.items():
        if ours in figures and theirs in figures:
            ratio = figures[ours].fps / figures[theirs].fps
            print(f"{CONTENDERS[ours].title}: {ratio:.2f} x the FPS of {CONTENDERS[theirs].title}")


if __name__ == "__main__":
    try:
        typer.run(compare)
    except MasktrailError as error:
        sys.exit(f"error: {error}")
