"""From a back end's name to the back end."""

from typing import get_args

from masktrail.backends.base import Backend, Precision
from masktrail.backends.onnx_runtime import OnnxBackend
from masktrail.errors import InputError


def open_backend(name: str = "auto", precision: Precision = "int8") -> Backend:
    if precision not in get_args(Precision):
        raise InputError(f"unknown precision {precision!r}; use {' or '.join(get_args(Precision))}")
    if name in ("auto", "cpu"):
        return OnnxBackend(precision)
    if name in ("cuda", "tensorrt"):
        raise InputError(f"this version of masktrail has no {name} back end; use cpu")
    raise InputError(f"unknown back end {name!r}; use auto or cpu")
