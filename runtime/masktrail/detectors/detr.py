"""DETR-R50, the default detector: the 80 COCO classes."""

import math
from collections.abc import Sequence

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
DEFAULT_SIZE = 448
_STRIDE = 32
# DETR numbers its classes by COCO's category ids, which have gaps.
_CATEGORIES = np.setdiff1d(np.arange(91), [0, 12, 26, 29, 30, 45, 66, 68, 69, 71, 83])
_PROBABILITIES = (0.0, 0.7, 0.98, 1.0)
_SCORES = (0.0, 0.1, 0.5, 0.95)


class DetrDetector:
    labels: Sequence[str] = COCO_LABELS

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
        self._runner = load_graph(backend, SHIPPED / "detr", GRAPH, threads=threads)

    def detect(self, image: Image) -> Detections:
        outputs = self._runner.run({"image": network_input(image, self._size)})
        probabilities = outputs["probabilities"][0][:, _CATEGORIES]
        boxes = corners(outputs["boxes"][0]) * np.tile(image.shape[1::-1], 2)
        found = Detections(boxes, common_scores(probabilities.max(1)), probabilities.argmax(1))
        found = found[self._wanted[found.classes] & (found.scores >= LOWEST_SCORE)]
        return without_groups(without_duplicates(inside_frame(found, image), self._max_overlap))


def network_input(image: Image, size: int) -> Array:
    """(1, height, width, 3) RGB of about size x size pixels, in whole cells of the backbone."""
    scale = size / math.sqrt(image.shape[0] * image.shape[1])
    height, width = (max(round(side * scale / _STRIDE), 1) * _STRIDE for side in image.shape[:2])
    # Linear resizing skips pixels beyond a factor of two; halving by area is as fast.
    while image.shape[0] >= 2 * height and image.shape[1] >= 2 * width:
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.cvtColor(cv2.resize(image, (width, height)), cv2.COLOR_BGR2RGB)[None]


def common_scores(probabilities: Floats) -> Floats:
    return np.interp(probabilities, _PROBABILITIES, _SCORES)
