"""TensorRT 10.3 and later: building engines, and running them."""

import logging
import time
from collections import deque
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from threading import Event
from typing import Any

from masktrail.backends.base import Shape, UnavailableError
from masktrail.backends.gpu.device import (
    INSTALL,
    Device,
    Held,
    gpu_failure,
    release_of,
    require,
)
from masktrail.backends.gpu.model_file import Variant
from masktrail.backends.gpu.program import Binding, at_batch
from masktrail.errors import InputError, MasktrailError
from masktrail.models.cache import StaleEntryError, load_or_make

_OLDEST = (10, 3)
_WORKSPACE = 1 << 30  # bytes; by default the builder may take all of a Jetson's shared memory
_PROGRESS_PERIOD = 10  # seconds

logger = logging.getLogger(__name__)


class TensorRt:
    def __init__(self, device: Device) -> None:
        self._device, self._trt = device, require("tensorrt", INSTALL)
        version = self._trt.__version__
        if release_of(self._trt) < _OLDEST:
            raise UnavailableError(f"TensorRT {version} is older than 10.3; {INSTALL}")
        with device.active():
            fault = f"TensorRT {version} can't start, as when it is for a newer CUDA driver"
            _start(self._trt, self._trt.Runtime, fault, UnavailableError)

    def compile(self, variant: Variant, stream: Held) -> "Engine":
        device, trt = self._device, self._trt
        path = variant.cache_path(".engine", trt.__version__, device.name, Path(__file__))
        with device.active():
            load = partial(Engine, trt, device, variant, stream)
            return load_or_make(path, load, partial(self._build, variant))

    def _build(self, variant: Variant) -> bytes:
        """On another thread, or Ctrl-C would be raised in a callback, where TensorRT drops it."""
        abandoned = Event()

        def build() -> bytes:
            with self._device.active():
                return build_engine(self._trt, variant, abandoned)

        with ThreadPoolExecutor(1, "masktrail-builder") as thread:
            try:
                return thread.submit(build).result()
            finally:
                abandoned.set()


def build_engine(trt: Any, variant: Variant, abandoned: Event) -> bytes:
    """The network is strongly typed: it runs in the types that its graph names."""
    logger.info("Building the TensorRT engine for %s (first use only)", variant)
    model, log = variant.to_onnx(), _log(trt)
    builder = _start(trt, trt.Builder, "TensorRT can't start its builder")
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, log)  # it holds the weights until the engine is built
    if not parser.parse(model):
        faults = "; ".join(str(parser.get_error(index)) for index in range(parser.num_errors))
        raise gpu_failure(f"TensorRT can't read {variant.file.path}", faults)

    config = builder.create_builder_config()
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, _WORKSPACE)
    config.progress_monitor = progress = _progress_monitor(trt, abandoned)
    if (largest := variant.largest_batch) > 1:
        profile = builder.create_optimization_profile()
        for name, shape in variant.shapes.items():
            least, usual = ((batch, *shape[1:]) for batch in (1, max(largest // 4, 1)))
            profile.set_shape(name, least, usual, shape)
        config.add_optimization_profile(profile)
    engine = builder.build_serialized_network(network, config)
    if engine is None:
        raise _failure(trt, f"TensorRT can't build the engine for {variant}")
    logger.info("  done in %.0f s", time.monotonic() - progress.started)
    return bytes(engine)


class Engine:
    def __init__(
        self, trt: Any, device: Device, variant: Variant, stream: Held, serialised: bytes
    ) -> None:
        self._trt, self._stream, self._name = trt, stream, str(variant)
        self._batched = variant.largest_batch > 1
        runtime = _start(trt, trt.Runtime, "TensorRT can't start its runtime")
        engine = runtime.deserialize_cuda_engine(serialised)
        if engine is None:
            raise _failure(trt, f"TensorRT can't load the engine for {variant}", StaleEntryError)
        context = engine.create_execution_context()
        if context is None:
            raise _failure(trt, f"TensorRT can't start the engine for {variant}")
        self._context = device.hold(runtime, engine, context, needs=stream)
        self._set_shapes(variant.shapes)
        self._outputs = {
            name: tuple(context.get_tensor_shape(name)) for name in variant.file.outputs
        }
        if free := [name for name, shape in self._outputs.items() if -1 in shape]:
            del runtime, engine, context  # or the traceback would free them, outside the context
            raise InputError(
                f"TensorRT can't run {variant.file.path}: the size of {free[0]} depends on the "
                "image. Export it with outputs of a fixed size, or use the cpu back end"
            )

    def output_shapes(self, batch: int) -> dict[str, Shape]:
        return at_batch(self._outputs, batch) if self._batched else self._outputs

    def enqueue(self, inputs: Mapping[str, Binding], outputs: Mapping[str, Binding]) -> None:
        self._set_shapes({name: binding.shape for name, binding in inputs.items()})
        for name, binding in (*inputs.items(), *outputs.items()):
            self._check(self._context.last.set_tensor_address(name, binding.address))
        self._check(self._context.last.execute_async_v3(self._stream.last.handle))

    def _set_shapes(self, shapes: Mapping[str, Shape]) -> None:
        for name, shape in shapes.items():
            self._check(self._context.last.set_input_shape(name, shape))

    def _check(self, succeeded: bool) -> None:
        if not succeeded:
            raise _failure(self._trt, f"TensorRT can't run {self._name}")


def _start(trt: Any, part: Any, fault: str, kind: type[MasktrailError] = MasktrailError) -> Any:
    """A builder or a runtime, with the log emptied for what it has to say."""
    _log(trt).errors.clear()
    try:
        return part(_log(trt))
    except TypeError:  # how the bindings say that TensorRT returned no object
        raise _failure(trt, fault, kind) from None


def _failure(trt: Any, what: str, kind: type[MasktrailError] = MasktrailError) -> MasktrailError:
    """TensorRT says why a call failed in its log only."""
    errors = _log(trt).errors
    detail = "; ".join(errors.copy()) or "it gave no reason"
    errors.clear()
    return gpu_failure(what, detail, kind)


@cache
def _log(trt: Any) -> Any:
    """TensorRT keeps the first logger that it is given, for the whole process."""

    class Log(trt.ILogger):  # type: ignore[misc]
        def __init__(self) -> None:
            trt.ILogger.__init__(self)
            self.errors: deque[str] = deque(maxlen=4)

        def log(self, severity: Any, msg: str) -> None:
            if int(severity) <= int(trt.ILogger.Severity.ERROR):
                self.errors.append(msg)
            if int(severity) <= int(trt.ILogger.Severity.WARNING):
                logger.debug("TensorRT: %s", msg)

    return Log()


def _progress_monitor(trt: Any, abandoned: Event) -> Any:
    class Progress(trt.IProgressMonitor):  # type: ignore[misc]
        def __init__(self) -> None:
            trt.IProgressMonitor.__init__(self)
            self.started = self._shown = time.monotonic()
            self._steps: dict[str, int] = {}

        def phase_start(self, phase_name: str, parent_phase: str | None, num_steps: int) -> None:
            self._steps[phase_name] = num_steps

        def step_complete(self, phase_name: str, step: int) -> bool:
            if (now := time.monotonic()) - self._shown >= _PROGRESS_PERIOD:
                self._shown, steps = now, self._steps.get(phase_name, 0)
                logger.info(
                    "  %.0f s: %s, %d of %d", now - self.started, phase_name, step + 1, steps
                )
            return not abandoned.is_set()

        def phase_finish(self, phase_name: str) -> None:
            self._steps.pop(phase_name, None)

    return Progress()
