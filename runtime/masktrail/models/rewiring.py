"""Looking into an ONNX graph, and replacing its contents."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from onnx import GraphProto, NodeProto, helper, numpy_helper

from masktrail.arrays import Array


def constants_of(graph: GraphProto) -> dict[str, Array]:
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}


def attributes_of(node: NodeProto) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


class Readers:
    """Which nodes read each tensor."""

    def __init__(self, graph: GraphProto) -> None:
        self._outputs = {output.name for output in graph.output}
        self._readers: defaultdict[str, list[NodeProto]] = defaultdict(list)
        for node in graph.node:
            for name in node.input:
                self._readers[name].append(node)

    def of(self, tensor: str) -> list[NodeProto]:
        return self._readers[tensor]

    def sole(self, tensor: str, op_type: str) -> NodeProto | None:
        """The node of this type that is the tensor's only use, if there is one."""
        readers = self.of(tensor)
        is_sole = len(readers) == 1 and tensor not in self._outputs
        return readers[0] if is_sole and readers[0].op_type == op_type else None

    def silu(self, tensor: str) -> NodeProto | None:
        """The node that multiplies the tensor by its own sigmoid, if that is its only use."""
        match self.of(tensor):
            case [gate, product] if gate.op_type == "Sigmoid" and tensor not in self._outputs:
                return product if self.sole(gate.output[0], "Mul") == product else None
        return None


def refill(graph: GraphProto, nodes: Sequence[NodeProto], constants: Mapping[str, Array]) -> None:
    """Give the graph those of these nodes (in running order) and constants that it needs."""
    needed = {output.name for output in graph.output}
    kept = []
    for node in reversed(nodes):
        if needed.intersection(node.output):
            needed.update(node.input)
            kept.append(node)
    _replace(graph.node, reversed(kept))
    _replace(
        graph.initializer,
        (numpy_helper.from_array(constants[name], name) for name in constants if name in needed),
    )


def _replace(field: Any, items: Iterable[Any]) -> None:
    del field[:]
    field.extend(items)


def varying_tensors(graph: GraphProto) -> set[str]:
    """Those that depend on the inputs' values. The others follow from weights and shapes alone."""
    varying = {port.name for port in graph.input} - {tensor.name for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type not in ("Shape", "Size") and varying.intersection(node.input):
            varying.update(filter(None, node.output))
    return varying
