"""`masktrail train` and `masktrail export`. Torch is imported only when one of them runs."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from masktrail.commands.options import ConfigOption, DetectorOption, SetOption
from masktrail.config import load_config, parse_overrides
from masktrail.errors import InputError, MasktrailError

_DATA_HELP = "The folder of data sets that docs/models.md lays out."
Data = Annotated[Path, typer.Argument(help=_DATA_HELP)]
Work = Annotated[Path, typer.Option(help="Where labels, checkpoints and trained weights are kept.")]
_WORK = Path("runs/train")


def train(
    data: Data,
    work: Work = _WORK,
    minutes: Annotated[float, typer.Option(min=0.01, help="The STM's training time.")] = 15,
    start: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="An stm.safetensors to go on from."),
    ] = None,
) -> None:
    """Train every model, on a GPU if there is one. Run it again to resume."""
    _check(data)
    from masktrail_export.chain import train_all

    typer.echo(f"Track with: --set models={train_all(data, work, minutes, start)}", err=True)


def export(
    data: Annotated[Path | None, typer.Argument(help=_DATA_HELP)] = None,
    out: Annotated[
        Path | None, typer.Argument(help="The folder to write, for `--set models=OUT`.")
    ] = None,
    work: Work = _WORK,
    detr: Annotated[
        bool, typer.Option("--detr", help="Instead, remake the shipped DETR graph in OUT/detr.")
    ] = False,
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
    """Export trained models to ONNX, compare them with PyTorch and find their INT8 ranges."""
    if engines:
        if data or detr:
            raise InputError("--engines takes no DATA, OUT or --detr; engines go to the cache")
        from masktrail.commands.engines import build_engines

        chosen = load_config(config, parse_overrides(settings or []), detector=detector)
        build_engines(chosen, frame_sizes or [])
        return
    if frame_sizes or settings or detector or config != "default":
        raise InputError("--frame-size, --config, --set and --detector go with --engines only")
    if not (data and out):
        raise InputError("give DATA and OUT, or --engines")
    _check(data)
    from masktrail_export.chain import export_all
    from masktrail_export.detr import export_detr

    if detr:
        export_detr(out / "detr", data)
    else:
        export_all(data, work, out)


def _check(data: Path) -> None:
    if missing := [name for name in ("torch", "timm", "transformers") if not find_spec(name)]:
        raise MasktrailError(f'{missing[0]} is missing: pip install ".[export]" in the checkout')
    for part in ("davis/train", "coco", "clips", "mot-train", "detections"):
        if not (data / part).is_dir():
            raise InputError(f"{data} has no {part}/; docs/models.md says what it must hold")
