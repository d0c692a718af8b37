"""From a detector's name to the detector."""

from collections.abc import Sequence
from pathlib import Path

from masktrail.backends.base import Backend
from masktrail.detectors.base import Detector
from masktrail.detectors.detr import DetrDetector
from masktrail.detectors.settings import DetectorSettings
from masktrail.detectors.yolo import YoloDetector
from masktrail.errors import InputError


def open_detector(
    settings: DetectorSettings, backend: Backend, classes: Sequence[str] | None, threads: int = 1
) -> Detector | None:
    """A detector that reports only these classes (None: all), or None for the name "none"."""
    name = settings.name
    if name == "none":
        return None
    if name == "detr":
        return DetrDetector(settings, backend, classes, threads)
    if name.lower().endswith(".onnx"):
        return YoloDetector(Path(name).expanduser(), settings, backend, classes, threads)
    if name.endswith(".pt"):
        raise InputError(
            f"detector {name} is a PyTorch file; "
            f"convert it with `yolo export model={name} format=onnx` and name the result"
        )
    raise InputError(f"unknown detector {name!r}; use detr, none, or a YOLO file FILE.onnx")
