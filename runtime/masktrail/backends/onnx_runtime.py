"""ONNX Runtime on the CPU."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime

from masktrail.arrays import Array, Ints
from masktrail.backends.base import Port, Precision
from masktrail.errors import InputError

_FATAL_ONLY = 4  # every failure is raised too, so its log line would be a duplicate
_DTYPES = {"tensor(float)": "float32", "tensor(double)": "float64"}


class OnnxRunner:
    def __init__(self, model: Path | bytes, threads: int = 1) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _FATAL_ONLY
        options.intra_op_num_threads = threads
        # A spinning thread takes its core from the other half of the pipeline.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # Patterns are kept for each input shape, and the batch size keeps changing.
        options.enable_mem_pattern = False
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        self.inputs = {node.name: _port(node) for node in self._session.get_inputs()}
        self.outputs = {node.name: _port(node) for node in self._session.get_outputs()}
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        return dict(zip(self.outputs, self._session.run(None, dict(inputs)), strict=True))


class HostBank:
    def __init__(self, objects: int, slots: int, entry: tuple[int, ...]) -> None:
        self._entries = np.zeros((objects, slots, *entry), np.float32)

    def read(self, rows: Ints, tokens: int) -> Array:
        return self._entries[rows, :, :tokens]

    def fetch(self, row: int, tokens: int) -> Array:
        return self._entries[row, :, :tokens].copy()

    def write(self, rows: Ints, slots: Ints, entries: Array) -> None:
        self._entries[rows, slots, : entries.shape[1]] = entries


@dataclass
class OnnxBackend:
    precision: Precision
    name: str = "cpu"

    def load(self, model: Path, threads: int = 1) -> OnnxRunner:
        try:
            return OnnxRunner(model, threads)
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise InputError(f"can't load {model} as an ONNX model: {error}") from None

    def allocate(self, objects: int, slots: int, entry: tuple[int, ...]) -> HostBank:
        return HostBank(objects, slots, entry)


def _port(node: onnxruntime.NodeArg) -> Port:
    return Port(
        shape=tuple(size if isinstance(size, int) else None for size in node.shape),
        dtype=_DTYPES.get(node.type, node.type.removeprefix("tensor(").removesuffix(")")),
    )
