"""Matching by the deep association net."""

from dataclasses import dataclass

import numpy as np

from masktrail.arrays import Floats, Ints
from masktrail.backends.base import Runner
from masktrail.detections import Detections
from masktrail.tracking.context import return_priors
from masktrail.tracking.cues import Cues
from masktrail.tracking.features import PAIR_IOU, NetInputs, describe
from masktrail.tracking.matching import Verdict, assign
from masktrail.tracking.returns import with_returns
from masktrail.tracking.table import TrackTable

GRAPH = "association"
FOR_IMAGES = "images"  # a model folder within the net's own, with the weights that take cues
OUTPUTS = ("gains", "blend", "beliefs")
_OBVIOUS_IOU = 0.7


@dataclass(frozen=True)
class NetMatcher:
    runner: Runner
    image_runner: Runner
    costly = True

    def match(
        self, table: TrackTable, rows: Ints, detections: Detections, cues: Cues | None
    ) -> Verdict:
        inputs, guesses = describe(table, rows, detections, cues)
        if cues is not None:
            priors = return_priors(table, rows, detections)
            return decide(self.image_runner, inputs, guesses, detections.boxes, priors)
        verdict = decide(self.runner, inputs, guesses, detections.boxes)
        return with_returns(verdict, table, rows, detections)


def decide(
    runner: Runner, inputs: NetInputs, guesses: Floats, boxes: Floats, priors: Floats | None = None
) -> Verdict:
    answer = runner.run(vars(inputs))
    count, gains = len(guesses), answer["gains"]
    cells = inputs.pair_nodes[0] * len(boxes) + (inputs.pair_nodes[1] - count)  # rising
    if priors is not None:
        gains += priors.take(cells)
    # A good overlap with no rival holds even in a scene unlike any that the net has seen.
    rivals = inputs.node_pairs[1].take(inputs.pair_nodes)
    gains[(inputs.pairs[:, PAIR_IOU] > _OBVIOUS_IOU) & (rivals[0] + rivals[1] == 0)] = 1

    matrix = np.zeros((count, len(boxes)))
    matrix.put(cells, gains)
    tracks, matched = assign(matrix)

    blend = answer["blend"].take(cells.searchsorted(tracks * len(boxes) + matched), axis=0)
    found = boxes.take(matched, axis=0)
    offsets = guesses.take(tracks, axis=0) - found[:, None]
    blended = found + np.einsum("mge,mge->me", blend[:, 1:], offsets)
    if np.count_nonzero(blended[:, 2:] <= blended[:, :2]):  # edges are blended apart
        blended = found
    beliefs = answer["beliefs"]
    return Verdict(tracks, matched, blended, beliefs[:count], beliefs[count:])
