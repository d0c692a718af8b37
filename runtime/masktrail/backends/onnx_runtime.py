"""ONNX Runtime on the CPU."""

from collections.abc import Iterable, Mapping
from importlib.metadata import distributions
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from weakref import WeakSet

import numpy as np

from masktrail.arrays import Array, Ints
from masktrail.backends.base import Form, Port, Precision, Shape, Tensor, square_of
from masktrail.errors import InputError
from masktrail.telemetry import no_onnx_runtime_telemetry

with no_onnx_runtime_telemetry():
    import onnxruntime

_FATAL_ONLY = 4  # every failure is raised too, so its log line would be a duplicate
_DTYPES = {"tensor(float)": "float32", "tensor(double)": "float64"}
_BUILDS = {"onnxruntime", "onnxruntime-gpu", "onnxruntime-openvino", "onnxruntime-directml"}
_FORMS: dict[Precision, Form] = {
    "fp32": "plain",
    "fp16": "emulated-half",
    "int8": "integer",
    "int8-qdq": "emulated-qdq",
}


class OnnxRunner:
    def __init__(self, model: Path | bytes, threads: int = 1) -> None:
        options = session_options(threads)
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        self.inputs = ports_of(self._session.get_inputs())
        self.outputs = ports_of(self._session.get_outputs())
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map

    def prepare(self, shapes: Mapping[str, Shape]) -> None:
        pass

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        return dict(zip(self.outputs, self._session.run(None, dict(inputs)), strict=True))

    def run_all(
        self, batches: Iterable[Mapping[str, Any]], keep: str | None = None
    ) -> list[dict[str, Any]]:
        return [self.run(batch) for batch in batches]

    def close(self) -> None:
        del self._session


class HostBank:
    def __init__(self, objects: int, slots: int, entry: Shape) -> None:
        self._entries = np.zeros((objects, slots, *entry), np.float32)

    def read(self, rows: Ints, tokens: int) -> Array:
        return self._entries[rows, :, :tokens]

    def fetch(self, row: int, tokens: int) -> Array:
        return self._entries[row, :, :tokens].copy()

    def write(self, row: int, slots: list[int], entry: Tensor) -> None:
        self._entries[row, slots, : entry.shape[0]] = entry

    def resample(self, row: int, side: int, picks: Ints) -> None:
        slots = self._entries[row]
        slots[:, : len(picks) ** 2] = slots[:, square_of(picks, side)]

    def close(self) -> None:
        pass


class OnnxBackend:
    name = "cpu"
    batch_pixels = 1 << 16  # larger batches are no faster, and their buffers would never be freed

    def __init__(self, precision: Precision) -> None:
        self.precision: Precision = "int8" if precision == "auto" else precision
        self.form = _FORMS[self.precision]
        self._runners: WeakSet[OnnxRunner] = WeakSet()

    @property
    def host(self) -> "OnnxBackend":
        return self

    def load(self, model: Path, threads: int = 1, *, reads_banks: bool = False) -> OnnxRunner:
        try:
            runner = OnnxRunner(model, threads)
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise InputError(f"can't load {model} as an ONNX model: {error}") from None
        self._runners.add(runner)
        return runner

    def allocate(self, objects: int, slots: int, entry: Shape) -> HostBank:
        return HostBank(objects, slots, entry)

    def close(self) -> None:
        while self._runners:
            self._runners.pop().close()


def optimised(model: bytes) -> bytes:
    """With ONNX Runtime's basic rewrites done, a model loads sooner."""
    options = session_options()
    # Higher levels depend on the CPU, and version 1.23 saves a wrong SAM encoder with them.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "model.onnx")
        options.optimized_model_filepath = str(path)
        try:
            onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        except Exception:  # loading it will say what is wrong
            return model
        return path.read_bytes()


def installed_builds() -> list[str]:
    """The packages that own the onnxruntime folder. More than one means that it is spoilt."""
    folder = str(Path(onnxruntime.__file__).parents[1])
    names = {package.name.replace("_", "-") for package in distributions(path=[folder])}
    return sorted(names & _BUILDS)


def session_options(threads: int = 1) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    options.intra_op_num_threads = threads
    # A spinning thread takes its core from the other half of the pipeline.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # Patterns are kept for each input shape, and the batch size keeps changing.
    options.enable_mem_pattern = False
    return options


def ports_of(nodes: Iterable[onnxruntime.NodeArg]) -> dict[str, Port]:
    return {
        node.name: Port(
            shape=tuple(size if isinstance(size, int) else None for size in node.shape),
            dtype=_DTYPES.get(node.type, node.type.removeprefix("tensor(").removesuffix(")")),
        )
        for node in nodes
    }
