"""OpenVINO on the CPU."""

import sys
from collections.abc import Iterable, Mapping
from functools import lru_cache, partial
from importlib import import_module
from pathlib import Path
from threading import Lock
from types import ModuleType
from typing import Any

import numpy as np

from masktrail.arrays import Array
from masktrail.backends.base import Form, Port, Precision, Shape, UnavailableError
from masktrail.backends.cpu import CpuBackend, CpuRunner
from masktrail.backends.onnx_runtime import OnnxBackend
from masktrail.errors import InputError

_FORMS: dict[Precision, Form] = {"fp32": "plain", "int8": "unsigned-qdq"}
_TELEMETRY = "openvino_telemetry"
_SHAPES_KEPT = 4


class OpenVinoRunner(CpuRunner):
    """Threads take turns, as they would inside OpenVINO, which gives a model one stream."""

    def __init__(self, core: Any, path: Path, threads: int) -> None:
        model = core.read_model(path)
        self.inputs, self.outputs = _ports_of(model.inputs), _ports_of(model.outputs)
        described = model.has_rt_info("framework")
        self.metadata = model.get_rt_info("framework").value if described else {}
        # A detector sees few shapes, and more of its nodes are fused when the shape is known.
        self._by_shape = [port.shape[:1] for port in self.inputs.values()] == [(1,)]
        self._request = lru_cache(_SHAPES_KEPT)(partial(_compile, core, model, threads))
        self._turn = Lock()
        if not self._by_shape:
            self._request(None)

    def prepare(self, shapes: Mapping[str, Shape]) -> None:
        with self._turn:
            self._request_for(shapes.values())

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        arrays = {name: np.ascontiguousarray(inputs[name]) for name in self.inputs}
        with self._turn:
            request = self._request_for(array.shape for array in arrays.values())
            return dict(zip(self.outputs, request.infer(arrays).values(), strict=True))

    def close(self) -> None:
        del self._request

    def _request_for(self, shapes: Iterable[Shape]) -> Any:
        return self._request(next(iter(shapes)) if self._by_shape else None)


class OpenVinoBackend(CpuBackend):
    name = "openvino"

    def __init__(self, precision: Precision) -> None:
        super().__init__(precision)
        if self.precision not in _FORMS:
            raise UnavailableError(f"it has no {precision}; set the precision to int8 or fp32")
        self.form = _FORMS[self.precision]
        self._core = _import_openvino().Core()
        self.host = OnnxBackend(self.precision)  # a call costs less there

    def close(self) -> None:
        super().close()
        self.host.close()

    def _open(self, model: Path, threads: int) -> OpenVinoRunner:
        try:
            return OpenVinoRunner(self._core, model, threads)
        except RuntimeError as error:
            raise InputError(f"can't load {model} with OpenVINO: {error}") from None


def _import_openvino() -> ModuleType:
    """The import reports itself to Intel, unless it finds no telemetry package."""
    modules: dict[str, Any] = sys.modules
    before, modules[_TELEMETRY] = modules.get(_TELEMETRY), None
    try:
        return import_module("openvino")
    except ImportError as error:
        raise UnavailableError(f'{error}; pip install "masktrail[openvino]"') from None
    finally:
        del modules[_TELEMETRY]
        if before:
            modules[_TELEMETRY] = before


def _compile(core: Any, model: Any, threads: int, shape: Shape | None) -> Any:
    if shape:
        model = model.clone()
        model.reshape(list(shape))
    settings = {
        "NUM_STREAMS": 1,
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_CPU_PINNING": False,
        "ENABLE_HYPER_THREADING": True,  # or it counts two virtual cores as one
        # By default, a CPU with bfloat16 would round boxes and memory to three digits.
        "INFERENCE_PRECISION_HINT": "f32",
    }
    return core.compile_model(model, "CPU", settings).create_infer_request()


def _ports_of(ports: Iterable[Any]) -> dict[str, Port]:
    return {
        port.any_name: Port(
            shape=tuple(size.get_length() if size.is_static else None for size in _sizes(port)),
            dtype=port.element_type.to_dtype().name,
        )
        for port in ports
    }


def _sizes(port: Any) -> Iterable[Any]:
    return port.partial_shape if port.partial_shape.rank.is_static else ()
