"""Put a checkpoint's weights into a graph that was shipped without them."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]
from onnx import GraphProto, ModelProto, NodeProto
from safetensors import SafetensorError
from safetensors.numpy import load_file

from masktrail.arrays import Array
from masktrail.errors import InputError
from masktrail.models.folder import graph_file, weights_file
from masktrail.models.rewiring import Readers, attributes_of, constants_of, refill

WEIGHT_MARK = "weight"  # the doc string of a graph input that stands for a checkpoint's tensor


def join(folder: Path, graph: str, sizes: Mapping[str, int] = {}) -> ModelProto:
    """The complete fp32 model, with batch norms folded and the named dimensions fixed."""
    model = _read(graph_file(folder, graph))
    constants = constants_of(model.graph) | _take_weights(model.graph, weights_file(folder))
    _fix_sizes(model.graph, sizes)
    refill(model.graph, _fold(model.graph, constants), constants)
    return model


def _read(path: Path) -> ModelProto:
    with suppress(DecodeError):
        if (model := onnx.load(path)).graph.node:
            return model
    raise InputError(f"{path} is not an ONNX file")


def _take_weights(graph: GraphProto, path: Path) -> dict[str, Array]:
    """Remove the inputs that stand for weights, and return their values."""
    try:
        checkpoint = load_file(path)
    except (SafetensorError, TypeError) as error:
        raise InputError(f"can't read the weights in {path}: {error}") from None
    weights = {}
    for port in [port for port in graph.input if port.doc_string == WEIGHT_MARK]:
        tensor = port.type.tensor_type
        shape = tuple(dimension.dim_value for dimension in tensor.shape.dim)
        if port.name not in checkpoint or checkpoint[port.name].shape != shape:
            raise InputError(f"{path} does not fit the graph: it has no {port.name} of {shape}")
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        weights[port.name] = checkpoint[port.name].astype(dtype, copy=False)
        graph.input.remove(port)
    return weights


def _fix_sizes(graph: GraphProto, sizes: Mapping[str, int]) -> None:
    for port in (*graph.input, *graph.output):
        for dimension in port.type.tensor_type.shape.dim:
            if dimension.dim_param in sizes:
                dimension.dim_value = sizes[dimension.dim_param]


def _slice(
    data: Array, starts: Array, ends: Array, axes: Array | None = None, steps: Array | None = None
) -> Array:
    parts = [slice(None)] * data.ndim
    for index, axis in enumerate(range(len(starts)) if axes is None else axes):
        parts[axis] = slice(starts[index], ends[index], 1 if steps is None else steps[index])
    return data[tuple(parts)]


def _reshape(data: Array, shape: Array, allowzero: int = 0) -> Array:
    return data.reshape([n if n or allowzero else data.shape[i] for i, n in enumerate(shape)])


# By these a graph derives a layer's weights from the checkpoint's.
_ON_CONSTANTS: dict[str, Callable[..., Array]] = {
    "Transpose": lambda data, perm=None: data.transpose(perm),
    "Slice": _slice,
    "Reshape": _reshape,
    "Add": np.add,
    "Mul": np.multiply,
    "MatMul": np.matmul,
}


def _fold(graph: GraphProto, constants: dict[str, Array]) -> list[NodeProto]:
    """Leave each convolution and linear layer with its final weights, ready to be quantised."""
    readers = Readers(graph)
    folded: set[str] = set()
    nodes = []
    for node in graph.node:
        if node.op_type in _ON_CONSTANTS and all(name in constants for name in node.input):
            operands = (constants[name] for name in node.input)
            result = _ON_CONSTANTS[node.op_type](*operands, **attributes_of(node))
            constants[node.output[0]] = np.asarray(result)
        elif node.op_type != "BatchNormalization" or node.output[0] not in folded:
            norm = readers.sole(node.output[0], "BatchNormalization")
            parameters = filter(None, node.input[1:])
            if norm and node.op_type == "Conv" and all(name in constants for name in parameters):
                _fold_batch_norm(node, norm, constants)
                folded.add(norm.output[0])
            nodes.append(node)
    return nodes


def _fold_batch_norm(conv: NodeProto, norm: NodeProto, constants: dict[str, Array]) -> None:
    weight, *bias = (constants[name] for name in conv.input[1:] if name)
    gain, shift, mean, variance = (constants[name] for name in norm.input[1:])
    scale = gain / np.sqrt(variance + attributes_of(norm).get("epsilon", 1e-5))
    # A layer may be applied twice, so the folded tensors are named after this use of it too.
    names = [f"{conv.input[1]}/{norm.output[0]}/{part}" for part in ("weight", "bias")]
    constants[names[0]] = weight * scale[:, None, None, None]
    constants[names[1]] = shift + (sum(bias) - mean) * scale
    conv.input[1:] = names
    conv.output[0] = norm.output[0]
