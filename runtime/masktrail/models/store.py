"""Load a graph of a model folder, through a cache of complete ONNX files."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from masktrail.backends.base import Backend, Form, Runner
from masktrail.errors import InputError
from masktrail.models import cache
from masktrail.models.folder import graph_file, ranges_file, weights_digest

SHIPPED = Path(__file__).with_name("assets")

# Part of the cache key, so that no entry outlives the code that made it.
_CONVERTERS = [
    Path(__file__).with_name(f"{name}.py")
    for name in ("join", "quantise", "qdq", "half", "rewiring")
]

logger = logging.getLogger(__name__)


def load_graph(
    backend: Backend,
    folder: Path,
    graph: str,
    *,
    threads: int = 1,
    sizes: Mapping[str, int] = {},
    reads_banks: bool = False,
) -> Runner:
    """Load a graph with its weights, in the back end's form if it has INT8 ranges.

    `sizes` fixes symbolic dimensions by name.
    """
    if not graph_file(folder, graph).is_file():
        raise InputError(f"model folder {folder} has no {graph}.onnx")
    ranges = ranges_file(folder, graph)
    form = backend.form if ranges.is_file() else "plain"
    files = [graph_file(folder, graph), *_CONVERTERS, *([] if form == "plain" else [ranges])]
    key = f"{weights_digest(folder)} {sorted(sizes.items())} {form}"
    cached = cache.entry_path(graph, ".onnx", key, *files)
    cache.mark_used(cached)
    with suppress(InputError):  # the entry is missing or damaged
        return backend.load(cached, threads, reads_banks=reads_banks)
    cache.store(cached, _convert(folder, graph, sizes, form))
    return backend.load(cached, threads, reads_banks=reads_banks)


def _convert(folder: Path, graph: str, sizes: Mapping[str, int], form: Form) -> bytes:
    # A warm start does without onnx, which costs time and memory to import.
    from masktrail.models.half import halve
    from masktrail.models.join import join
    from masktrail.models.qdq import add_qdq
    from masktrail.models.quantise import Ranges, quantise

    logger.debug("Preparing %s of %s for sizes %s", graph, folder, sizes)
    model = join(folder, graph, sizes)
    if form == "integer":
        quantise(model, Ranges.read(ranges_file(folder, graph)))
    if form in ("qdq", "emulated-qdq"):
        add_qdq(model, Ranges.read(ranges_file(folder, graph)))
    if form in ("emulated-half", "emulated-qdq"):
        halve(model, emulate=True)
    return bytes(model.SerializeToString())
