"""`masktrail train` and `masktrail export`. Torch is imported only when one of them runs."""

import math
import shlex
from pathlib import Path
from typing import Annotated

import typer

from masktrail.commands.options import ConfigOption, DetectorOption, SetOption
from masktrail.config import load_config, parse_overrides
from masktrail.errors import InputError
from masktrail_export.libraries import check_libraries

_DATA_HELP = "The folder of data sets that docs/models.md lays out."
_WORK_HELP = "Where labels, checkpoints and trained weights are kept."
Work = Annotated[Path, typer.Option(help=_WORK_HELP)]
_WORK, _DETECTOR = Path("runs/train"), Path("runs/detector")


def train(
    data: Annotated[
        str, typer.Argument(metavar="DATA|detector", help=f"{_DATA_HELP} Or the word detector.")
    ],
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="SOURCE",
            help="For a detector: videos without labels, or labels in COCO's or YOLO's format.",
        ),
    ] = None,
    minutes: Annotated[
        float,
        typer.Option(min=0.01, help="The STM's training time, or a detector's with its labelling."),
    ] = 15,
    work: Annotated[
        Path | None, typer.Option(help=f"DATA: {_WORK_HELP} [default: {_WORK}]")
    ] = None,
    start: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="DATA: An stm.safetensors to go on from."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help=f"Detector: The folder to write. [default: {_DETECTOR}]")
    ] = None,
    classes: Annotated[
        str | None, typer.Option(metavar="A,B", help="Detector: Learn only these classes.")
    ] = None,
    size: Annotated[
        int | None,
        typer.Option(
            min=64, max=2048, help="Detector: Its input size. By default, as the objects need."
        ),
    ] = None,
    images: Annotated[
        Path | None,
        typer.Option(exists=True, file_okay=False, help="Detector: The images of a COCO file."),
    ] = None,
    max_frames: Annotated[
        int | None, typer.Option(min=1, help="Detector: Use only the start of each video.")
    ] = None,
    teacher: Annotated[
        str | None,
        typer.Option(help="Detector: What labels the videos, as for --detector. [default: detr]"),
    ] = None,
    teacher_size: Annotated[
        int | None,
        typer.Option(min=64, max=2048, help="Detector: The teacher's input size. [default: 768]"),
    ] = None,
) -> None:
    """Train every model from DATA, or a detector for your camera or classes.

    It uses a GPU if there is one. Run it again to resume.
    """
    if not math.isfinite(minutes):
        raise InputError(f"--minutes must be a finite number, got {minutes}")
    if data == "detector":
        if work or start:
            raise InputError("--work and --start go with DATA only; a detector is kept in --out")
        if not sources:
            raise InputError("`train detector` needs a video, or labels in COCO's or YOLO's format")
        check_libraries("torch", "torchvision", "onnxscript")
        from masktrail_export.hlrnet.job import Job
        from masktrail_export.hlrnet.pipeline import train_detector

        job = Job(
            sources,
            out or _DETECTOR,
            minutes,
            classes=load_config(overrides={"classes": classes}).classes,
            size=size,
            images=images,
            max_frames=max_frames,
            teacher=teacher,
            teacher_size=teacher_size,
        )
        typer.echo(train_detector(job).summary(), err=True)
        typer.echo(f"Track with: --detector {shlex.quote(str(job.out))}", err=True)
        return
    if sources or out or classes or size or images or max_frames or teacher or teacher_size:
        raise InputError("sources and a detector's options go with `train detector` only")
    _check(Path(data))
    from masktrail_export.chain import train_all

    models = train_all(Path(data), work or _WORK, minutes, start)
    typer.echo(f"Track with: --set models={models}", err=True)


def export(
    data: Annotated[Path | None, typer.Argument(help=_DATA_HELP)] = None,
    out: Annotated[
        Path | None, typer.Argument(help="The folder to write, for `--set models=OUT`.")
    ] = None,
    work: Work = _WORK,
    detr: Annotated[
        bool, typer.Option("--detr", help="Instead, remake the shipped DETR graph in OUT/detr.")
    ] = False,
    sam: Annotated[
        str | None,
        typer.Option(
            metavar="SIZE",
            help="Instead, prepare SAM 2.1 small, base-plus or large, in the cache or in OUT.",
        ),
    ] = None,
    calibrate: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="VIDEO",
            exists=True,
            help="For --sam: find the INT8 ranges on this. Repeatable; by default the demo clip.",
        ),
    ] = None,
    engines: Annotated[
        bool,
        typer.Option(
            "--engines",
            help="Instead, build the TensorRT engines for this GPU and for the options below. "
            "It needs no DATA, no OUT and no torch.",
        ),
    ] = False,
    frame_sizes: Annotated[
        list[str] | None,
        typer.Option(
            "--frame-size",
            metavar="WxH",
            help="Of the sources. Repeatable; by default 1920x1080 and 640x480.",
        ),
    ] = None,
    config: ConfigOption = "default",
    settings: SetOption = None,
    detector: DetectorOption = None,
) -> None:
    """Export trained models to ONNX, compare them with PyTorch and find their INT8 ranges.

    `export --detector NAME [OUT]` instead prepares a transformers detector or Mask R-CNN, in the
    cache or in OUT. `export --sam SIZE [OUT]` does so for SAM 2.1.
    """
    if calibrate and not sam:
        raise InputError("--calibrate goes with --sam only")
    if sam and (out or detr or engines or detector):
        raise InputError("--sam takes one folder to write, or none, and no other model's option")
    if engines:
        if data or detr:
            raise InputError("--engines takes no DATA, OUT or --detr; engines go to the cache")
        from masktrail.commands.engines import build_engines

        chosen = load_config(config, parse_overrides(settings or []), detector=detector)
        build_engines(chosen, frame_sizes or [])
        return
    if frame_sizes or settings or config != "default":
        raise InputError("--frame-size, --config and --set go with --engines only")
    if sam:
        from masktrail_export.sam.command import export_named_sam

        export_named_sam(sam, data, calibrate or [])
        return
    if detector:
        if out or detr:
            raise InputError("--detector takes one folder to write, or none, and no --detr")
        from masktrail_export.detectors.command import export_named_detector

        export_named_detector(detector, data)
        return
    if not (data and out):
        raise InputError("give DATA and OUT, --detector, --sam, or --engines")
    _check(data)
    from masktrail_export.chain import export_all
    from masktrail_export.detr import export_detr

    if detr:
        export_detr(out / "detr", data)
    else:
        export_all(data, work, out)


def _check(data: Path) -> None:
    check_libraries("torch", "timm", "transformers")
    for part in ("davis/train", "coco", "clips", "mot-train", "detections"):
        if not (data / part).is_dir():
            raise InputError(f"{data} has no {part}/; docs/models.md says what it must hold")
