"""From a back end's name to the back end."""

import logging
from importlib.util import find_spec
from pathlib import Path
from typing import get_args

from masktrail.backends.base import Backend, Precision, UnavailableError
from masktrail.backends.onnx_runtime import OnnxBackend
from masktrail.errors import InputError

GPU_BACKENDS = ("tensorrt", "cuda")  # the better first

_DRIVER_FILES = [Path("/dev/nvidiactl"), Path("/etc/nv_tegra_release")]

logger = logging.getLogger(__name__)


def open_backend(name: str = "auto", precision: Precision = "auto") -> Backend:
    if precision not in get_args(Precision):
        raise InputError(f"unknown precision {precision!r}; use {', '.join(get_args(Precision))}")
    if name == "auto":
        return _best_backend(precision)
    if name == "cpu":
        return OnnxBackend(precision)
    if name not in GPU_BACKENDS:
        raise InputError(f"unknown back end {name!r}; use auto, cpu, cuda or tensorrt")
    try:
        from masktrail.backends.gpu.backend import GpuBackend  # it imports onnx, which is slow

        return GpuBackend(name, precision)
    except UnavailableError as fault:
        raise UnavailableError(f"the {name} back end can't be used: {fault}") from fault


def _best_backend(precision: Precision) -> Backend:
    """A machine with no sign of a GPU is not told about GPUs."""
    if not find_spec("pycuda") and not any(path.exists() for path in _DRIVER_FILES):
        return OnnxBackend(precision)
    faults = []
    for name in GPU_BACKENDS:
        try:
            backend = open_backend(name, precision)
        except UnavailableError as fault:
            faults.append(str(fault))
        else:
            logger.info("Using the %s back end%s", name, "".join(f", as {why}" for why in faults))
            return backend
    logger.warning("using the CPU, as %s. `masktrail doctor` tells more", faults[0])
    return OnnxBackend(precision)
