"""ONNX Runtime's CUDA provider, bound to our buffers and working in our streams."""

import io
from collections.abc import Mapping
from contextlib import redirect_stdout
from functools import cache, partial
from typing import Any

import numpy as np
import onnx.parser

from masktrail.backends.base import Shape, UnavailableError
from masktrail.backends.gpu.device import Device, Held, gpu_failure, release_of
from masktrail.backends.gpu.model_file import Variant
from masktrail.backends.gpu.program import Binding, at_batch
from masktrail.backends.onnx_runtime import installed_builds, session_options
from masktrail.errors import MasktrailError
from masktrail.models.cache import load_or_make
from masktrail.telemetry import no_onnx_runtime_telemetry

with no_onnx_runtime_telemetry():
    import onnxruntime

_PROVIDER = "CUDAExecutionProvider"
_OLDEST = (1, 23)  # before it, a session that fails can't be kept from retrying on the CPU
_OPTIONS = {
    "device_id": "0",
    "cudnn_conv_algo_search": "HEURISTIC",  # the search is repeated whenever the batch changes
    "arena_extend_strategy": "kSameAsRequested",  # each of the many sessions has an arena
}
_REMEDY = (
    "run `pip uninstall -y onnxruntime onnxruntime-gpu`, then "
    '`pip install "onnxruntime-gpu[cuda,cudnn]"`; for a Jetson, see docs/jetson.md'
)
# Of the provider's own kernels and of cuDNN's, which is loaded only when one first runs.
_TRIAL = """
<ir_version: 9, opset_import: ["": 18]>
trial (float[8, 8, 3, 3] x) => (float[1, 1, 1, 1] y) {
    product = Conv(x, x)
    squashed = Sigmoid(product)
    y = ReduceL2(squashed)
}
"""


class CudaProvider:
    def __init__(self, device: Device) -> None:
        self._device = device
        if len(builds := installed_builds()) > 1:
            raise UnavailableError(f"{' and '.join(builds)} have overwritten each other; {_REMEDY}")
        if _PROVIDER not in onnxruntime.get_available_providers():
            raise UnavailableError(f"this build of ONNX Runtime is without CUDA; {_REMEDY}")
        if release_of(onnxruntime) < _OLDEST:
            version = onnxruntime.__version__
            raise UnavailableError(f"ONNX Runtime {version} is older than 1.23; {_REMEDY}")
        complaints = _load_libraries(onnxruntime)
        with device.active():
            _try_out(f"ONNX Runtime can't start on CUDA{complaints}")

    def compile(self, variant: Variant, stream: Held) -> "Session":
        load = partial(Session, self._device, variant, stream)
        with self._device.active():
            return load_or_make(variant.cache_path(".cuda"), load, variant.to_onnx)


class Session:
    def __init__(self, device: Device, variant: Variant, stream: Held, model: bytes) -> None:
        self._name, self._batched = str(variant), variant.largest_batch > 1
        in_stream = {"user_compute_stream": str(stream.last.handle)}
        session = _open_session(model, in_stream, f"ONNX Runtime can't load {variant}")
        self._outputs = {node.name: tuple(node.shape) for node in session.get_outputs()}
        self._session = device.hold(session, needs=stream)
        self._options = onnxruntime.RunOptions()
        self._options.add_run_config_entry("disable_synchronize_execution_providers", "1")

    def output_shapes(self, batch: int) -> dict[str, Shape]:
        return at_batch(self._outputs, batch) if self._batched else self._outputs

    def enqueue(self, inputs: Mapping[str, Binding], outputs: Mapping[str, Binding]) -> None:
        session = self._session.last
        try:
            bound = session.io_binding()
            for bind, tensors in ((bound.bind_input, inputs), (bound.bind_output, outputs)):
                for name, (address, shape, dtype) in tensors.items():
                    bind(name, "cuda", 0, np.dtype(dtype).type, shape, address)
            session.run_with_iobinding(bound, self._options)
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise gpu_failure(f"ONNX Runtime can't run {self._name}", error) from None


def _open_session(
    model: bytes, options: dict[str, str], fault: str, kind: type[MasktrailError] = MasktrailError
) -> Any:
    try:
        session = onnxruntime.InferenceSession(
            model, session_options(), [(_PROVIDER, _OPTIONS | options)], enable_fallback=0
        )
    except Exception as error:
        raise gpu_failure(fault, error, kind) from None
    # When a library is missing, it takes the CPU in spite of being told not to fall back.
    if _PROVIDER not in session.get_providers():
        del session  # or the traceback would keep it
        raise kind(f"{fault}: it lacks the CUDA or cuDNN libraries that it is built for; {_REMEDY}")
    return session


@cache
def _load_libraries(library: Any) -> str:
    """Those that pip installed are on no search path. Complaints are printed, and so caught."""
    with redirect_stdout(io.StringIO()) as printed:
        library.preload_dlls()
    return "".join(f" ({line})" for line in printed.getvalue().splitlines()[:1])


def _try_out(fault: str) -> None:
    model = onnx.parser.parse_model(_TRIAL).SerializeToString()
    session = _open_session(model, {}, fault, UnavailableError)
    try:
        session.run(None, {"x": np.ones((8, 8, 3, 3), np.float32)})
    except Exception as error:
        detail = f"{error}; {_REMEDY}"
    else:
        return
    del session  # here, since a traceback would keep it
    raise gpu_failure(fault, detail, UnavailableError)
