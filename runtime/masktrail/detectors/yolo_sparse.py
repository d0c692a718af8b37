"""Run the two graphs of `yolo_cut`. Boxes are worked out only where a wanted class scores."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from masktrail.arrays import Array, Bools, Floats, Image, Ints
from masktrail.backends.base import Runner
from masktrail.detections import Detections
from masktrail.detectors.base import LOWEST_SCORE
from masktrail.detectors.letterbox import Letterbox

_LOWEST_LOGIT = math.log(LOWEST_SCORE / (1 - LOWEST_SCORE))
_DOWN, _ACROSS = np.mgrid[-1:2, -1:2].reshape(2, 9)


@dataclass(frozen=True)
class SparseYolo:
    trunk: Runner
    boxes: Runner
    letterbox: Letterbox
    in_int8: bool

    def find(self, canvas: Image, wanted: Bools, floor: float = _LOWEST_LOGIT) -> Detections:
        """Every cell whose best class is wanted, with its box in the canvas's pixels."""
        maps = self.trunk.run(trunk_input(canvas))
        inputs: dict[str, Array] = {}
        places, logits = [], []
        for level in range(len(self.boxes.outputs)):
            scored, features = maps[f"logits{level}"][0], maps[f"features{level}"][0]
            rows, columns = _chosen_cells(scored, wanted, floor)
            inputs[f"patches{level}"], inputs[f"around{level}"] = _patches(features, rows, columns)
            stride = np.full(len(rows), len(canvas) / scored.shape[1])
            places.append(np.column_stack([columns + 0.5, rows + 0.5, stride]))
            logits.append(scored[:, rows, columns].T)
        place, logit = np.concatenate(places), np.concatenate(logits)
        if not len(place):
            return Detections.from_rows([])
        reach = _distances(np.concatenate([*self.boxes.run(inputs).values()]))
        boxes = (np.tile(place[:, :2], 2) + reach * (-1, -1, 1, 1)) * place[:, 2:]
        scores = (1 + np.tanh(logit.max(axis=1) / 2)) / 2  # a sigmoid that can't overflow
        return Detections(boxes, scores, logit.argmax(axis=1))


def trunk_input(canvas: Image) -> dict[str, Array]:
    return {"image": cv2.cvtColor(canvas, cv2.COLOR_BGR2BGRA)[None]}


def _chosen_cells(logits: Floats, wanted: Bools, floor: float) -> tuple[Ints, Ints]:
    table = logits.reshape(len(logits), -1)
    cells = np.flatnonzero(table.max(axis=0) >= floor)
    return np.divmod(cells[wanted[table[:, cells].argmax(axis=0)]], logits.shape[2])


def _patches(features: Floats, rows: Ints, columns: Ints) -> tuple[Floats, Ints]:
    """What two 3 x 3 convolutions read to reach these cells.

    First the features around each of their neighbours, (channels, neighbours, 9). Then which
    neighbours each cell has, (cells, 9), where one past the last stands for padding.
    """
    channels, height, width = features.shape

    def around(rows: Ints, columns: Ints) -> Ints:
        down, across = rows[:, None] + _DOWN, columns[:, None] + _ACROSS
        inside = (down >= 0) & (down < height) & (across >= 0) & (across < width)
        cells: Ints = np.where(inside, down * width + across, height * width)
        return cells

    near = around(rows, columns)
    neighbours = np.unique(near[near < height * width])
    far = around(*np.divmod(neighbours, width))
    patches = features.reshape(channels, -1).take(far, axis=1, mode="clip")
    patches[:, far == height * width] = 0
    return patches, np.searchsorted(neighbours, near)


def _distances(sides: Floats) -> Floats:
    """To the left, top, right and bottom, in cells: the mean of a distribution over whole cells."""
    logits = sides.reshape(len(sides), 4, -1)
    odds = np.exp(logits - logits.max(axis=2, keepdims=True))
    means: Floats = (odds * np.arange(logits.shape[2])).sum(axis=2) / odds.sum(axis=2)
    return means
