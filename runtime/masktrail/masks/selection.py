"""Choose between an object's propagated mask and its detected one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from masktrail.arrays import Array, Bools
from masktrail.backends.base import Backend
from masktrail.boxes import box_iou
from masktrail.crops import cut, to_window
from masktrail.masks.candidate import Candidate
from masktrail.masks.held import Held
from masktrail.masks.settings import Selection
from masktrail.models.store import load_graph

GRAPH = "selector"
MEASURES = 8  # of each candidate
_SAME_OBJECT_IOU = 0.5


@dataclass(frozen=True)
class Pair:
    propagated: Candidate
    detected: Candidate
    last_area: int  # of the object's mask in the frame before
    score: float  # the detection's


Selector = Callable[[Sequence[Pair]], Bools]  # for each pair, whether the detected mask wins


def open_selector(criterion: Selection, backend: Backend, models: Path) -> Selector:
    """With "both", the detected mask has to win by both criteria."""
    net = load_graph(backend.host, models / GRAPH, GRAPH) if criterion in ("net", "both") else None

    def prefers_detected(pairs: Sequence[Pair]) -> Bools:
        choice = np.full(len(pairs), criterion != "propagated")
        if criterion in ("area", "both"):
            choice &= detected_changes_less(pairs)
        if net and pairs:
            scores = net.run(selector_inputs(pairs))["scores"]
            choice &= scores[:, 1] > scores[:, 0]
        return choice

    return prefers_detected


def blended(pair: Pair) -> Candidate:
    """The detected mask, averaged with the propagated one if both are of one object.

    They err in different places: one has no memory, and the other no fresh box.
    """
    detected, propagated = pair.detected, pair.propagated
    if isinstance(propagated, Held) or detected.patch.iou(propagated.patch) < _SAME_OBJECT_IOU:
        return detected
    part = to_window(detected.window, propagated.window) * len(propagated.claims)
    other = cut(propagated.claims, part, (len(detected.claims),) * 2)
    return replace(detected, claims=cv2.addWeighted(detected.claims, 0.5, other, 0.5, 0))


def detected_changes_less(pairs: Sequence[Pair]) -> Bools:
    """The area criterion: an object's size changes little from one frame to the next."""
    changes = [
        abs(pair.detected.patch.area - pair.last_area)
        < abs(pair.propagated.patch.area - pair.last_area)
        for pair in pairs
    ]
    return np.array(changes, bool)


def selector_inputs(pairs: Sequence[Pair]) -> dict[str, Array]:
    verdicts = [[pair.propagated.verdict, pair.detected.verdict] for pair in pairs]
    measures = [
        [_measures(p.propagated, p.detected, p), _measures(p.detected, p.propagated, p)]
        for p in pairs
    ]
    return {"verdicts": np.array(verdicts, np.float32), "measures": np.array(measures, np.float32)}


def _measures(own: Candidate, rival: Candidate, pair: Pair) -> list[float]:
    area, extent = own.patch.area + 1, own.patch.box[None]
    return [
        own.quality,
        pair.score,
        own.patch.shared_area(rival.patch) / area,
        np.tanh(np.log(area / (rival.patch.area + 1))),
        np.tanh(abs(np.log(area / (pair.last_area + 1)))),
        box_iou(extent, pair.detected.box[None]).item(),
        box_iou(extent, pair.propagated.box[None]).item(),
        np.log(len(own.crop) / 128),
    ]
