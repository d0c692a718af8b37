"""Rewrite an fp32 graph for TensorRT's INT8: symmetric quantise and dequantise pairs.

Only convolutions are quantised, with a weight scale for each output channel and float biases.
"""

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, helper

from masktrail.arrays import Array
from masktrail.errors import InputError
from masktrail.models.quantise import Ranges, channel_scales
from masktrail.models.rewiring import constants_of, refill

_LIMIT = 127
_FEWEST_CHANNELS = 16  # integer kernels pad the channels, so they gain nothing on pixels


def add_qdq(model: ModelProto, ranges: Ranges) -> None:
    """Rewrite the model in place."""
    rewriter = _Rewriter(model.graph, ranges)
    for node in model.graph.node:
        rewriter.rewrite(node)
    refill(model.graph, rewriter.nodes, rewriter.constants)


class _Rewriter:
    def __init__(self, graph: GraphProto, ranges: Ranges) -> None:
        self.nodes: list[NodeProto] = []
        self.constants = constants_of(graph)
        self._layers = set(ranges.layers)
        self._ranges = dict(ranges.tensors)
        self._paired: dict[str, str] = {}

    def rewrite(self, node: NodeProto) -> None:
        source, result = node.input[0], node.output[0]
        if node.op_type in ("MaxPool", "Resize") and source in self._ranges:
            self._ranges.setdefault(result, self._ranges[source])
        elif node.op_type == "Conv" and result in self._layers:
            if self.constants[node.input[1]].shape[1] >= _FEWEST_CHANNELS:
                node.input[:2] = self._activation(source), self._weight(node.input[1])
        elif node.op_type == "Add":
            # With its shortcut in integers too, a residual block fuses into its last convolution.
            node.input[:] = [self._paired.get(name, name) for name in node.input]
        self.nodes.append(node)

    def _activation(self, name: str) -> str:
        if name not in self._ranges:
            raise InputError(f"the INT8 ranges do not fit the graph: {name} has none")
        peak = max(map(abs, self._ranges[name]))
        return self._pair(name, np.array(peak / _LIMIT or 1.0))

    def _weight(self, name: str) -> str:
        return self._pair(name, channel_scales(self.constants[name], 0, _LIMIT).ravel(), axis=0)

    def _pair(self, name: str, scale: Array, **axis: int) -> str:
        if name not in self._paired:
            grid = [f"{name}/scale", f"{name}/zero"]
            self.constants[grid[0]] = scale.astype(np.float32)
            self.constants[grid[1]] = np.zeros(scale.shape, np.int8)
            integers, self._paired[name] = f"{name}/integers", f"{name}/dequantised"
            for op_type, source, result in (
                ("QuantizeLinear", name, integers),
                ("DequantizeLinear", integers, self._paired[name]),
            ):
                node = helper.make_node(op_type, [source, *grid], [result])
                node.attribute.extend(helper.make_attribute(*item) for item in axis.items())
                self.nodes.append(node)
        return self._paired[name]
