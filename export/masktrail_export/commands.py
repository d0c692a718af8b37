"""`masktrail train` and `masktrail export`. Torch is imported only when one of them runs."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from masktrail.errors import InputError, MasktrailError

Data = Annotated[Path, typer.Argument(help="The folder of data sets that docs/models.md lays out.")]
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
    data: Data,
    out: Annotated[Path, typer.Argument(help="The folder to write, for `--set models=OUT`.")],
    work: Work = _WORK,
    detr: Annotated[
        bool, typer.Option("--detr", help="Instead, remake the shipped DETR graph in OUT/detr.")
    ] = False,
) -> None:
    """Export trained models to ONNX, compare them with PyTorch and find their INT8 ranges."""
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
