"""A chosen number of figures, drawn on real frames."""

import math
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from masktrail.arrays import Floats, Image
from masktrail.bench.stopwatch import Wrapped
from masktrail.detections import Detections
from masktrail.outputs.overlay import colour_of
from masktrail.parts import Parts

HEIGHT_SHARE = 1 / 7  # of the frame: a pedestrian as a street camera sees one
WIDTH_SHARE = 0.4  # of the figure's height
CELL_SHARE = 0.75  # the most of its cell that a figure takes; the rest is room to move in
TURN = 0.15  # radians a frame
SCORE = 0.95


def draw_figure(image: Image, box: Floats, number: int) -> None:
    """Legs, a body and a head that fill the box, in colours that go with the number."""
    corner, size = box[:2], box[2:] - box[:2]
    for centre, radii, colour in (
        ((0.5, 0.72), (0.36, 0.28), np.multiply(colour_of(3 * number + 1), 0.4)),
        ((0.5, 0.4), (0.5, 0.26), np.array(colour_of(number))),
        ((0.5, 0.1), (0.25, 0.1), np.array([120, 150, 200])),
    ):
        outline = (corner + size * centre).tolist(), (2 * size * radii).tolist(), 0
        cv2.ellipse(image, outline, colour.tolist(), cv2.FILLED)


class Crowd:
    """Each figure circles in its own cell of a grid, so none hides another."""

    def __init__(self, count: int, size: tuple[int, int]) -> None:
        height, width = size
        columns = max(
            range(1, count + 1),
            key=lambda n: min(width / n / WIDTH_SHARE, height / math.ceil(count / n)),
        )
        cell = np.array([width / columns, height / math.ceil(count / columns)])
        shape = np.array([WIDTH_SHARE, 1])
        self._size = shape * min(HEIGHT_SHARE * height, *(CELL_SHARE * cell / shape))
        self._radius = min(*(cell - self._size) / 2, self._size[0] / 3)
        rows, places = np.divmod(np.arange(count), columns)
        self._centres = (np.column_stack([places, rows]) + 0.5) * cell
        self.boxes = np.zeros((count, 4), np.float32)

    def draw(self, image: Image, frame: int) -> None:
        angles = TURN * frame + np.arange(len(self._centres))
        centres = self._centres + self._radius * np.column_stack([np.cos(angles), np.sin(angles)])
        self.boxes[:] = np.hstack([centres - self._size / 2, centres + self._size / 2])
        for number, box in enumerate(self.boxes):
            draw_figure(image, box, number)

    def seen_by(self, parts: Parts) -> Parts:
        """The detector does all its work, but answers with the figures that were last drawn."""
        detector: Any = parts.detector
        count = len(self.boxes)
        classes = np.full(count, 0 if parts.wanted is None else parts.wanted[0])

        def detect(*arguments: object, **options: object) -> Detections:
            detector.detect(*arguments, **options)
            return Detections(self.boxes.copy(), np.full(count, SCORE, np.float32), classes)

        wrapped: Any = Wrapped(detector, detect=detect)
        return replace(parts, detector=wrapped)
