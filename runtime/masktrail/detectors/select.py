"""From a detector's name to the detector."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from masktrail.backends.base import Backend
from masktrail.detectors.base import Detector
from masktrail.detectors.closer import CloserLook
from masktrail.detectors.description import DESCRIPTION
from masktrail.detectors.detr import DetrDetector
from masktrail.detectors.exported import ExportedDetector
from masktrail.detectors.hlrnet import GRAPH as HLRNET
from masktrail.detectors.hlrnet import HlrNetDetector
from masktrail.detectors.origins import (
    SHIPPED_NAMES,
    cached_export,
    needs_export,
    path_of,
    refuse_pickle,
)
from masktrail.detectors.settings import DetectorSettings
from masktrail.detectors.yolo import YoloDetector
from masktrail.errors import InputError
from masktrail.models.folder import graph_file

_LIGHT_BYTES = 16e6  # YOLO's nano sizes


def open_detector(
    settings: DetectorSettings, backend: Backend, classes: Sequence[str] | None, threads: int = 1
) -> Detector | None:
    """A detector that reports only these classes (None: all), or None for the name "none"."""
    if settings.name == "none":
        return None
    detector = _named_detector(settings, backend, classes, threads)
    return CloserLook(detector) if settings.closer == "always" else detector


def is_light(settings: DetectorSettings) -> bool:
    """Whether it takes less time than the masks usually do."""
    path = path_of(settings.name)
    return path.suffix.lower() == ".onnx" and path.is_file() and path.stat().st_size < _LIGHT_BYTES


def _named_detector(
    settings: DetectorSettings, backend: Backend, classes: Sequence[str] | None, threads: int
) -> Detector:
    name, path = settings.name, path_of(settings.name)
    if name in SHIPPED_NAMES:
        return DetrDetector(settings, backend, classes, threads)
    if needs_export(name):
        return ExportedDetector(_exported(name), settings, backend, classes, threads)
    if graph_file(path, HLRNET).is_file():
        return HlrNetDetector(path, settings, backend, classes, threads)
    if (path / DESCRIPTION).is_file():
        return ExportedDetector(path, settings, backend, classes, threads)
    if name.lower().endswith(".onnx"):
        return YoloDetector(path, settings, backend, classes, threads)
    refuse_pickle(name)
    if path.is_dir():
        raise InputError(
            f"folder {path} holds no detector: expected {HLRNET}.onnx from `masktrail train`, "
            f"{DESCRIPTION} from `masktrail export`, or a transformers model's config.json"
        )
    raise InputError(
        f"unknown detector {name!r}; use detr, none, hf:ORG/MODEL, a model folder, "
        "a YOLO file FILE.onnx, or Mask R-CNN's FILE.safetensors"
    )


def _exported(name: str) -> Path:
    folder = cached_export(name)
    if not (folder / DESCRIPTION).is_file():
        raise InputError(
            f"detector {name} needs one export first, which takes the `export` extra: "
            f"masktrail export --detector {shlex.quote(name)}"
        )
    return folder
