"""The association net's inputs. They do not change when a scene is scaled.

With a few dozen objects, time goes by the number of NumPy calls. So features are built as rows
of one array, which is squashed at once, and fixed matrices stand for the linear steps.
"""

import math
from dataclasses import dataclass

import numpy as np

from masktrail.arrays import Floats, Ints
from masktrail.boxes import touching_pairs, true_cells
from masktrail.detections import Detections
from masktrail.tracking.context import CONTEXT_FEATURES, pair_context
from masktrail.tracking.cues import Cues, similarities
from masktrail.tracking.gate import MAX_PARTNERS, gate
from masktrail.tracking.matching import OTHER_CLASS_IOU, class_fits
from masktrail.tracking.motion import TO_BOX, TO_POSE, dead_reckoning
from masktrail.tracking.table import TrackTable

NODE_FEATURES, PAIR_FEATURES = 49, 53 + CONTEXT_FEATURES
BLENDED_BOXES = 4  # the detection, the track's box, and the two filters' predictions
PAIR_IOU = 0  # the column that holds the plain IoU of a track's box with a detection
TRACK_GAP = 1  # the column that holds log(0.4 + seconds since a track's latest detection)


def _diagonal(*blocks: Floats) -> Floats:
    matrix = np.zeros((4 * len(blocks), 4 * len(blocks)))
    for index, block in enumerate(blocks):
        matrix[4 * index : 4 * index + 4, 4 * index : 4 * index + 4] = block
    return matrix


# A track has four guesses of its object: its box, its two filters and its latest detection.
# These take the stored guesses, or a detection, to 16 numbers of poses and then 16 of boxes.
_SAME = np.eye(4)
_FROM_GUESSES = np.hstack(
    [_diagonal(TO_POSE, _SAME, _SAME, TO_POSE), _diagonal(_SAME, TO_BOX, TO_BOX, _SAME)]
).T
_FROM_DETECTION = np.hstack([TO_POSE] * 4 + [_SAME] * 4).T
_POSES, _FILTERS, _BOXES = slice(0, 16), slice(4, 12), slice(16, 32)
_SIGNED = np.array([1, 2, 3, 4, 8, 10, 11, 12, 27])  # errors whose direction tells something
_UNSIGNED = np.array([0, 4, 8, 12, *range(16, 32)])

# For each row of `_track_history`: the value above which it is seen on a logarithmic scale.
_HISTORY_UNITS = np.array(
    [0.05, 1, 3, 0.3, 6, 0.4, 0.3, 0.3, 0.07, 0.07, 0.3, 0.2, 0.2, 0.5, 0.01, 0.01]
    + [0.04] * 8
    + [0.3] * 8
)[:, None]
_HISTORY_LIMITS = np.array([10, 10, 200, 1, 100, 5] + [10] * 26)[:, None]
_SCENE_ROWS = np.array([9, 16, 20, 22])  # scores and errors, averaged over the current tracks


@dataclass(frozen=True)
class NetInputs:
    """The N nodes (T tracks, then D detections) and the P pairs that passed the gate."""

    nodes: Floats  # (N, NODE_FEATURES)
    pairs: Floats  # (P, PAIR_FEATURES)
    pair_nodes: Ints  # (2, P): track, detection
    node_pairs: Ints  # (MAX_PARTNERS, N): pairs counted from 1, then zeros


def describe(
    table: TrackTable, rows: Ints, detections: Detections, cues: Cues | None
) -> tuple[NetInputs, Floats]:
    """The net's inputs, and each track's boxes for the blend, as (T, BLENDED_BOXES - 1, 4)."""
    count, scores = len(rows), detections.scores
    states = table.states.take(rows, axis=0).reshape(count, 16)
    stored = table.boxes.take(rows, axis=0), states[:, :8], table.detected_boxes.take(rows, axis=0)
    guesses = _FROM_GUESSES.dot(np.concatenate(stored, axis=1).T)
    found = _FROM_DETECTION.dot(detections.boxes.T)
    both = np.concatenate([guesses, found], axis=1)
    areas = np.maximum(both[2] * both[3], 1e-9)
    sizes = np.sqrt(areas)

    nodes = np.zeros((NODE_FEATURES, len(areas)), np.float32)
    history = _track_history(table, rows, states.T[8:] / sizes[:count])
    nodes[:40, :count] = _track_features(table, history)
    overlaps = _place(nodes[40:], both, areas, scores, float(table.frame_size[0]))

    centres = guesses[_POSES].reshape(4, 4, count)[:, :2]
    if cues is not None:
        centres = np.concatenate([centres, dead_reckoning(table, rows)[0].T[None]])
    priorities = 1 if cues is None else scores
    passed = gate(centres, guesses[2:4], found[:4], history[0], history[4], priorities)
    other_class = ~class_fits(table, rows, detections)
    if np.count_nonzero(other_class):
        passed &= ~other_class | (overlaps[:count] >= OTHER_CLASS_IOU)
    tracks, matched = true_cells(passed)
    pair_nodes = np.array([tracks, matched + count])

    errors = found.take(matched, axis=1) - guesses.take(tracks, axis=1)
    errors /= sizes[pair_nodes[1]]
    past = history.take(tracks, axis=1)
    pairs = np.zeros((PAIR_FEATURES, len(tracks)), np.float32)
    pairs[PAIR_IOU] = overlaps[tracks, matched]
    pairs[1] = pairs[PAIR_IOU] * 5 - 2
    pairs[2:22] = np.log(np.abs(errors.take(_UNSIGNED, axis=0)) * 12 + 0.35)
    pairs[22:30] = np.log(np.abs(errors[_FILTERS]) / (past[16:24] * 3 + 0.03) + 0.35)
    pairs[30:39] = np.tanh(errors.take(_SIGNED, axis=0) * 4)
    pairs[39:41] = (past[8:10] + (scores[matched] - 1)) * 4
    pairs[41:43] = pairs[33:35] * nodes[32:34].take(tracks, axis=1)  # ahead of the prediction
    pairs[43] = pairs[37] * nodes[32, tracks]  # it moved the way it was heading
    pairs[44] = other_class[tracks, matched]
    if cues is not None and len(tracks):
        likeness = similarities(table, rows, cues)
        pairs[45:51] = likeness[tracks, matched].reshape(-1, 6).T
        pairs[51] = cues.mask_iou[tracks, matched] * 3
        pairs[52] = 1
        pairs[53:] = pair_context(table, rows, found[:4].T, likeness[..., 0], tracks, matched)

    inputs = NetInputs(
        nodes.T.copy(), pairs.T.copy(), pair_nodes, _node_pairs(pair_nodes, len(areas))
    )
    return inputs, guesses[_BOXES][:12].T.reshape(count, BLENDED_BOXES - 1, 4)


def _track_history(table: TrackTable, rows: Ints, velocities: Floats) -> Floats:
    """(32, T) raw values. The last 16 are the filters' usual errors and their velocities."""
    detected_at, misses, followed = (
        table.detected_at[rows],
        table.misses[rows],
        table.followed[rows],
    )
    gaps = table.time - detected_at
    plain = np.array(
        [
            gaps,
            gaps,
            misses,
            misses == 0,
            table.hits[rows],
            detected_at - table.born_at[rows],
            table.ids[rows] == 0,
            table.visible[rows],
            1 - table.scores[rows],
            1 - table.usual_scores[rows],
            followed,
            table.confidence[rows],
            table.least_confidence[rows] * followed,
            table.disputes[rows],
        ],
        np.float64,
    )
    variances = table.covariances.take(rows, axis=0)[:, 0, :, 0].T
    errors = table.usual_errors.take(rows, axis=0).reshape(-1, 8).T
    return np.concatenate([plain, variances, errors, velocities])


def _track_features(table: TrackTable, history: Floats) -> Floats:
    features = np.empty((40, history.shape[1]))
    np.log(np.minimum(np.abs(history), _HISTORY_LIMITS) / _HISTORY_UNITS + 0.4, out=features[:32])
    np.tanh(history[24::4] * 3, out=features[32:34])
    current = history[3]
    count = np.count_nonzero(current)
    features[34:38] = (features.take(_SCENE_ROWS, axis=0) @ current / max(count, 1))[:, None]
    features[38] = math.log(min(float(table.time - table.keyframe_at), 2) + 0.02) + 2
    features[39] = math.log1p(count) / 2 - 1
    return features


def _place(features: Floats, both: Floats, areas: Floats, scores: Floats, width: float) -> Floats:
    """Fill 9 rows with how each node lies among the detections. Returns their IoU, as (N, D)."""
    count = len(areas) - len(scores)
    boxes, low, high = both[16:20], both[16:18], both[18:20]
    nodes, found = touching_pairs(boxes, boxes[:, count:])
    own, other = boxes.take(nodes, axis=1), boxes.take(found + count, axis=1)
    sides = np.minimum(own[2:], other[2:]) - np.maximum(own[:2], other[:2])
    shared, own_areas, other_scores = sides[0] * sides[1], areas[nodes], scores[found]
    shares, overlaps = shared / own_areas, shared / (areas[found + count] + own_areas - shared)

    # Of two objects on the ground, the one whose box ends lower is nearer.
    in_front = other[3] > own[3] + 0.03 * both[3][nodes]
    np.maximum.at(features[0], nodes, (shares * in_front * (2 * other_scores)).astype(np.float32))
    features[1] = (both[3] - 2.4 * both[2]) / (both[3] + both[2] + 1e-9) * 2
    if width:
        margins = np.minimum(low[0], width - high[0]) / (both[2] + 1e-9)
        features[2] = np.minimum(np.maximum(0.5 - margins, 0), 2)

    by_node = np.zeros((len(areas), len(scores)))
    by_node[nodes, found] = overlaps
    features[3, count:] = 1
    features[4, count:] = scores * 4 - 3
    features[5, count:] = np.log(7.5 - 7.35 * scores)
    features[6, count:] = by_node[count:].dot(scores) - scores
    stronger = 2.0 * (other_scores > np.concatenate([np.full(count, np.inf), scores])[nodes])
    np.maximum.at(features[7], nodes, (overlaps * stronger).astype(np.float32))
    np.maximum.at(features[8], nodes, (shares * stronger).astype(np.float32))
    return by_node


def _node_pairs(pair_nodes: Ints, nodes: int) -> Ints:
    owners = pair_nodes.ravel()
    order = owners.argsort(kind="stable")
    ranked = owners[order]
    table = np.zeros((MAX_PARTNERS, nodes), np.int64)
    slots = np.arange(len(ranked)) - ranked.searchsorted(ranked)
    table[slots, ranked] = order % max(pair_nodes.shape[1], 1) + 1
    return table
