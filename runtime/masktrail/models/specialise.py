"""Fit a graph to inputs of one shape, in the plain form that TensorRT 10.3 parses."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx
from onnx import AttributeProto, GraphProto, ModelProto, TensorProto, ValueInfoProto, helper

from masktrail.arrays import Array
from masktrail.backends.base import Shape
from masktrail.backends.onnx_runtime import OnnxRunner
from masktrail.errors import InputError
from masktrail.models.rewiring import constants_of, refill, varying_tensors

_BATCH = "batch"


def specialise(model: ModelProto, shapes: Mapping[str, Shape]) -> None:
    """Fix every size in place, and work out all that follows from sizes alone.

    The first size of the inputs is the largest batch. If that is above 1, it stays free.
    """
    graph = model.graph
    _refuse_subgraphs(graph)
    batched = any(shape[0] > 1 for shape in shapes.values())
    inputs = [port for port in graph.input if port.name in shapes]  # the others are weights
    del graph.input[:], graph.value_info[:]
    graph.input.extend(inputs)
    for port in graph.input:
        _declare(port, shapes[port.name], batched)

    varying, outputs = varying_tensors(graph), [port.name for port in graph.output]
    derived = [
        name
        for node in graph.node
        if node.op_type not in ("QuantizeLinear", "DequantizeLinear")
        for name in node.output
        if name and name not in varying and name not in outputs
    ]
    trials = _try_out(model, shapes, derived, batches=(1, 2) if batched else (1,))
    one, more = trials[0], trials[-1]
    for port in graph.output:
        _declare(port, one[port.name].shape, batched)
    known = {name: one[name] for name in derived if np.array_equal(one[name], more[name])}
    nodes = [node for node in graph.node if not known.keys() >= set(node.output)]
    refill(graph, nodes, constants_of(graph) | known)
    _cast_bytes_first(graph)


def _refuse_subgraphs(graph: GraphProto) -> None:
    for node in graph.node:
        if any(attribute.type == AttributeProto.GRAPH for attribute in node.attribute):
            raise InputError(f"it has a {node.op_type} node, and control flow runs on the CPU only")


def _declare(port: ValueInfoProto, shape: Shape, batched: bool) -> None:
    sizes: Sequence[str | int] = (_BATCH, *shape[1:]) if batched else shape
    port.type.CopyFrom(helper.make_tensor_type_proto(port.type.tensor_type.elem_type, sizes))


def _try_out(
    model: ModelProto, shapes: Mapping[str, Shape], shown: list[str], batches: tuple[int, ...]
) -> list[dict[str, Array]]:
    outputs = model.graph.output
    count = len(outputs)
    for port in outputs:
        port.type.tensor_type.ClearField("shape")
    outputs.extend(onnx.ValueInfoProto(name=name) for name in shown)
    try:
        runner = OnnxRunner(model.SerializeToString())
        dtypes = {name: port.dtype for name, port in runner.inputs.items()}
        return [
            runner.run({name: np.zeros((size, *shapes[name][1:]), dtypes[name]) for name in dtypes})
            for size in batches
        ]
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise InputError(f"it fails on inputs of {dict(shapes)}: {error}") from None
    finally:
        del outputs[count:]


def _cast_bytes_first(graph: GraphProto) -> None:
    """TensorRT 10 lets nothing but a cast read uint8, not even Shape or Reshape."""
    for port in graph.input:
        if port.type.tensor_type.elem_type == TensorProto.UINT8:
            floats = f"{port.name}/float"
            for node in graph.node:
                node.input[:] = [floats if name == port.name else name for name in node.input]
            cast = helper.make_node("Cast", [port.name], [floats], to=TensorProto.FLOAT)
            graph.node.insert(0, cast)
