"""A user's YOLO detector or segmenter, as Ultralytics exports it to ONNX."""

import ast
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np

from masktrail.arrays import Array, Floats, Image
from masktrail.backends.base import Backend, Runner
from masktrail.detections import Detections
from masktrail.detectors.labels import COCO_LABELS, wanted_classes
from masktrail.detectors.pasting import pasted
from masktrail.detectors.settings import DetectorSettings
from masktrail.detectors.suppression import distinct_boxes, inside_frame
from masktrail.detectors.yolo_outputs import Layout
from masktrail.errors import InputError
from masktrail.patch import Patch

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
            self._read_input(settings.size)
            self._layout = self._read_outputs()
            self.labels: Sequence[str] = _class_names(self._runner, self._layout.classes)
        except InputError as fault:
            raise InputError(
                f"{path} is not a YOLOv8, YOLO11 or YOLO26 detector: {fault}"
            ) from None
        if backend.host is not backend:
            self._runner = backend.load(path, threads)
        self._wanted = wanted_classes(self.labels, classes)
        self._max_overlap = settings.max_overlap

    def detect(self, image: Image) -> Detections:
        canvas, scale, offset = self._letterbox(image)
        table, *prototypes = self._predict(canvas)
        found, weights = self._layout.read(table)
        found = replace(found, boxes=(found.boxes - offset) / scale)
        kept = np.flatnonzero(self._wanted[found.classes])
        kept = kept[distinct_boxes(found[kept], self._max_overlap)]
        found = found[kept]
        if prototypes:
            window = (np.array([0, 0, *canvas.shape[1::-1]]) - offset) / scale
            boxes = np.ceil(found.boxes).clip(0, image.shape[1::-1] * 2)  # as Ultralytics rounds
            found = replace(found, masks=_masks(prototypes[0][0], weights[kept], window, boxes))
        return inside_frame(found, image)

    def _read_input(self, size: int | None) -> None:
        inputs = self._runner.inputs
        if len(inputs) != 1:
            raise InputError(f"expected one input, got {[*inputs]}")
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

    def _read_outputs(self) -> Layout:
        """By a trial run, since a graph of free shape need not declare its output's."""
        if (task := self._runner.metadata.get("task", "detect")) not in ("detect", "segment"):
            raise InputError(f"its task is {task}; expected detect or segment")
        height, width = (side or 4 * self._stride for side in self._fixed)
        try:
            shapes = [out.shape for out in self._predict(np.zeros((height, width, 3), np.uint8))]
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise InputError(f"it fails on an image of {width} x {height}: {error}") from None
        # By its shape alone, a table of final boxes could be YOLOv5's raw one.
        arguments = _metadata(self._runner, "args", dict) or {}
        final = bool(_metadata(self._runner, "end2end", bool) or arguments.get("nms"))
        return Layout.of(shapes, len(_metadata(self._runner, "names", dict) or ()), final)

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

    def _predict(self, canvas: Image) -> list[Array]:
        """The table of objects, and then the prototypes of masks, if there are any."""
        planes = np.stack(cv2.split(canvas)[::-1])[None]
        pixels = np.multiply(planes, 1 / 255, dtype=self._dtype)
        return sorted(self._runner.run({self._input: pixels}).values(), key=np.ndim)


def _masks(prototypes: Array, weights: Floats, window: Floats, boxes: Floats) -> tuple[Patch, ...]:
    """The prototypes span `window`, and each mask ends at its box."""
    fields = np.tensordot(weights, prototypes.astype(np.float32, copy=False), 1)
    return tuple(pasted(field, window, box) for field, box in zip(fields, boxes, strict=True))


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
