"""Rewrite an fp32 graph for OpenVINO's INT8: the grids of `quantise`, as pairs around float nodes.

Only what layers read is rounded. OpenVINO fuses activations and sums into the layer before.
"""

import numpy as np
from onnx import ModelProto, NodeProto, helper

from masktrail.models.quantise import WEIGHT_LIMIT, Ranges, byte_grid, channel_scales
from masktrail.models.rewiring import Readers, constants_of, refill

_MOVERS = ("Concat", "Split", "MaxPool", "Resize")


def add_unsigned_qdq(model: ModelProto, ranges: Ranges) -> None:
    """Rewrite the model in place."""
    graph, layers = model.graph, set(ranges.layers)
    constants, readers = constants_of(graph), Readers(graph)
    nodes: list[NodeProto] = []
    rounded: dict[str, str] = {}

    def round_if_read(name: str) -> None:
        uses = readers.of(name)
        if name in ranges.tensors and any(
            use.output[0] in layers or use.op_type in _MOVERS for use in uses
        ):
            grid, integers = [f"{name}/scale", f"{name}/zero"], f"{name}/integers"
            constants[grid[0]], constants[grid[1]] = byte_grid(*ranges.tensors[name])
            rounded[name] = f"{name}/rounded"
            nodes.append(helper.make_node("QuantizeLinear", [name, *grid], [integers]))
            nodes.append(helper.make_node("DequantizeLinear", [integers, *grid], [rounded[name]]))

    def round_weight(name: str, axis: int) -> None:
        scales = channel_scales(constants[name], axis, WEIGHT_LIMIT)
        operand, rounded[name] = [f"{name}/integers", f"{name}/scale"], f"{name}/rounded"
        constants[operand[0]] = np.round(constants[name] / scales).astype(np.int8)
        constants[operand[1]] = scales.ravel().astype(np.float32)
        nodes.append(helper.make_node("DequantizeLinear", operand, [rounded[name]], axis=axis))

    for port in graph.input:
        round_if_read(port.name)
    for node in graph.node:
        if node.output[0] in layers and node.input[1] not in rounded:
            round_weight(node.input[1], axis=0 if node.op_type == "Conv" else 1)
        node.input[:] = [rounded.get(name, name) for name in node.input]
        nodes.append(node)
        for name in node.output:
            round_if_read(name)
    refill(graph, nodes, constants)
