"""Matching by the deep association net."""

from dataclasses import dataclass

import numpy as np

from masktrail.arrays import Floats, Ints
from masktrail.backends.base import Runner
from masktrail.boxes import box_iou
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
_OBVIOUS_LEAD = 0.25  # in IoU, over every rival


@dataclass(frozen=True)
class NetMatcher:
    runner: Runner
    image_runner: Runner

    def match(
        self, table: TrackTable, rows: Ints, detections: Detections, cues: Cues | None
    ) -> Verdict:
        if cues is None and (verdict := _plain_verdict(table, rows, detections)):
            return verdict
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


def _plain_verdict(table: TrackTable, rows: Ints, detections: Detections) -> Verdict | None:
    """The answer, without the net, if each visible track simply has its own detection."""
    shown = table.visible[rows].nonzero()[0]
    if len(shown) != len(detections) or not len(shown):
        return None
    overlaps = box_iou(table.boxes.take(rows, axis=0), detections.boxes)
    tracks = overlaps.argmax(axis=0)
    best = overlaps[tracks, np.arange(len(tracks))]
    close_rivals = np.count_nonzero(overlaps > best - _OBVIOUS_LEAD) - len(best)
    matched = tracks.argsort()
    if close_rivals or np.count_nonzero((best < _OBVIOUS_IOU) | (tracks[matched] != shown)):
        return None
    novelty = np.ones(len(detections))
    return Verdict(shown, matched, detections.boxes[matched], np.zeros(len(rows)), novelty)
