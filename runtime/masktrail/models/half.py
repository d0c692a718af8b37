"""Rewrite an fp32 graph for FP16. Its inputs and outputs keep their types.

Convolutions and matrix products run in half precision, and so do the harmless operators that
follow them. Norms, sums, powers and all that comes after the last product stay in fp32.
"""

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper

from masktrail.models.rewiring import constants_of, refill, varying_tensors

_PRODUCTS = {"Conv", "ConvTranspose", "MatMul", "Gemm"}
_COMBINING = {"Add", "Sub", "Mul", "Concat"}  # every input is data
_PASSING = {
    "Relu", "Sigmoid", "Softmax", "MaxPool", "Resize", "DepthToSpace",
    "Reshape", "Transpose", "Split", "Slice", "Gather", "Squeeze", "Unsqueeze",
}  # fmt: skip
_LARGEST = float(np.finfo(np.float16).max)


def halve(model: ModelProto, *, emulate: bool = False) -> None:
    """Rewrite the model in place, unless it has half-precision weights already.

    ONNX Runtime's CPU provider would run the result in fp32 throughout. With `emulate`, each
    half-precision operator is an fp32 one between explicit roundings, which it has to keep.
    """
    graph = model.graph
    if any(tensor.data_type == TensorProto.FLOAT16 for tensor in graph.initializer):
        return
    rewriter = _Rewriter(graph, emulate)
    for node in graph.node:
        rewriter.rewrite(node)
    refill(graph, rewriter.nodes, rewriter.constants)


class _Rewriter:
    """Each half result is also offered in fp32 under its old name; unused offers are pruned."""

    def __init__(self, graph: GraphProto, emulate: bool) -> None:
        self.nodes: list[NodeProto] = []
        self.constants = constants_of(graph)
        self._emulate = emulate
        self._varying = varying_tensors(graph)
        self._before_products = _before_products(graph)
        self._integers = {n.output[0] for n in graph.node if n.op_type == "DequantizeLinear"}
        self._made_in_half: set[str] = set()
        self._halves: dict[str, str] = {}

    def rewrite(self, node: NodeProto) -> None:
        data = node.input[:1] if node.op_type in _PASSING else node.input[:]
        if not self._runs_in_half(node, data):
            self.nodes.append(node)
            return
        results = node.output[:]
        node.input[: len(data)] = [name and self._half(name) for name in data]
        node.output[:] = [f"{name}/half" for name in results]
        self.nodes.append(node)
        for name, half in zip(results, node.output, strict=True):
            if self._emulate:
                half = self._cast(half, f"{name}/rounded", TensorProto.FLOAT16)
            self._cast(half, name, TensorProto.FLOAT)
            self._halves[name] = name if self._emulate else half
            self._made_in_half.add(name)

    def _runs_in_half(self, node: NodeProto, data: list[str]) -> bool:
        varying = self._varying.intersection(data)
        if not varying or (node.op_type == "MaxPool" and len(node.output) > 1):
            return False
        if node.op_type in _PRODUCTS:
            return not varying <= self._integers
        return (
            node.op_type in _COMBINING | _PASSING
            and varying <= self._made_in_half
            and not self._before_products.isdisjoint(node.output)
        )

    def _half(self, name: str) -> str:
        if name not in self._halves:
            half = f"{name}/half"
            if name in self.constants:
                rounded = self.constants[name].clip(-_LARGEST, _LARGEST).astype(np.float16)
                self.constants[half] = np.asarray(rounded, np.float32 if self._emulate else None)
            else:
                self._cast(name, half, TensorProto.FLOAT16)
                if self._emulate:
                    half = self._cast(half, f"{name}/rounded", TensorProto.FLOAT)
            self._halves[name] = half
        return self._halves[name]

    def _cast(self, source: str, result: str, to: int) -> str:
        self.nodes.append(helper.make_node("Cast", [source], [result], to=to))
        return result


def _before_products(graph: GraphProto) -> set[str]:
    tensors: set[str] = set()
    for node in reversed(graph.node):
        if node.op_type in _PRODUCTS or tensors.intersection(node.output):
            tensors.update(node.input)
    return tensors
