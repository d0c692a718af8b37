"""`masktrail export --detector NAME [OUT]`. Torch is imported only once the call is found sound."""

import shlex
from pathlib import Path

from masktrail.commands.console import say
from masktrail.detectors.description import DESCRIPTION
from masktrail.detectors.origins import (
    SHIPPED_NAMES,
    cached_export,
    needs_export,
    path_of,
    refuse_pickle,
    repository_of,
)
from masktrail.errors import InputError
from masktrail_export.libraries import check_libraries


def export_named_detector(name: str, out: Path | None) -> None:
    """Without `out` it goes to the cache, where `--detector` finds it by the same name."""
    if name in SHIPPED_NAMES:
        say(f"{name} needs no export: its graph is shipped")
        return
    refuse_pickle(name)
    if not needs_export(name):
        raise InputError(
            f"can't export {name!r}: expected hf:ORG/MODEL, a transformers model's folder with "
            "config.json, or Mask R-CNN's FILE.safetensors"
        )
    cached = cached_export(name)
    if out and out.exists() and not _is_free(out):
        raise InputError(f"{out} holds other files; name a new folder, or an earlier export")
    check_libraries("torch", "torchvision", "transformers", "onnxscript")
    from masktrail_export.detectors.exporting import export_detector
    from masktrail_export.detectors.from_torchvision import load_mask_rcnn
    from masktrail_export.detectors.from_transformers import load_transformers

    place = repository_of(name) or path_of(name)
    if isinstance(place, Path) and place.is_file():
        source = load_mask_rcnn(place)
    else:
        source = load_transformers(place, place.resolve().name if isinstance(place, Path) else name)
    say("Exporting; this takes a minute or two")
    export_detector(source, out or cached)
    say(f"Track with: --detector {shlex.quote(str(out or name))}")


def _is_free(folder: Path) -> bool:
    return folder.is_dir() and ((folder / DESCRIPTION).is_file() or not any(folder.iterdir()))
