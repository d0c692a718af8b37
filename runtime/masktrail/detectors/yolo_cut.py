"""Cut a YOLO file into a trunk that scores every cell, and a graph that boxes chosen cells.

The trunk takes `image`, (1, height, width, 4) BGRA uint8. For each level it gives `logits<level>`
and `features<level>`, both (1, channels, rows, columns). `yolo_sparse` tells how they are used.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, version_converter

from masktrail.arrays import Array
from masktrail.models.rewiring import Readers, attributes_of, constants_of, refill

_BOX_KERNELS = [(3, 3), (3, 3), (1, 1)]
_OPSET = 13  # the first with a scale for each channel


class UncuttableError(Exception):
    """The file is not built as we expect, so it runs as it is."""


@dataclass(frozen=True)
class Cut:
    trunk: ModelProto
    boxes: ModelProto


def cut(path: Path) -> Cut:
    """This goes by the graph's structure alone, so the caller must try the result."""
    model = onnx.load(path, load_external_data=False)
    if any(tensor.external_data for tensor in model.graph.initializer):
        raise UncuttableError("its weights are in another file")
    if any(not opset.domain and opset.version < _OPSET for opset in model.opset_import):
        try:
            model = version_converter.convert_version(model, _OPSET)
        except (RuntimeError, version_converter.ConvertError):
            raise UncuttableError("its operator set is too old") from None
    graph = model.graph
    constants = constants_of(graph)
    makers = {name: node for node in graph.node for name in node.output}
    # A level has a branch for boxes and one for classes, and the former's weights say "cv2".
    ends = _last_layers(graph, constants)
    box_ends = [node for node in ends if "cv2" in node.input[1]]
    class_ends = [node for node in ends if "cv3" in node.input[1]]
    if not 0 < len(box_ends) == len(class_ends) == len(ends) / 2:
        raise UncuttableError("its head is not one branch for boxes and one for classes")
    branches = [_box_branch(end, makers, constants) for end in box_ends]
    boxes = _box_graph(branches, constants)

    shown = {f"logits{level}": end.output[0] for level, end in enumerate(class_ends)}
    shown |= {f"features{level}": branch[0].input[0] for level, branch in enumerate(branches)}
    nodes = [*_take_bytes(graph, constants), *_with_free_attention(graph, constants)]
    nodes += [helper.make_node("Identity", [planes], [name]) for name, planes in shown.items()]
    del graph.output[:], graph.value_info[:]
    graph.output.extend(_port(name, TensorProto.FLOAT, [1, None, None, None]) for name in shown)
    refill(graph, nodes, constants)
    return Cut(model, boxes)


def _last_layers(graph: GraphProto, constants: dict[str, Array]) -> list[NodeProto]:
    """The convolutions with a bias after which there is only decoding."""
    decoded, found = {port.name for port in graph.output}, []
    for node in reversed(graph.node):
        if decoded.intersection(node.output) and node.op_type != "Shape":
            if _is_layer(node, constants):
                found.append(node)
            else:
                decoded.update(node.input)
    return found[::-1]


def _is_layer(node: NodeProto, constants: dict[str, Array]) -> bool:
    return node.op_type == "Conv" and [name in constants for name in node.input[1:]] == [True] * 2


def _box_branch(
    end: NodeProto, makers: dict[str, NodeProto], constants: dict[str, Array]
) -> list[NodeProto]:
    """Its three convolutions. A SiLU, which is a Sigmoid and a Mul, follows the first two."""
    branch = [end]
    for _ in range(2):
        silu = makers.get(branch[0].input[0])
        layer = makers.get(silu.input[0]) if silu and silu.op_type == "Mul" else None
        if not layer or not _is_layer(layer, constants):
            raise UncuttableError("its box branch is not three convolutions with SiLU")
        branch.insert(0, layer)
    kernels = [constants[layer.input[1]].shape[2:] for layer in branch]
    if kernels != _BOX_KERNELS or any(attributes_of(one).get("group", 1) > 1 for one in branch):
        raise UncuttableError("its box branch has other kernels")
    return branch


def _take_bytes(graph: GraphProto, constants: dict[str, Array]) -> list[NodeProto]:
    """Colour order and scale go into the first weights. Integer kernels want four channels."""
    planes = graph.input[0].name
    first = Readers(graph).sole(planes, "Conv")
    if not first or not _is_layer(first, constants):
        raise UncuttableError("it does not start with a convolution")
    weight = constants[first.input[1]]
    constants[first.input[1]] = np.pad(weight[:, ::-1], [(0, 0), (0, 1), (0, 0), (0, 0)])
    constants["image/scale"] = np.array(1 / 255, np.float32)
    constants["image/zero"] = np.array(0, np.uint8)
    first.input[0] = "image/floats"
    del graph.input[:]
    graph.input.append(_port("image", TensorProto.UINT8, [1, "height", "width", 4]))
    operand = ["image/planes", "image/scale", "image/zero"]
    return [
        helper.make_node("Transpose", ["image"], operand[:1], perm=[0, 3, 1, 2]),
        helper.make_node("DequantizeLinear", operand, first.input[:1]),
    ]


def _with_free_attention(graph: GraphProto, constants: dict[str, Array]) -> list[NodeProto]:
    """YOLO11 of a fixed shape turns a map into so many tokens and back. Let it take any number."""
    maps = {node.output[0] for node in graph.node if node.op_type == "Conv"}
    constants["rows and columns"] = np.array([2, 3])
    nodes: list[NodeProto] = []
    tokens, sides = 0, ""
    for node in graph.node:
        target = constants.get(node.input[1]) if node.op_type == "Reshape" else None
        name = f"{node.output[0]}/target"
        if target is not None and len(target) == 4 and node.input[0] in maps:
            tokens, sides = target[3], f"{name}/sides"
            constants[name], node.input[1] = np.append(target[:3], -1), name
            nodes.append(helper.make_node("Shape", node.input[:1], [f"{name}/map"]))
            nodes.append(helper.make_node("Gather", [f"{name}/map", "rows and columns"], [sides]))
        elif target is not None and len(target) == 4 and target[2] * target[3] == tokens > 0:
            constants[f"{name}/start"], node.input[1] = target[:2], name
            nodes.append(helper.make_node("Concat", [f"{name}/start", sides], [name], axis=0))
        nodes.append(node)
    return nodes


def _box_graph(branches: list[list[NodeProto]], constants: dict[str, Array]) -> ModelProto:
    """Each convolution becomes a product with the rows of a cell's nine neighbours."""
    graph = helper.make_graph([], "boxes", [], [])
    nodes: list[NodeProto] = []
    weights = {"zero row": np.array([0, 0, 1, 0])}

    def add(op_type: str, *inputs: str, output: str = "", **options: Any) -> str:
        result = output or f"step{len(nodes)}"
        nodes.append(helper.make_node(op_type, inputs, [result], **options))
        return result

    def product(layer: NodeProto, rows: str, output: str = "") -> str:
        kernel, bias = layer.input[1:]
        matrix = constants[kernel].transpose(2, 3, 1, 0)
        weights.update({kernel: matrix.reshape(-1, matrix.shape[-1]), bias: constants[bias]})
        return add("Gemm", add("Flatten", rows), kernel, bias, output=output)

    def silu(rows: str) -> str:
        return add("Mul", rows, add("Sigmoid", rows))

    for level, (first, second, last) in enumerate(branches):
        patches, around, sides = (f"{name}{level}" for name in ("patches", "around", "sides"))
        graph.input.append(_port(patches, TensorProto.FLOAT, [None, None, 9]))
        graph.input.append(_port(around, TensorProto.INT64, [None, 9]))
        graph.output.append(_port(sides, TensorProto.FLOAT, [None, None]))
        near = add(
            "Pad", silu(product(first, add("Transpose", patches, perm=[1, 2, 0]))), "zero row"
        )
        product(last, silu(product(second, add("Gather", near, around))), sides)
    refill(graph, nodes, weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=8)


def _port(name: str, kind: int, shape: list[int | str | None]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, kind, shape)
