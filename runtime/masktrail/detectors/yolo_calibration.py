"""The INT8 ranges of a YOLO trunk, from a few shipped photographs."""

from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
import onnx
from onnx import ModelProto, NodeProto

from masktrail.arrays import Array, Image
from masktrail.backends.onnx_runtime import OnnxRunner
from masktrail.detectors.yolo_sparse import trunk_input
from masktrail.models.quantise import WEIGHT_LIMIT, Ranges, channel_scales
from masktrail.models.rewiring import Readers, attributes_of, constants_of, refill, varying_tensors

_LOGITS = (-4.0, 6.0)  # scores of 0.02 to 0.998; the bulk, far below, need not be told apart
_SILU_FLOOR = -6.6  # below it, a sigmoid rounds to 0 in a byte
# A few layers peak far above their bulk, and lose more to coarse steps than to clipping.
_ORDINARY_PEAK, _SHARE_OF_HIGHER = 16.0, 0.6


def pictures(path: Path) -> list[Image]:
    """The square photographs of a strip, and then mosaics of them, for smaller objects."""
    strip = np.asarray(cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR), np.uint8)
    side = strip.shape[1]
    whole = strip.reshape(-1, side, side, 3)
    found: list[Array] = list(whole)
    for across in (2, 3, 4):
        tiles = whole[np.arange(across**2).reshape(across, across) % len(whole)]
        mosaic = np.vstack([np.hstack(list(row)) for row in tiles])
        found.append(cv2.resize(mosaic, (side, side), interpolation=cv2.INTER_AREA))
    return found


def calibrate(trunk: ModelProto, canvases: Iterable[Image]) -> Ranges:
    """It also moves the trunk's biases, to make up for the rounding of its weights."""
    graph = trunk.graph
    constants, readers = constants_of(graph), Readers(graph)
    layers = [node for node in graph.node if node.op_type == "Conv" and node.input[1] in constants]
    spans, means = _observe(trunk, canvases)
    for name, (low, high) in spans.items():
        spans[name] = low, min(high, max(_ORDINARY_PEAK, _SHARE_OF_HIGHER * high))
    for layer in layers:
        result = layer.output[0]
        if readers.silu(result):
            spans[result] = max(spans[result][0], _SILU_FLOOR), spans[result][1]
        elif (shown := readers.sole(result, "Identity")) and shown.output[0].startswith("logits"):
            spans[result] = _LOGITS
        _correct_bias(layer, constants, means[layer.input[0]])
    refill(graph, list(graph.node), constants)
    return Ranges(layers=[layer.output[0] for layer in layers], tensors=spans)


def _observe(
    trunk: ModelProto, canvases: Iterable[Image]
) -> tuple[dict[str, tuple[float, float]], dict[str, Array]]:
    """The lowest and highest value of each feature map, and the mean of each of its channels."""
    showing = ModelProto()
    showing.CopyFrom(trunk)
    graph = showing.graph
    touched = {
        name
        for node in graph.node
        if node.op_type in ("Conv", "Add", "Concat", "Split", "MaxPool", "Resize")
        for name in (*node.input, *node.output)
    }
    names = sorted(touched & varying_tensors(graph))
    del graph.output[:]
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    runner = OnnxRunner(showing.SerializeToString())
    seen: dict[str, list[tuple[float, float, Array]]] = {}
    for canvas in canvases:
        for name, value in runner.run(trunk_input(canvas)).items():
            channels = value.reshape(value.shape[1], -1).mean(axis=1)
            seen.setdefault(name, []).append((float(value.min()), float(value.max()), channels))
    spans, means = {}, {}
    for name, records in seen.items():
        lows, highs, channel_means = zip(*records, strict=True)
        spans[name], means[name] = (min(lows), max(highs)), np.mean(channel_means, axis=0)
    return spans, means


def _correct_bias(layer: NodeProto, constants: dict[str, Array], input_means: Array) -> None:
    if len(layer.input) < 3 or attributes_of(layer).get("group", 1) > 1:
        return
    weight, bias = constants[layer.input[1]], constants[layer.input[2]]
    steps = channel_scales(weight, 0, WEIGHT_LIMIT)
    lost = (weight - np.round(weight / steps) * steps).sum(axis=(2, 3))
    constants[layer.input[2]] = bias + (lost * input_means).sum(axis=1)
