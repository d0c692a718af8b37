"""Load a graph of a model folder, through a cache of complete ONNX files."""

import hashlib
import logging
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from masktrail.atomic import write_atomically
from masktrail.backends.base import Backend, Runner
from masktrail.errors import InputError, MasktrailError
from masktrail.models.folder import graph_file, ranges_file, weights_digest

SHIPPED = Path(__file__).with_name("assets")

# Part of the cache key, so that no entry outlives the code that made it.
_CONVERTERS = [Path(__file__).with_name(name) for name in ("join.py", "quantise.py", "rewiring.py")]

logger = logging.getLogger(__name__)


def load_graph(
    backend: Backend, folder: Path, graph: str, *, threads: int = 1, sizes: Mapping[str, int] = {}
) -> Runner:
    """Load a graph with its weights, in the back end's precision if it has INT8 ranges.

    `sizes` fixes symbolic dimensions by name.
    """
    if not graph_file(folder, graph).is_file():
        raise InputError(f"model folder {folder} has no {graph}.onnx")
    quantised = backend.precision == "int8" and ranges_file(folder, graph).is_file()
    cached = cache_folder() / f"{graph}-{_key(folder, graph, sizes, quantised)}.onnx"
    with suppress(InputError):  # the entry is missing or damaged
        return backend.load(cached, threads)
    _store(cached, _convert(folder, graph, sizes, quantised))
    return backend.load(cached, threads)


def cache_folder() -> Path:
    if chosen := os.environ.get("MASKTRAIL_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "masktrail"


def _key(folder: Path, graph: str, sizes: Mapping[str, int], quantised: bool) -> str:
    digest = hashlib.sha256(f"{weights_digest(folder)} {sorted(sizes.items())}".encode())
    for path in (graph_file(folder, graph), *_CONVERTERS):
        digest.update(path.read_bytes())
    if quantised:
        digest.update(ranges_file(folder, graph).read_bytes())
    return digest.hexdigest()[:24]


def _convert(folder: Path, graph: str, sizes: Mapping[str, int], quantised: bool) -> bytes:
    # A warm start does without onnx, which costs time and memory to import.
    from masktrail.models.join import join
    from masktrail.models.quantise import Ranges, quantise

    logger.debug("Preparing %s of %s for sizes %s", graph, folder, sizes)
    model = join(folder, graph, sizes)
    if quantised:
        quantise(model, Ranges.read(ranges_file(folder, graph)))
    return bytes(model.SerializeToString())


def _store(path: Path, content: bytes) -> None:
    try:
        write_atomically(path, content)
    except OSError as error:
        raise MasktrailError(
            f"can't write to the model cache {path.parent}: {error.strerror}. "
            "Set MASKTRAIL_CACHE to a writable folder"
        ) from None
