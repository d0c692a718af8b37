"""The back end that TensorRT and ONNX Runtime's CUDA provider both run under."""

from collections.abc import Callable
from pathlib import Path

from masktrail.backends.base import Form, Precision, Shape, UnavailableError
from masktrail.backends.gpu.bank import DeviceBank
from masktrail.backends.gpu.cuda_provider import CudaProvider
from masktrail.backends.gpu.device import Device
from masktrail.backends.gpu.engines import TensorRt
from masktrail.backends.gpu.lane import Lane
from masktrail.backends.gpu.model_file import ModelFile
from masktrail.backends.gpu.program import Compiler
from masktrail.backends.gpu.runner import GpuRunner
from masktrail.backends.onnx_runtime import OnnxBackend

_COMPILERS: dict[str, Callable[[Device], Compiler]] = {"tensorrt": TensorRt, "cuda": CudaProvider}


class GpuBackend:
    batch_pixels = 1 << 17

    def __init__(self, name: str, precision: Precision) -> None:
        self.name = name
        self.precision: Precision = "fp16" if precision == "auto" else precision
        self.form: Form = "qdq" if self.precision.startswith("int8") else "plain"
        if self.form == "qdq" and name == "cuda":
            raise UnavailableError("it has no fast INT8; set the precision to fp16 or fp32")
        self.device = Device()
        self._compiler = _COMPILERS[name](self.device)
        self._bank_lane = Lane(self.device)
        self.host = OnnxBackend("fp32")

    def load(self, model: Path, threads: int = 1, *, reads_banks: bool = False) -> GpuRunner:
        """A graph that reads banks shares their stream. Any other has its own."""
        file = ModelFile(model)
        lane = self._bank_lane if reads_banks else Lane(self.device)
        return GpuRunner(file, self._compiler, lane, halved=self.precision != "fp32")

    def allocate(self, objects: int, slots: int, entry: Shape) -> DeviceBank:
        return DeviceBank(self.device, self._bank_lane, objects, slots, entry)

    def close(self) -> None:
        self.device.close()
        self.host.close()
