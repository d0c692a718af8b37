"""An ONNX file, and the variants of it that a GPU runs: one for each shape of input."""

import hashlib
import weakref
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]
from onnx.external_data_helper import uses_external_data

from masktrail.backends.base import Port, Shape
from masktrail.errors import InputError
from masktrail.models import cache, half, rewiring, specialise

# Part of the cache key, so that no entry outlives the code that made it.
_CONVERTERS = [Path(str(module.__file__)) for module in (half, rewiring, specialise)]


class ModelFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            # It stays open, since the cache may evict it before its last variant is made.
            self._file = path.open("rb")
            weakref.finalize(self, self._file.close)
            content = self._file.read()
            model = onnx.load_from_string(content)
        except (OSError, DecodeError) as error:
            raise InputError(f"can't load {path} as an ONNX model: {error}") from None
        graph = model.graph
        if not (graph.output and model.opset_import):
            raise InputError(f"can't load {path} as an ONNX model: it is incomplete")
        if any(map(uses_external_data, graph.initializer)):
            raise InputError(f"{path} keeps weights in other files; for a GPU, export it as one")
        weights = {tensor.name for tensor in graph.initializer}
        self.inputs = _ports(port for port in graph.input if port.name not in weights)
        self.outputs = _ports(graph.output)
        self.metadata = {entry.key: entry.value for entry in model.metadata_props}
        self.digest = hashlib.sha256(content).hexdigest()

    def read(self) -> onnx.ModelProto:
        self._file.seek(0)
        content = self._file.read()
        if hashlib.sha256(content).hexdigest() != self.digest:
            raise InputError("it has changed since it was loaded")
        return onnx.load_from_string(content)


@dataclass(frozen=True)
class Variant:
    file: ModelFile
    shapes: Mapping[str, Shape]  # of the inputs, at the largest batch
    halved: bool

    def __str__(self) -> str:
        first = next(iter(self.shapes.values()))
        return f"{self._name} at {'x'.join(map(str, first))}"

    @property
    def largest_batch(self) -> int:
        return next(iter(self.shapes.values()))[0]

    def cache_path(self, suffix: str, *key: str | Path) -> Path:
        own = f"{self.file.digest} {sorted(self.shapes.items())} {self.halved}"
        return cache.entry_path(self._name, suffix, own, *_CONVERTERS, *key)

    def to_onnx(self) -> bytes:
        try:
            model = self.file.read()
            specialise.specialise(model, self.shapes)
        except InputError as fault:
            raise InputError(f"can't prepare {self.file.path} for the GPU: {fault}") from None
        if self.halved:
            half.halve(model)
        return bytes(model.SerializeToString())

    @property
    def _name(self) -> str:
        return cache.name_of(self.file.path)


def _ports(ports: Iterable[onnx.ValueInfoProto]) -> dict[str, Port]:
    tensors = {port.name: port.type.tensor_type for port in ports}
    return {
        name: Port(
            shape=tuple(
                size.dim_value if size.dim_value > 0 else None for size in tensor.shape.dim
            ),
            dtype=onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name,
        )
        for name, tensor in tensors.items()
    }
