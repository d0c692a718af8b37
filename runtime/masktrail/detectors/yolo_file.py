"""A YOLO detector or segmenter as Ultralytics exports it to ONNX, checked and run as it is."""

import ast
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np

from masktrail.arrays import Array, Image
from masktrail.backends.base import Backend, Runner
from masktrail.backends.select import GPU_BACKENDS
from masktrail.detectors.labels import COCO_LABELS
from masktrail.detectors.letterbox import Letterbox
from masktrail.detectors.yolo_outputs import Layout
from masktrail.errors import InputError

_DEFAULT_SIZE = 640
_STRIDE = 32

T = TypeVar("T")


class YoloFile:
    def __init__(self, path: Path, size: int | None, backend: Backend, threads: int) -> None:
        if not path.is_file():
            raise InputError(f"detector file {path} does not exist")
        self.path = path
        # The file is tried on the CPU, since a GPU would build an engine just for that.
        self._runner = backend.host.load(path, threads)
        try:
            self.letterbox = self._read_input(size)
            self.layout = self._read_outputs()
            self.labels = _class_names(self._runner, self.layout.classes)
        except InputError as fault:
            raise InputError(
                f"{path} is not a YOLOv8, YOLO11 or YOLO26 detector: {fault}"
            ) from None
        if backend.name in GPU_BACKENDS:
            self._runner = backend.load(path, threads)

    def predict(self, canvas: Image) -> list[Array]:
        """The table of objects, and then the prototypes of masks, if there are any."""
        planes = np.stack(cv2.split(canvas)[::-1])[None]
        pixels = np.multiply(planes, 1 / 255, dtype=self._dtype)
        return sorted(self._runner.run({self._input: pixels}).values(), key=np.ndim)

    def _read_input(self, size: int | None) -> Letterbox:
        inputs = self._runner.inputs
        if len(inputs) != 1:
            raise InputError(f"expected one input, got {[*inputs]}")
        ((self._input, port),) = inputs.items()
        shape, self._dtype = port.shape, port.dtype
        if len(shape) != 4 or shape[0] not in (1, None) or shape[1] not in (3, None):
            raise InputError(f"expected an input of shape (1, 3, height, width), got {shape}")
        if self._dtype not in ("float32", "float16"):
            raise InputError(f"expected an input of float32 or float16, got {self._dtype}")
        fixed = shape[2:]
        trained = _metadata(self._runner, "imgsz", list) or [_DEFAULT_SIZE]
        if not all(isinstance(side, int) and side > 0 for side in trained):
            raise InputError(f"its metadata 'imgsz' is no size: {trained}")
        limits = tuple(side or size or max(trained) for side in fixed)
        return Letterbox(limits, fixed, _metadata(self._runner, "stride", int) or _STRIDE)

    def _read_outputs(self) -> Layout:
        """By a trial run, since a graph of free shape need not declare its output's."""
        if (task := self._runner.metadata.get("task", "detect")) not in ("detect", "segment"):
            raise InputError(f"its task is {task}; expected detect or segment")
        height, width = (side or 4 * self.letterbox.stride for side in self.letterbox.fixed)
        try:
            shapes = [out.shape for out in self.predict(np.zeros((height, width, 3), np.uint8))]
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise InputError(f"it fails on an image of {width} x {height}: {error}") from None
        # By its shape alone, a table of final boxes could be YOLOv5's raw one.
        arguments = _metadata(self._runner, "args", dict) or {}
        final = bool(_metadata(self._runner, "end2end", bool) or arguments.get("nms"))
        return Layout.of(shapes, len(_metadata(self._runner, "names", dict) or ()), final)


def _class_names(runner: Runner, count: int) -> list[str]:
    """From the metadata. Without any, 80 classes are taken for COCO's, and others are numbered."""
    names = _metadata(runner, "names", dict)
    if not names and count == len(COCO_LABELS):
        return list(COCO_LABELS)
    return [str((names or {}).get(index, index)) for index in range(count)]


def _metadata(runner: Runner, key: str, kind: type[T]) -> T | None:
    if key not in runner.metadata:
        return None
    try:
        value = ast.literal_eval(runner.metadata[key])
    except (ValueError, SyntaxError, TypeError):
        value = None
    if not isinstance(value, kind):
        raise InputError(f"its metadata {key!r} is no {kind.__name__}")
    return value
