"""DETR-R50, the default detector: the 80 COCO classes."""

import math
from collections.abc import Sequence
from typing import cast

import cv2
import numpy as np

from masktrail.arrays import Array, Floats, Image
from masktrail.backends.base import Backend
from masktrail.detections import Detections
from masktrail.detectors.base import LOWEST_SCORE
from masktrail.detectors.labels import COCO_LABELS, wanted_classes
from masktrail.detectors.settings import DetectorSettings
from masktrail.detectors.suppression import (
    corners,
    inside_frame,
    without_duplicates,
    without_groups,
)
from masktrail.models.store import SHIPPED, load_graph

GRAPH = "detr"
DEFAULT_SIZE = 416
_STRIDE = 32
# DETR numbers its classes by COCO's category ids, which have gaps.
_CATEGORIES = np.setdiff1d(np.arange(91), [0, 12, 26, 29, 30, 45, 66, 68, 69, 71, 83])
# A line from DETR's logit to that of the common score; docs/detectors.md has the fit.
_SCORE_SLOPE, _SCORE_OFFSET = 0.57, -2.0


class DetrDetector:
    labels: Sequence[str] = COCO_LABELS
    spacing = 5

    def __init__(
        self,
        settings: DetectorSettings,
        backend: Backend,
        classes: Sequence[str] | None,
        threads: int = 1,
    ) -> None:
        self._wanted = wanted_classes(self.labels, classes)
        self._size = settings.size or DEFAULT_SIZE
        self._max_overlap = settings.max_overlap
        folder, int8 = SHIPPED / "detr", bool(settings.int8)
        self._runner = load_graph(backend, folder, GRAPH, threads=threads, int8=int8)

    def detect(self, image: Image) -> Detections:
        outputs = self._runner.run({"image": network_input(image, self._size)})
        probabilities = outputs["probabilities"][0][:, _CATEGORIES]
        boxes = corners(outputs["boxes"][0]) * np.tile(image.shape[1::-1], 2)
        found = Detections(boxes, common_scores(probabilities.max(1)), probabilities.argmax(1))
        found = found[self._wanted[found.classes] & (found.scores >= LOWEST_SCORE)]
        return without_groups(without_duplicates(inside_frame(found, image), self._max_overlap))


def network_input(image: Image, size: int) -> Array:
    """(1, height, width, 3) RGB of about size x size pixels, in whole cells of the backbone."""
    shape = np.array(image.shape[:2])
    scale = size / math.sqrt(shape.prod())
    # Boxes go astray when there are few cells across, so a panorama gets up to twice the area.
    scale = np.clip(0.7 * size / shape.min(), scale, math.sqrt(2) * scale)
    most_cells = 2 * (size / _STRIDE) ** 2
    height, width = np.round(shape * scale / _STRIDE).clip(1, most_cells).astype(int) * _STRIDE
    # Linear resizing skips pixels beyond a factor of two, and halving by area is fast.
    while image.shape[0] >= 2 * height and image.shape[1] >= 2 * width:
        image = cast(Image, cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    return cv2.cvtColor(cv2.resize(image, (width, height)), cv2.COLOR_BGR2RGB)[None]


def common_scores(probabilities: Floats) -> Floats:
    """DETR's probabilities crowd near 1: its 0.97 is right as often as YOLO's 0.5."""
    likely, unlikely = probabilities**_SCORE_SLOPE, (1 - probabilities) ** _SCORE_SLOPE
    scores: Floats = likely / (likely + unlikely * math.exp(-_SCORE_OFFSET))
    return scores
