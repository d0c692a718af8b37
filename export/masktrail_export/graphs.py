"""Export a PyTorch module as an ONNX graph without weights, and check it against the module."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_ir
import onnxscript.optimizer
import torch
from torch import Tensor, nn

from masktrail.backends.onnx_runtime import OnnxRunner
from masktrail.errors import MasktrailError
from masktrail.models.folder import graph_file, ranges_file
from masktrail.models.join import WEIGHT_MARK, join

OPSET = 18
IR_VERSION = 9
# TensorRT 10.3 lacks these, or runs them badly.
BANNED_OPERATORS = {"Attention", "RoiAlign", "NonMaxSuppression", "NonZero", "ScatterND"}


def export_graph(
    module: nn.Module,
    inputs: Mapping[str, Tensor],
    outputs: Sequence[str],
    folder: Path,
    graph: str,
    axes: Mapping[str, Mapping[int, str]] = {},
) -> None:
    """Write <graph>.onnx, with weights named as in the module's state dict.

    `inputs` are examples, in the order of forward's arguments. `axes` names their free dimensions,
    as in {"crops": {0: "batch", 2: "height"}}; give those a size above 1 in the examples.
    The graph's old INT8 ranges are removed, since they name tensors that may be gone.
    """
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*axis name.*will not be used")
        warnings.simplefilter("ignore", FutureWarning)
        program = torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_shapes=tuple(dict(axes.get(name, {})) for name in inputs) if axes else None,
            opset_version=OPSET,
            optimize=False,  # it would fold the weights into tensors of other names
            verbose=False,
        )
    assert program is not None
    _turn_weights_into_inputs(program.model.graph, module)
    onnxscript.optimizer.optimize(program.model)
    _check_operators(program.model.graph, graph)
    model = onnx_ir.to_proto(program.model)
    _strip(model)
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, graph_file(folder, graph))
    ranges_file(folder, graph).unlink(missing_ok=True)


def compare_graph(
    module: nn.Module,
    inputs: Mapping[str, Tensor],
    folder: Path,
    graph: str,
    tolerance: float = 1e-3,
) -> float:
    """Raise if the graph, with the folder's weights, differs from the module on these inputs.

    Returns the largest error, as a share of its output's largest value.
    """
    with torch.inference_mode():
        expected = module.eval()(*inputs.values())
    runner = OnnxRunner(join(folder, graph).SerializeToString())
    actual = runner.run({name: tensor.detach().numpy() for name, tensor in inputs.items()})
    errors = []
    references = [expected] if isinstance(expected, Tensor) else expected
    for (name, output), tensor in zip(actual.items(), references, strict=True):
        reference, subject = tensor.numpy(), f"output {name} of graph {graph}"
        if output.shape != reference.shape:
            raise MasktrailError(f"{subject} is {output.shape}, in PyTorch {reference.shape}")
        error = float(np.abs(output - reference).max() / max(np.abs(reference).max(), 1e-6))
        if not error <= tolerance:
            raise MasktrailError(f"{subject} differs from PyTorch by {error:.2g} of its range")
        errors.append(error)
    return max(errors)


def _turn_weights_into_inputs(graph: onnx_ir.Graph, module: nn.Module) -> None:
    for name in module.state_dict():
        if name in graph.initializers:
            weight = graph.initializers.pop(name)
            weight.const_value = None
            weight.doc_string = WEIGHT_MARK
            graph.inputs.append(weight)


def _check_operators(graph: onnx_ir.Graph, name: str) -> None:
    for node in graph:
        is_bool_to_uint8 = node.op_type == "Cast" and [
            value and value.dtype for value in (*node.inputs, *node.outputs)
        ] == [onnx_ir.DataType.BOOL, onnx_ir.DataType.UINT8]
        if node.op_type in BANNED_OPERATORS or node.domain or is_bool_to_uint8:
            raise MasktrailError(f"graph {name} has a {node.op_type} that TensorRT can't run")


def _strip(model: onnx.ModelProto) -> None:
    """Remove unused weights, and the exporter's notes, which hold paths and stack traces."""
    graph = model.graph
    used = {name for node in graph.node for name in node.input}
    for port in list(graph.input):
        if port.doc_string == WEIGHT_MARK and port.name not in used:
            graph.input.remove(port)
    parts: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer]
    for part in parts:
        del part.metadata_props[:]
    del graph.value_info[:]
    model.ir_version = IR_VERSION
