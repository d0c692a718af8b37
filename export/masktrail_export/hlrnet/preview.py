"""A picture of a detector's boxes over the labels, for the user to judge both."""

from collections.abc import Sequence
from typing import cast

import cv2
import numpy as np

from masktrail.arrays import Image
from masktrail.detections import Detections
from masktrail.sources.image_file import read_image
from masktrail_export.hlrnet.examples import Example

_CELL = 640, 480
_ACROSS = 2
_WHITE, _GREEN = (255, 255, 255), (60, 255, 60)


def draw_preview(
    examples: Sequence[Example], answers: Sequence[Detections], labels: Sequence[str]
) -> Image:
    """Labels are white, and the detector's boxes green."""
    cells = [_draw(*pair, labels) for pair in zip(examples, answers, strict=True)]
    cells += [np.zeros_like(cells[0])] * (-len(cells) % _ACROSS)
    rows = [np.hstack(cells[start : start + _ACROSS]) for start in range(0, len(cells), _ACROSS)]
    return np.vstack(rows)


def _draw(example: Example, found: Detections, labels: Sequence[str]) -> Image:
    zoom = np.divide(_CELL, example.size).min()
    cell = cv2.warpAffine(read_image(example.path), zoom * np.eye(2, 3), _CELL)
    for box in (example.boxes * zoom).astype(int).tolist():
        cv2.rectangle(cell, box[:2], box[2:], _WHITE, 2)
    for row, box in enumerate((found.boxes * zoom).astype(int).tolist()):
        text = f"{labels[found.classes[row]]} {found.scores[row]:.2f}"
        cv2.rectangle(cell, box[:2], box[2:], _GREEN)
        cv2.putText(
            cell, text, (box[0], max(box[1] - 3, 10)), cv2.FONT_HERSHEY_SIMPLEX, 0.4, _GREEN
        )
    return cast(Image, cell)
