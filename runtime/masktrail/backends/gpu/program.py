"""What TensorRT and ONNX Runtime each add to the common GPU back end."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from masktrail.backends.base import Shape
from masktrail.backends.gpu.device import Held
from masktrail.backends.gpu.model_file import Variant


class Binding(NamedTuple):
    """A tensor in device memory."""

    address: int
    shape: Shape
    dtype: str


class Program(Protocol):
    """A variant of a graph, ready to run on one stream."""

    def enqueue(self, inputs: Mapping[str, Binding], outputs: Mapping[str, Binding]) -> None:
        """Queue a run, and do not wait for it. The device is active."""

    def output_shapes(self, batch: int) -> dict[str, Shape]: ...


class Compiler(Protocol):
    def compile(self, variant: Variant, stream: Held) -> Program: ...


def at_batch(shapes: Mapping[str, tuple[Any, ...]], batch: int) -> dict[str, Shape]:
    return {name: (batch, *shape[1:]) for name, shape in shapes.items()}
