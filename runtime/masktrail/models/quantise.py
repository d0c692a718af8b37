"""Rewrite an fp32 graph for ONNX Runtime's integer CPU kernels.

Activations are uint8 with one range each. Weights are int8 with a scale for each output channel.
"""

from pathlib import Path

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, helper
from pydantic import BaseModel, ValidationError

from masktrail.arrays import Array
from masktrail.errors import InputError
from masktrail.models.rewiring import Readers, constants_of, refill

# Without VNNI, x86 adds pairs of uint8 x int8 products in 16 bits: 2 * 255 * 64 just fits.
WEIGHT_LIMIT = 64
_CONTRIB = "com.microsoft"


class Ranges(BaseModel):
    """The contents of <graph>.ranges.json, named as in the joined graph."""

    layers: list[str]  # the outputs of the Conv and MatMul nodes that run in integers
    tensors: dict[str, tuple[float, float]]

    @classmethod
    def read(cls, path: Path) -> "Ranges":
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValidationError:
            raise InputError(f"{path} holds no INT8 ranges; export the model again") from None


def quantise(model: ModelProto, ranges: Ranges) -> set[str]:
    """Rewrite the model in place; return the tensors whose ranges were used."""
    rewriter = _Rewriter(model.graph, ranges)
    for node in model.graph.node:
        rewriter.rewrite(node)
    refill(model.graph, rewriter.nodes, rewriter.constants)
    model.opset_import.append(helper.make_opsetid(_CONTRIB, 1))
    return rewriter.ranges_used


def byte_grid(low: float, high: float) -> tuple[Array, Array]:
    """The scale and the zero point at which uint8 spans this range, and holds 0 exactly."""
    low, high = min(low, 0), max(high, 0)
    scale = (high - low) / 255 or 1.0
    return np.array(scale, np.float32), np.array(round(-low / scale), np.uint8)


def channel_scales(weight: Array, channel_axis: int, limit: int) -> Array:
    """The steps at which each channel's weights reach ±limit."""
    others = tuple(axis for axis in range(weight.ndim) if axis != channel_axis)
    peaks = np.abs(weight).max(axis=others, keepdims=True)
    # A dead channel still has a bias, which must fit 32 bits at this scale.
    scales: Array = np.maximum(peaks, peaks.max() * 1e-3 or 1.0) / np.float32(limit)
    return scales


class _Rewriter:
    """Each integer result is also offered in float under its old name; unused offers are pruned."""

    def __init__(self, graph: GraphProto, ranges: Ranges) -> None:
        self.nodes: list[NodeProto] = []
        self.constants = constants_of(graph)
        self.ranges_used: set[str] = set()
        self._readers = Readers(graph)
        self._layers = set(ranges.layers)
        self._ranges = ranges.tensors
        self._operands: dict[str, list[str]] = {}  # tensor: its integers, scale and zero point
        self._made_in_integers: set[str] = set()
        self._fused: set[str] = set()

    def rewrite(self, node: NodeProto) -> None:
        if node.output[0] in self._fused:
            return
        in_integers = [name in self._made_in_integers for name in node.input]
        match node.op_type:
            case "Conv" if node.output[0] in self._layers:
                self._convolution(node)
            case "MatMul" if node.output[0] in self._layers:
                self._linear(node)
            case "Add" if all(in_integers):
                self._sum(node)
            case "Concat" if all(in_integers) or self._feeds_only_layers(node):
                self._concatenation(node)
            case "MaxPool" | "Resize" if in_integers[0]:
                self._resampling(node)
            case "Split" if in_integers[0]:
                self._split(node)
            case "Sigmoid" if in_integers[0] and (product := self._readers.silu(node.input[0])):
                self._silu(node, product)
            case "DequantizeLinear":
                self._operands[node.output[0]] = list(node.input)
                self.nodes.append(node)
            case _:
                self.nodes.append(node)

    def _convolution(self, node: NodeProto) -> None:
        source, weight, *bias = filter(None, node.input)
        operand, result = self._operand(source), self._fuse_relu(node)
        weights, grid = self._weights(weight, channel_axis=0), self._grid(result)
        inputs = [*operand, *weights, *grid]
        if bias:
            step = self.constants[operand[1]].astype(np.float64) * self.constants[weights[1]]
            steps = np.round(self.constants[bias[0]] / step).clip(-(2**30), 2**30)
            inputs.append(self._constant(f"{result}/bias", steps.astype(np.int32)))
        self._emit("QLinearConv", inputs, result, grid, like=node)

    def _linear(self, node: NodeProto) -> None:
        source, scale, zero = self._operand(node.input[0])
        weight, weight_scale, weight_zero = self._weights(node.input[1], channel_axis=1)
        inputs, result = [source, weight, scale, weight_scale, zero, weight_zero], node.output[0]
        add = self._readers.sole(result, "Add")
        bias = self.constants.get(add.input[1]) if add else None
        if add and bias is not None and bias.shape == self.constants[weight_scale].shape:
            inputs.append(add.input[1])
            result = add.output[0]
            self._fused.add(result)
        product = helper.make_node("MatMulIntegerToFloat", inputs, [result], domain=_CONTRIB)
        self.nodes.append(product)

    def _sum(self, node: NodeProto) -> None:
        result = self._fuse_relu(node)
        grid = self._grid(result)
        inputs = [*self._operand(node.input[0]), *self._operand(node.input[1]), *grid]
        self._emit("QLinearAdd", inputs, result, grid, like=node, domain=_CONTRIB)

    def _concatenation(self, node: NodeProto) -> None:
        grid = self._grid(node.output[0])
        inputs = [*grid, *(part for name in node.input for part in self._operand(name))]
        self._emit("QLinearConcat", inputs, node.output[0], grid, like=node, domain=_CONTRIB)

    def _resampling(self, node: NodeProto) -> None:
        source, *grid = self._operand(node.input[0])
        self._emit(node.op_type, [source, *node.input[1:]], node.output[0], grid, like=node)

    def _split(self, node: NodeProto) -> None:
        source, *grid = self._operand(node.input[0])
        split = helper.make_node("Split", [source, *node.input[1:]], [], node.name)
        split.attribute.extend(node.attribute)
        self.nodes.append(split)
        split.output.extend(self._offer(part, grid) for part in node.output)

    def _silu(self, sigmoid: NodeProto, product: NodeProto) -> None:
        source, gate, result = self._operand(sigmoid.input[0]), sigmoid.output[0], product.output[0]
        gate_grid, grid = self._grid_over(gate, 0, 1), self._grid(result)
        self._emit("QLinearSigmoid", [*source, *gate_grid], gate, gate_grid, sigmoid, _CONTRIB)
        inputs = [*source, *self._operand(gate), *grid]
        self._emit("QLinearMul", inputs, result, grid, product, _CONTRIB)
        self._fused.add(result)

    def _feeds_only_layers(self, node: NodeProto) -> bool:
        readers = self._readers.of(node.output[0])
        return all(
            reader.op_type == "Conv" and reader.output[0] in self._layers for reader in readers
        )

    def _fuse_relu(self, node: NodeProto) -> str:
        """The tensor that the node should yield: a range that starts at 0 is a ReLU for free."""
        relu = self._readers.sole(node.output[0], "Relu")
        if relu:
            self._fused.add(relu.output[0])
        return str((relu or node).output[0])

    def _emit(
        self,
        op_type: str,
        inputs: list[str],
        result: str,
        grid: list[str],
        like: NodeProto,
        domain: str = "",
    ) -> None:
        node = helper.make_node(op_type, inputs, [], like.name, domain=domain)
        node.attribute.extend(like.attribute)
        self.nodes.append(node)
        node.output.append(self._offer(result, grid))

    def _offer(self, result: str, grid: list[str]) -> str:
        """The name under which the node just added must yield the integers of this result."""
        operand = self._operands[result] = [f"{result}/integers", *grid]
        self._made_in_integers.add(result)
        self.nodes.append(helper.make_node("DequantizeLinear", operand, [result]))
        return operand[0]

    def _operand(self, tensor: str) -> list[str]:
        if tensor not in self._operands:
            integers, grid = f"{tensor}/integers", self._grid(tensor)
            self.nodes.append(helper.make_node("QuantizeLinear", [tensor, *grid], [integers]))
            self._operands[tensor] = [integers, *grid]
        return self._operands[tensor]

    def _grid(self, tensor: str) -> list[str]:
        if tensor not in self._ranges:
            raise InputError(f"the INT8 ranges do not fit the graph: {tensor} has none")
        self.ranges_used.add(tensor)
        return self._grid_over(tensor, *self._ranges[tensor])

    def _grid_over(self, tensor: str, low: float, high: float) -> list[str]:
        scale, zero = byte_grid(low, high)
        return [self._constant(f"{tensor}/scale", scale), self._constant(f"{tensor}/zero", zero)]

    def _weights(self, name: str, channel_axis: int) -> list[str]:
        weight = self.constants[name]
        scales = channel_scales(weight, channel_axis, WEIGHT_LIMIT)
        return [
            self._constant(f"{name}/integers", np.round(weight / scales).astype(np.int8)),
            self._constant(f"{name}/scale", scales.ravel().astype(np.float32)),
            self._constant(f"{name}/zero", np.zeros(scales.size, np.int8)),
        ]

    def _constant(self, name: str, value: Array) -> str:
        self.constants[name] = value
        return name
