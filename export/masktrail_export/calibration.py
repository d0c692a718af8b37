"""Find the INT8 ranges of an exported graph from real inputs."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import ArrayLike

from masktrail.arrays import Array
from masktrail.backends.onnx_runtime import OnnxRunner
from masktrail.errors import InputError
from masktrail.models.folder import graph_file, ranges_file
from masktrail.models.join import join
from masktrail.models.quantise import Ranges, quantise


def calibrate(
    folder: Path,
    graph: str,
    batches: Iterable[Mapping[str, ArrayLike]],
    keep_float: Sequence[str] = (),
) -> None:
    """Write <graph>.ranges.json. Batches may differ in size and shape.

    Every convolution and linear layer is quantised, unless its weight's name starts with one of
    `keep_float`. A product of two activations, as in attention, always stays in float, and so
    does a linear layer on 2-d input.
    """
    model = join(folder, graph)
    layers = _choose_layers(model.graph, onnx.load(graph_file(folder, graph)).graph, keep_float)
    histograms: defaultdict[str, Histogram] = defaultdict(Histogram)
    tensors = _tensors_with_ranges(model, layers)
    runner = _runner_showing(model, tensors)
    for batch in batches:
        inputs = {name: np.asarray(value) for name, value in batch.items()}
        values = inputs | runner.run(inputs)
        for name in tensors:
            histograms[name].add(values[name])
    if tensors and not histograms:
        raise InputError(f"no inputs to calibrate graph {graph} on")
    ranges = Ranges(layers=layers, tensors={name: histograms[name].range() for name in tensors})
    ranges_file(folder, graph).write_text(json.dumps(ranges.model_dump()) + "\n")


class Histogram:
    """Counts of float32 values by their top 16 bits, so the span need not be known in advance."""

    def __init__(self) -> None:
        self._counts = np.zeros(1 << 16, np.int64)

    def add(self, values: Array) -> None:
        self._counts += np.bincount(values.ravel().view(np.uint32) >> 16, minlength=1 << 16)

    def range(self) -> tuple[float, float]:
        """The range that loses least, in squared error, to clipping and to 8-bit rounding."""
        bins = np.flatnonzero(self._counts)
        values = (bins << 16).astype(np.uint32).view(np.float32).astype(np.float64)
        counts = self._counts[bins] * (values != 0)  # zero is always exact
        shares = np.geomspace(0.1, 1.01, 48)
        lows, highs = shares * min(values.min(), 0), shares * max(values.max(), 0)
        below = np.minimum(values - lows[:, None], 0) ** 2 @ counts
        above = np.maximum(values - highs[:, None], 0) ** 2 @ counts
        rounding = counts.sum() * ((highs - lows[:, None]) / 255) ** 2 / 12
        errors = below[:, None] + above + rounding
        low, high = np.unravel_index(errors.argmin(), errors.shape)
        return float(f"{lows[low]:.4g}"), float(f"{highs[high]:.4g}")


def _choose_layers(
    joined: onnx.GraphProto, weightless: onnx.GraphProto, keep_float: Sequence[str]
) -> list[str]:
    constants = {tensor.name: len(tensor.dims) for tensor in joined.initializer}
    origins: dict[str, str] = {}  # of a derived weight: the checkpoint's tensor that it starts from
    for node in weightless.node:
        if node.input and node.op_type not in ("Conv", "BatchNormalization"):
            origins[node.output[0]] = origins.get(node.input[0], node.input[0])
    weight_rank = {"Conv": 4, "MatMul": 2}
    return [
        node.output[0]
        for node in joined.node
        if node.op_type in weight_rank
        and constants.get(node.input[1]) == weight_rank[node.op_type]
        and all(name in constants for name in node.input[2:] if name)
        and not origins.get(node.input[1], node.input[1]).startswith(tuple(keep_float))
    ]


def _tensors_with_ranges(model: onnx.ModelProto, layers: list[str]) -> list[str]:
    """Ask the quantiser which ranges it needs, by a run on a copy with made-up ones."""
    trial = onnx.ModelProto()
    trial.CopyFrom(model)
    names = {name for node in model.graph.node for name in (*node.input, *node.output)}
    return sorted(quantise(trial, Ranges(layers=layers, tensors=dict.fromkeys(names, (0, 1)))))


def _runner_showing(model: onnx.ModelProto, tensors: list[str]) -> OnnxRunner:
    shown = {port.name for port in (*model.graph.input, *model.graph.output)}
    model.graph.output.extend(onnx.ValueInfoProto(name=n) for n in tensors if n not in shown)
    return OnnxRunner(model.SerializeToString())
