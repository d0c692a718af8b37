"""SAM 2.1's sizes, and where their model folders are."""

from pathlib import Path

from masktrail.detectors.origins import path_of
from masktrail.errors import InputError, did_you_mean
from masktrail.models.cache import cache_folder
from masktrail.models.folder import graph_file
from masktrail.models.store import SHIPPED

MODELS = ("tiny", "small", "base-plus", "large")
GRAPHS = ("encode", "propagate", "segment", "memorise")


def named_folder(name: str) -> Path:
    return SHIPPED / "sam" if name == MODELS[0] else cache_folder() / "sam" / name


def sam_folder(model: str) -> Path:
    """From the name of a size, or the path of a folder."""
    folder = named_folder(model) if model in MODELS else path_of(model)
    if all(graph_file(folder, graph).is_file() for graph in GRAPHS):
        return folder
    if model in MODELS:
        raise InputError(f"SAM 2.1 {model} needs one export: masktrail export --sam {model}")
    raise InputError(
        f"propagator.model must be {', '.join(MODELS)} or a folder of `masktrail export --sam`, "
        f"got {model!r}{did_you_mean(model, MODELS)}"
    )
