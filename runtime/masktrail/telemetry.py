"""Keeps our libraries from reporting to their makers, and leaves the host's settings alone."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

ONNX_RUNTIME_SWITCH = "ORT_DISABLE_TELEMETRY"
HUB_SWITCH = "HF_HUB_DISABLE_TELEMETRY"


@contextmanager
def no_onnx_runtime_telemetry() -> Iterator[None]:
    """Import ONNX Runtime within this: it reads the variable once, as it loads.

    Its `disable_telemetry_events` comes too late for the first event and the device id.
    """
    if ONNX_RUNTIME_SWITCH in os.environ:
        yield
        return
    os.environ[ONNX_RUNTIME_SWITCH] = "1"
    try:
        yield
    finally:
        del os.environ[ONNX_RUNTIME_SWITCH]


@contextmanager
def no_hub_telemetry() -> Iterator[None]:
    """Download within this, or the hub is also told what else is installed and running."""
    from huggingface_hub import constants

    before, constants.HF_HUB_DISABLE_TELEMETRY = constants.HF_HUB_DISABLE_TELEMETRY, True
    try:
        yield
    finally:
        constants.HF_HUB_DISABLE_TELEMETRY = before
