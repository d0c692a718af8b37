"""`masktrail export --sam NAME [OUT]`. Torch is imported only once the call is found sound."""

import shlex
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from masktrail.commands.console import say
from masktrail.errors import InputError, did_you_mean
from masktrail.masks.sam.origins import GRAPHS, MODELS, named_folder
from masktrail.models.folder import MANIFEST, graph_file, ranges_file
from masktrail.sources.select import open_source
from masktrail_export.libraries import check_libraries


def export_named_sam(name: str, out: Path | None, videos: Sequence[Path]) -> None:
    """Without `out` it goes to the cache, where `propagator.model` finds it by the same name."""
    if name not in MODELS:
        hint = did_you_mean(name, MODELS)
        raise InputError(f"--sam takes one of {', '.join(MODELS)}, got {name!r}{hint}")
    if name == MODELS[0] and not out:
        say(f"SAM 2.1 {name} needs no export: its graphs are shipped. Name a folder for new ones")
        return
    folder = out or named_folder(name)
    if folder.exists() and not _is_free(folder):
        raise InputError(f"{folder} holds other files; name a new folder, or an earlier export")
    sources = [open_source(video) for video in videos] or [open_source("demo")]
    check_libraries("torch", "timm", "transformers", "onnxscript")
    from masktrail_export.sam.export import export_sam

    say("Exporting; this takes a few minutes")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"can't make the folder {folder}: {error.strerror}") from None
    # An export that fails its check, or is stopped, leaves nothing that looks usable.
    with tempfile.TemporaryDirectory() as scratch:
        export_sam(name, Path(scratch), sources)
        for file in Path(scratch).iterdir():
            shutil.copy(file, folder)
    say(f"Track with: --config accurate --set propagator.model={shlex.quote(str(out or name))}")


def _is_free(folder: Path) -> bool:
    own = {file(folder, graph) for graph in GRAPHS for file in (graph_file, ranges_file)}
    return folder.is_dir() and set(folder.iterdir()) <= own | {folder / MANIFEST}
