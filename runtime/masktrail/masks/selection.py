"""Choose between an object's propagated mask and its detected one."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from masktrail.arrays import Array, Bools
from masktrail.backends.base import Backend
from masktrail.boxes import box_iou
from masktrail.masks.candidate import Candidate
from masktrail.masks.settings import Selection
from masktrail.models.store import load_graph


@dataclass(frozen=True)
class Pair:
    propagated: Candidate
    detected: Candidate
    last_area: int  # of the object's mask in the frame before
    score: float  # the detection's


class Selector:
    """It holds no stream state."""

    def __init__(self, criterion: Selection, backend: Backend, folder: Path) -> None:
        self._criterion = criterion
        uses_net = criterion in ("net", "both")
        self._net = load_graph(backend, folder, "selector") if uses_net else None

    def prefers_detected(self, pairs: Sequence[Pair]) -> Bools:
        """With "both", the detected mask has to win by both criteria."""
        choice = np.full(len(pairs), self._criterion != "propagated")
        if self._criterion in ("area", "both"):
            choice &= detected_changes_less(pairs)
        if self._net and pairs:
            scores = self._net.run(selector_inputs(pairs))["scores"]
            choice &= scores[:, 1] > scores[:, 0]
        return choice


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
        own.confidence,
        pair.score,
        own.patch.shared_area(rival.patch) / area,
        np.tanh(np.log(area / (rival.patch.area + 1))),
        np.tanh(abs(np.log(area / (pair.last_area + 1)))),
        box_iou(extent, pair.detected.box[None]).item(),
        box_iou(extent, pair.propagated.box[None]).item(),
        np.log(len(own.crop) / 128),
    ]
