"""Where each output goes, checked before any work and without touching a file."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal

from masktrail.errors import InputError
from masktrail.outputs.id_images import is_frame_file
from masktrail.outputs.recordable import Recordable, has_images
from masktrail.outputs.video import FORMATS
from masktrail.outputs.writer import STANDARD_OUTPUT

Kind = Literal["mot", "mots", "masks", "jsonl", "video"]
Targets = Mapping[Kind, Path]

PLACEHOLDER = "{source}"
NEED_IMAGES: tuple[Kind, ...] = ("mots", "masks", "video")


def path_for(name: str, pattern: Path) -> Path:
    return Path(str(pattern).replace(PLACEHOLDER, name))


def plan_targets(
    patterns: Targets, sources: Sequence[Recordable], other_inputs: Iterable[Path] = ()
) -> list[Targets]:
    """Each source's output paths: the patterns, with its name in place of {source}."""
    plans: list[Targets] = [
        {kind: path_for(source.name, path) for kind, path in patterns.items()} for source in sources
    ]
    inputs = [*other_inputs, *(path for source in sources for path in source.paths)]
    taken: dict[Path, Kind] = {}
    for source, targets in zip(sources, plans, strict=True):
        for kind, path in targets.items():
            _check_kind(kind, path, source)
            check_writable(path, inputs, is_folder=kind == "masks")
            place = path.resolve()
            is_shared_stream = path == STANDARD_OUTPUT and taken.get(place) == kind == "jsonl"
            if place in taken and not is_shared_stream:
                raise InputError(_describe_clash(path, kind, taken[place], patterns[kind]))
            taken[place] = kind
    return plans


def check_writable(path: Path, inputs: Iterable[Path], *, is_folder: bool = False) -> None:
    """Refuse a path that can't be written, or whose writing would spoil an input."""
    if path == STANDARD_OUTPUT:
        return
    try:
        nearest = next(place for place in (path, *path.absolute().parents) if place.exists())
    except OSError as error:
        raise InputError(f"can't write {path}: {error.strerror}") from None
    must_be_folder = is_folder or nearest != path
    if nearest.is_dir() != must_be_folder:
        raise InputError(
            f"can't write {path}: {nearest} is {'no' if must_be_folder else 'a'} folder"
        )
    if not os.access(nearest, os.W_OK):
        raise InputError(f"can't write {path}: no permission to write to {nearest}")
    if nearest == path:
        for given in inputs:
            at_risk = given.parent if is_folder and is_frame_file(given) else given
            if at_risk.exists() and at_risk.samefile(path):
                raise InputError(f"writing to {path} would spoil the input {given}")


def _check_kind(kind: Kind, path: Path, source: Recordable) -> None:
    if kind in NEED_IMAGES and not has_images(source):
        raise InputError(f"--save-{kind} needs frames, and {source.name} has only detections")
    if kind == "video" and path.suffix.lower() not in FORMATS:
        raise InputError(f"--save-video {path}: the name must end in {', '.join(FORMATS)}")
    if kind == "masks" and path == STANDARD_OUTPUT:
        raise InputError("--save-masks needs a folder")


def _describe_clash(path: Path, kind: Kind, other: Kind, pattern: Path) -> str:
    if kind != other:
        return f"--save-{other} and --save-{kind} both write to {path}"
    if PLACEHOLDER in str(pattern):
        return f"two sources have the same name, so both would write to {path}"
    return f"several sources would write to {path}: put {PLACEHOLDER} in --save-{kind}"
