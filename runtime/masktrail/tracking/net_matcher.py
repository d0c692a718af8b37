"""Matching by the deep association net."""

from dataclasses import dataclass

import numpy as np

from masktrail.arrays import Bools, Floats, Ints
from masktrail.backends.base import Runner
from masktrail.detections import Detections
from masktrail.tracking.cues import Cues
from masktrail.tracking.features import NetInputs, describe, pair_overlaps
from masktrail.tracking.matching import Verdict, assign
from masktrail.tracking.table import TrackTable

GRAPH = "association"
OUTPUTS = ("gains", "blend", "presence", "novelty")
_OBVIOUS_IOU = 0.7


@dataclass(frozen=True)
class NetMatcher:
    runner: Runner

    def match(
        self, table: TrackTable, rows: Ints, detections: Detections, cues: Cues | None
    ) -> Verdict:
        return self.decide(*describe(table, rows, detections, cues))

    def decide(self, inputs: NetInputs, pair_boxes: Floats) -> Verdict:
        answer = self.runner.run(vars(inputs))
        shape = len(inputs.tracks), len(inputs.detections)
        gains, pairs = np.zeros(shape), np.zeros(shape, np.int64)
        gains[inputs.pair_tracks, inputs.pair_detections] = np.where(
            _is_obvious(inputs), 1, answer["gains"]
        )
        pairs[inputs.pair_tracks, inputs.pair_detections] = np.arange(len(inputs.pairs))
        tracks, matched = assign(gains)
        chosen = pairs[tracks, matched]
        found = pair_boxes[chosen, 0]
        boxes = found + (answer["blend"][chosen] * (pair_boxes[chosen] - found[:, None])).sum(1)
        # Edges are blended apart, so those of boxes far from each other could cross.
        boxes = np.where((boxes[:, 2:] > boxes[:, :2]).all(axis=1, keepdims=True), boxes, found)
        return Verdict(tracks, matched, boxes, answer["presence"], answer["novelty"])


def _is_obvious(inputs: NetInputs) -> Bools:
    """Pairs with no rival and a good overlap. They hold even in scenes unlike the net's training."""
    rivals = (
        inputs.track_pairs[inputs.pair_tracks, 1]
        + inputs.detection_pairs[inputs.pair_detections, 1]
    )
    obvious: Bools = (rivals == 0) & (pair_overlaps(inputs) > _OBVIOUS_IOU)
    return obvious
