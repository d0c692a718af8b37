"""A user's YOLOv8 or YOLO11 detector, as Ultralytics exports it to ONNX."""

import ast
import math
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np

from masktrail.arrays import Floats, Image
from masktrail.backends.base import Backend, Runner
from masktrail.detections import Detections
from masktrail.detectors.base import LOWEST_SCORE
from masktrail.detectors.labels import COCO_LABELS, wanted_classes
from masktrail.detectors.settings import DetectorSettings
from masktrail.detectors.suppression import corners, inside_frame, without_duplicates
from masktrail.errors import InputError

_DEFAULT_SIZE = 640
_STRIDE = 32
_PADDING_GREY = 114

T = TypeVar("T")


class YoloDetector:
    spacing = 3

    def __init__(
        self,
        path: Path,
        settings: DetectorSettings,
        backend: Backend,
        classes: Sequence[str] | None,
        threads: int = 1,
    ) -> None:
        if not path.is_file():
            raise InputError(f"detector file {path} does not exist")
        # The file is tried on the CPU, since a GPU would build an engine just for that.
        self._runner = backend.host.load(path, threads)
        try:
            self._read_layout(settings.size)
            self.labels: Sequence[str] = _class_names(self._runner, self._count_classes())
        except InputError as fault:
            raise InputError(f"{path} is not a YOLOv8 or YOLO11 detector: {fault}") from None
        if backend.host is not backend:
            self._runner = backend.load(path, threads)
        self._wanted = wanted_classes(self.labels, classes)
        self._max_overlap = settings.max_overlap

    def detect(self, image: Image) -> Detections:
        canvas, scale, offset = self._letterbox(image)
        table = self._predict(canvas)[0]
        table = table[:, table[4:].max(axis=0) >= LOWEST_SCORE].astype(np.float32)
        boxes = (corners(table[:4].T) - offset) / scale
        found = Detections(boxes, table[4:].max(axis=0), table[4:].argmax(axis=0))
        found = without_duplicates(found[self._wanted[found.classes]], self._max_overlap)
        return inside_frame(found, image)

    def _read_layout(self, size: int | None) -> None:
        inputs, outputs = self._runner.inputs, self._runner.outputs
        if len(inputs) != 1 or len(outputs) != 1:
            raise InputError(f"expected one input and one output, got {[*inputs]} and {[*outputs]}")
        ((self._input, port),) = inputs.items()
        shape, self._dtype = port.shape, port.dtype
        if len(shape) != 4 or shape[0] not in (1, None) or shape[1] not in (3, None):
            raise InputError(f"expected an input of shape (1, 3, height, width), got {shape}")
        if self._dtype not in ("float32", "float16"):
            raise InputError(f"expected an input of float32 or float16, got {self._dtype}")
        self._fixed = shape[2:]
        trained = _metadata(self._runner, "imgsz", list) or [_DEFAULT_SIZE]
        if not all(isinstance(side, int) and side > 0 for side in trained):
            raise InputError(f"its metadata 'imgsz' is no size: {trained}")
        self._limits = [side or size or max(trained) for side in self._fixed]
        self._stride = _metadata(self._runner, "stride", int) or _STRIDE

    def _count_classes(self) -> int:
        """By a trial run, since a graph of free shape need not declare its output's."""
        if (task := self._runner.metadata.get("task", "detect")) != "detect":
            raise InputError(f"its task is {task}")
        height, width = (side or 4 * self._stride for side in self._fixed)
        try:
            shape = self._predict(np.zeros((height, width, 3), np.uint8)).shape
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise InputError(f"it fails on an image of {width} x {height}: {error}") from None
        # Graphs with built-in suppression and YOLOv5's have their boxes on the middle axis.
        names = _metadata(self._runner, "names", dict)
        rows, boxes = shape[1:] if len(shape) == 3 else (0, 0)
        if not (rows == 4 + len(names) if names else 4 < rows < boxes):
            raise InputError(
                f"expected an output of shape (1, 4 + classes, boxes), got {shape}; "
                "export it without built-in NMS"
            )
        return int(rows - 4)

    def _letterbox(self, image: Image) -> tuple[Image, Floats, Floats]:
        """The network's view, and the scale and offset that take a frame's box into it."""
        shape = np.array(image.shape[:2])
        fitted = np.maximum(np.round(shape * (self._limits / shape).min()), 1).astype(int)
        padded = [
            fixed or math.ceil(side / self._stride) * self._stride
            for fixed, side in zip(self._fixed, fitted, strict=True)
        ]
        (top, left), (height, width) = (padded - fitted) // 2, fitted
        canvas = np.full((*padded, 3), _PADDING_GREY, np.uint8)
        canvas[top : top + height, left : left + width] = cv2.resize(image, (width, height))
        return canvas, np.tile((fitted / shape)[::-1], 2), np.array([left, top] * 2, float)

    def _predict(self, canvas: Image) -> Floats:
        """(1, 4 + classes, boxes): centre and size in the canvas, then a score for each class."""
        planes = np.stack(cv2.split(canvas)[::-1])[None]
        pixels = np.multiply(planes, 1 / 255, dtype=self._dtype)
        (output,) = self._runner.run({self._input: pixels}).values()
        return output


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
