"""Load a graph of a model folder, through a cache of complete ONNX files."""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from masktrail.backends.base import Backend, Form, Runner
from masktrail.errors import InputError
from masktrail.models import cache
from masktrail.models.folder import graph_file, ranges_file, weights_digest

SHIPPED = Path(__file__).with_name("assets")

# Part of the cache key, so that no entry outlives the code that made it.
CONVERTERS = [
    Path(__file__).with_name(f"{name}.py")
    for name in ("join", "forms", "quantise", "qdq", "half", "rewiring")
] + [Path(__file__).parents[1] / "backends" / "onnx_runtime.py"]

logger = logging.getLogger(__name__)


def load_graph(
    backend: Backend,
    folder: Path,
    graph: str,
    *,
    threads: int = 1,
    sizes: Mapping[str, int] = {},
    reads_banks: bool = False,
    int8: bool = True,
) -> Runner:
    """Load a graph with its weights, in the back end's form if it has INT8 ranges.

    `sizes` fixes symbolic dimensions by name. Without `int8`, the ranges are left unread.
    """
    if not graph_file(folder, graph).is_file():
        raise InputError(f"model folder {folder} has no {graph}.onnx")
    ranges = ranges_file(folder, graph)
    form = backend.form if int8 and ranges.is_file() else "plain"
    files = [graph_file(folder, graph), *CONVERTERS, *([] if form == "plain" else [ranges])]
    key = f"{weights_digest(folder)} {sorted(sizes.items())} {form}"
    cached = cache.entry_path(graph, ".onnx", key, *files)
    make = partial(_convert, folder, graph, sizes, form)
    return load_cached(backend, cached, make, threads, reads_banks)


def load_cached(
    backend: Backend,
    entry: Path,
    make: Callable[[], bytes],
    threads: int = 1,
    reads_banks: bool = False,
) -> Runner:
    """Load an ONNX file of the cache, which is made first if it is missing or damaged."""
    cache.mark_used(entry)
    with suppress(InputError):
        return backend.load(entry, threads, reads_banks=reads_banks)
    cache.store(entry, make())
    return backend.load(entry, threads, reads_banks=reads_banks)


def _convert(folder: Path, graph: str, sizes: Mapping[str, int], form: Form) -> bytes:
    # A warm start does without onnx, which costs time and memory to import.
    from masktrail.models.forms import in_form
    from masktrail.models.join import join
    from masktrail.models.quantise import Ranges

    logger.debug("Preparing %s of %s for sizes %s", graph, folder, sizes)
    model = join(folder, graph, sizes)
    return in_form(model, form, lambda: Ranges.read(ranges_file(folder, graph)))
