"""A user's YOLO detector or segmenter."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from masktrail.arrays import Array, Floats, Image
from masktrail.backends.base import Backend
from masktrail.detections import Detections
from masktrail.detectors.labels import wanted_classes
from masktrail.detectors.pasting import pasted
from masktrail.detectors.settings import DetectorSettings
from masktrail.detectors.suppression import distinct_boxes, inside_frame, without_duplicates
from masktrail.detectors.yolo_file import YoloFile
from masktrail.detectors.yolo_store import fastest_form
from masktrail.patch import Patch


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
        file = YoloFile(path, settings.size, backend, threads)
        self.labels: Sequence[str] = file.labels
        self._wanted = wanted_classes(self.labels, classes)
        self._max_overlap = settings.max_overlap
        self._network = fastest_form(file, settings, backend, self._wanted, threads)
        self.in_int8 = not isinstance(self._network, YoloFile) and self._network.in_int8

    def detect(self, image: Image) -> Detections:
        canvas, scale, offset = self._network.letterbox.fit(image)
        if isinstance(self._network, YoloFile):
            found = self._by_file(self._network, canvas, scale, offset, image)
        else:
            found = self._network.find(canvas, self._wanted)
            found = replace(found, boxes=(found.boxes - offset) / scale)
            found = without_duplicates(found, self._max_overlap)
        return inside_frame(found, image)

    def _by_file(
        self, file: YoloFile, canvas: Image, scale: Floats, offset: Floats, image: Image
    ) -> Detections:
        table, *prototypes = file.predict(canvas)
        found, weights = file.layout.read(table)
        found = replace(found, boxes=(found.boxes - offset) / scale)
        kept = np.flatnonzero(self._wanted[found.classes])
        kept = kept[distinct_boxes(found[kept], self._max_overlap)]
        found = found[kept]
        if prototypes:
            window = (np.array([0, 0, *canvas.shape[1::-1]]) - offset) / scale
            boxes = np.ceil(found.boxes).clip(0, image.shape[1::-1] * 2)  # as Ultralytics rounds
            found = replace(found, masks=_masks(prototypes[0][0], weights[kept], window, boxes))
        return found


def _masks(prototypes: Array, weights: Floats, window: Floats, boxes: Floats) -> tuple[Patch, ...]:
    """The prototypes span `window`, and each mask ends at its box."""
    fields = np.tensordot(weights, prototypes.astype(np.float32, copy=False), 1)
    return tuple(pasted(field, window, box) for field, box in zip(fields, boxes, strict=True))
