"""Score a detector on held-out examples, and fit its scores to the common scale."""

import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from pydantic import BaseModel

from masktrail.arrays import Bools, Floats
from masktrail.boxes import box_areas, box_sizes
from masktrail.detections import Detections
from masktrail_export.hlrnet.examples import Example

_CAUTION = 2.0  # holds the line near the network's own when there are few boxes


class Report(BaseModel):
    """Scores on the held-out images, in percent."""

    images: int
    boxes: int
    ap: float
    ap50: float
    precision: float  # of the boxes that score 0.5 or more, at an IoU of 0.5
    recall: float
    ap50_by_class: dict[str, float]

    def summary(self) -> str:
        lines = [
            f"On {self.boxes} boxes in {self.images} held-out images: AP {self.ap}, "
            f"AP50 {self.ap50}; from a score of 0.5, precision {self.precision}, "
            f"recall {self.recall}"
        ]
        if len(self.ap50_by_class) > 1:
            lines += [f"  AP50 {ap:5}  {name}" for name, ap in self.ap50_by_class.items()]
        return "\n".join(lines)


@dataclass(frozen=True)
class Verdicts:
    ap: float  # COCO's, over IoUs from 0.5 to 0.95
    ap50: float
    ap50_by_class: dict[int, float]
    objects: int
    scores: Floats  # of each box that counts
    right: Bools  # at an IoU of 0.5


def judge(examples: Sequence[Example], answers: Sequence[Detections], classes: int) -> Verdicts:
    truth, found = [], []
    for image, (example, answer) in enumerate(zip(examples, answers, strict=True)):
        for box, kind in zip(example.boxes, example.classes, strict=True):
            truth.append(_annotation(image, box, kind))
        for box in example.unsure:
            truth += [_annotation(image, box, kind, iscrowd=1) for kind in range(classes)]
        for box, kind, score in zip(answer.boxes, answer.classes, answer.scores, strict=True):
            found.append(_annotation(image, box, kind, score=float(score)))
    with redirect_stdout(io.StringIO()):  # pycocotools prints as it works
        sets = (_coco(part, len(examples), classes) for part in (truth, found))
        judged = COCOeval(*sets, "bbox")
        judged.params.areaRng, judged.params.maxDets = [[0, np.inf]], [100]
        judged.evaluate()
        judged.accumulate()
    by_class = judged.eval["precision"][..., 0, 0].mean(axis=1)  # (IoUs, classes); -1 if absent
    present = np.flatnonzero(by_class[0] >= 0)
    pairs = [
        (score, match > 0)
        for image in filter(None, judged.evalImgs)
        for score, match, ignored in zip(
            image["dtScores"], image["dtMatches"][0], image["dtIgnore"][0], strict=True
        )
        if not ignored
    ]
    scores, right = np.reshape(pairs, (-1, 2)).T
    return Verdicts(
        ap=float(by_class[:, present].mean()),
        ap50=float(by_class[0, present].mean()),
        ap50_by_class={int(kind): float(by_class[0, kind]) for kind in present},
        objects=sum(len(example.boxes) for example in examples),
        scores=scores,
        right=right > 0,
    )


def fit_line(logits: Floats, right: Bools) -> tuple[float, float]:
    """Slope and offset of a logistic fit, so that a score says how often such a box is right."""
    rows, usual = np.column_stack([logits, np.ones(len(logits))]), np.array([1.0, 0.0])
    # Steps by a bound on the curvature are shorter than Newton's, but never overshoot.
    inverse, line = np.linalg.inv(rows.T @ rows / 4 + _CAUTION * np.eye(2)), usual
    for _ in range(500):
        errors = (1 + np.tanh(rows @ line / 2)) / 2 - right
        line = line - inverse @ (rows.T @ errors + _CAUTION * (line - usual))
    return max(float(line[0]), 0.1), float(line[1])


def _annotation(image: int, box: Floats, kind: int, **more: float) -> dict[str, Any]:
    place = {"bbox": [*box[:2].tolist(), *box_sizes(box).tolist()], "area": float(box_areas(box))}
    return {"image_id": image, "category_id": int(kind), "iscrowd": 0} | place | more


def _coco(annotations: list[dict[str, Any]], images: int, classes: int) -> Any:
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image} for image in range(images)],
        "categories": [{"id": kind} for kind in range(classes)],
        "annotations": [item | {"id": number} for number, item in enumerate(annotations, 1)],
    }
    coco.createIndex()
    return coco
