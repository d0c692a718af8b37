"""The association net's inputs. They do not change when a scene is scaled or mirrored."""

from dataclasses import dataclass

import numpy as np

from masktrail.arrays import Array, Floats, Ints
from masktrail.boxes import box_areas, box_intersections
from masktrail.detections import Detections
from masktrail.tracking import motion
from masktrail.tracking.cues import Cues, similarities
from masktrail.tracking.gate import MAX_PARTNERS, gate
from masktrail.tracking.matching import OTHER_CLASS_IOU, class_fits
from masktrail.tracking.table import TrackTable

TRACK_FEATURES, DETECTION_FEATURES, PAIR_FEATURES = 37, 8, 53
BLENDED_BOXES = 4  # the detection, the track's box, and the two filters' predictions


@dataclass(frozen=True)
class NetInputs:
    """T tracks, D detections and the P pairs that passed the gate, named as in the graph."""

    tracks: Floats  # (T, TRACK_FEATURES)
    detections: Floats  # (D, DETECTION_FEATURES)
    pairs: Floats  # (P, PAIR_FEATURES)
    pair_tracks: Ints  # (P,)
    pair_detections: Ints  # (P,)
    track_pairs: Ints  # (T, MAX_PARTNERS): pairs counted from 1, then zeros
    detection_pairs: Ints  # (D, MAX_PARTNERS)


def describe(
    table: TrackTable, rows: Ints, detections: Detections, cues: Cues | None
) -> tuple[NetInputs, Floats]:
    """The net's inputs, and for each pair the (BLENDED_BOXES, 4) boxes that the net blends."""
    boxes, gaps = table.boxes[rows], table.time - table.detected_at[rows]
    guesses = np.concatenate(
        [boxes[:, None], motion.to_boxes(table.poses[rows]), table.detected_boxes[rows, None]],
        axis=1,
    )
    everything = np.concatenate([boxes, detections.boxes]).astype(np.float32)
    areas = np.maximum(box_areas(everything), 1e-9)
    shared = box_intersections(everything, everything[len(rows) :])
    overlaps = shared / (areas[:, None] + areas[len(rows) :] - shared + 1e-9)
    placement = _placement(table, everything, shared / areas[:, None], detections)

    fits = class_fits(table, rows, detections)
    passed = gate(guesses, detections.boxes, gaps, table.hits[rows])
    passed &= (fits > 0) | (overlaps[: len(rows)] >= OTHER_CLASS_IOU)
    tracks, found = passed.nonzero()
    pair_boxes = np.concatenate([detections.boxes[found, None], guesses[tracks]], axis=1)
    pairs = _columns(
        *_pair_geometry(table, rows[tracks], pair_boxes),
        (detections.scores[found] - table.scores[rows[tracks]]) * 4,
        np.abs(detections.scores[found] - table.usual_scores[rows[tracks]]) * 4,
        1 - fits[tracks, found],
        _pair_cues(table, rows, cues, tracks, found),
    )
    inputs = NetInputs(
        _columns(*_track_history(table, rows, gaps), placement[: len(rows)]),
        _columns(
            *_rivalry(detections.scores, overlaps[len(rows) :], shared[len(rows) :], areas),
            placement[len(rows) :],
        ),
        pairs,
        tracks,
        found,
        _partner_table(tracks, len(rows)),
        _partner_table(found, len(detections)),
    )
    return inputs, pair_boxes[:, :BLENDED_BOXES]


def pair_overlaps(inputs: NetInputs) -> Floats:
    """(P,): the IoU of each pair's detection with its track's box."""
    return (inputs.pairs[:, 0] + 2) / 4


def _columns(*parts: Array) -> Floats:
    shaped = [part[:, None] if part.ndim == 1 else part for part in parts]
    return np.concatenate(shaped, axis=1, dtype=np.float32)


def _squash(values: Floats, unit: float) -> Floats:
    """Magnitudes, fine below `unit` and logarithmic above it."""
    squashed: Floats = np.log(1 + np.minimum(np.abs(values) / unit, 1e3))
    return squashed


def _partner_table(owners: Ints, count: int) -> Ints:
    order = owners.argsort(kind="stable")
    ranked = owners[order]
    partners = np.zeros((count, MAX_PARTNERS), np.int64)
    partners[ranked, np.arange(len(ranked)) - ranked.searchsorted(ranked)] = order + 1
    return partners


def _placement(table: TrackTable, boxes: Floats, shares: Floats, detections: Detections) -> Floats:
    """For each box: how hidden it is, its shape, and how near the frame's side."""
    sizes = np.maximum(boxes[:, 2:] - boxes[:, :2], 1e-6)
    # Of two objects on the ground, the one whose box ends lower is nearer.
    in_front = detections.boxes[:, 3] > (boxes[:, 3] + 0.03 * sizes[:, 1])[:, None]
    hidden = (shares * in_front * detections.scores).max(axis=1, initial=0)
    border = np.zeros(len(boxes))
    if table.frame_size[0]:
        margins = np.minimum(boxes[:, 0], table.frame_size[0] - boxes[:, 2]) / sizes[:, 0]
        border = np.minimum(np.maximum(0.5 - margins, 0), 2)
    return _columns(hidden * 2, np.tanh(np.log(sizes[:, 1] / sizes[:, 0]) - 0.9), border)


def _rivalry(scores: Floats, overlaps: Floats, shared: Floats, areas: Floats) -> list[Array]:
    """Each detection's score, and the signs that it duplicates another."""
    stronger = scores > scores[:, None]
    np.fill_diagonal(overlaps, 0)
    return [
        scores * 4 - 3,
        np.log(1.02 - scores) + 2,
        overlaps.max(axis=1, initial=0) * 2,
        (overlaps * stronger).max(axis=1, initial=0) * 2,
        (shared * stronger).max(axis=1, initial=0) / areas[len(areas) - len(scores) :] * 2,
    ]


def _track_history(table: TrackTable, rows: Ints, gaps: Floats) -> list[Array]:
    count = len(rows)
    speeds = table.velocities[rows, :, :2] / motion.pose_units(table.poses[rows])[..., :2]
    errors = _squash(table.usual_errors[rows].reshape(count, 8), 0.02) - 1
    misses, usual_scores = table.misses[rows], table.usual_scores[rows] * 4 - 3
    current = misses == 0
    scene = np.empty((count, 6))
    scene[:, :4] = current @ _columns(errors[:, [0, 4, 6]], usual_scores) / max(current.sum(), 1)
    scene[:, 4] = np.log(min(float(table.time - table.keyframe_at), 2) + 0.02) + 2
    scene[:, 5] = np.log1p(current.sum()) / 2 - 1
    followed = table.followed[rows]
    return [
        np.log(np.minimum(gaps, 10) + 0.02) + 2,
        np.minimum(gaps, 6) / 2,
        np.log1p(np.minimum(misses, 200)) / 2,
        current,
        np.log(np.minimum(table.hits[rows], 100)) / 2 - 1,
        np.log(np.minimum(table.detected_at[rows] - table.born_at[rows], 5) + 0.1) / 2,
        table.ids[rows] == 0,
        table.visible[rows],
        table.scores[rows] * 4 - 3,
        usual_scores,
        followed,
        table.confidence[rows],
        table.least_confidence[rows] * followed,
        np.minimum(table.disputes[rows], 4) / 2,
        _squash(speeds.reshape(count, 4), 0.2),
        _squash(table.covariances[rows, 0, :, 0], 0.002) / 2,
        errors,
        scene,
    ]


def _pair_geometry(table: TrackTable, rows: Ints, pair_boxes: Floats) -> list[Array]:
    """How each detection differs from the four guesses of where its track is."""
    count = len(rows)
    poses = motion.to_poses(pair_boxes)
    units = motion.pose_units(poses[:, :1])
    errors = (poses[:, :1] - poses[:, 1:]) / units
    edges = (pair_boxes[:, :1] - pair_boxes[:, 1:]) / units[..., :1]

    planes = np.ascontiguousarray(pair_boxes.T)  # (4 edges, 5 boxes, pairs)
    found, guesses = planes[:, :1], planes[:, 1:]
    sides = np.minimum(found[2:], guesses[2:]) - np.maximum(found[:2], guesses[:2])
    shared = np.maximum(sides[0], 0) * np.maximum(sides[1], 0)
    areas = (planes[2] - planes[0]) * (planes[3] - planes[1])

    headings = np.tanh(table.velocities[rows, :, 0] / units[..., 0] * 3)
    surprise = errors[:, 1:3] / (table.usual_errors[rows] + 0.01)
    return [
        (shared / (areas[:1] + areas[1:] - shared + 1e-9)).T * 4 - 2,
        _squash(edges.reshape(count, 16), 0.03) - 1,
        _squash(errors[:, :, 0], 0.03) - 1,
        _squash(surprise.reshape(count, 8), 1) - 1,
        np.tanh(errors[:, 0, 1:] * 3),
        np.tanh(errors[:, 2, 2:] * 3),
        np.tanh(edges[:, 2, 3] * 3),
        np.tanh(errors[:, 3, :1] * 8) * headings,  # it moved the way it was heading
        np.tanh(errors[:, 1:3, 0] * 4) * headings,  # it is ahead of the prediction, or behind
    ]


def _pair_cues(
    table: TrackTable, rows: Ints, cues: Cues | None, tracks: Ints, found: Ints
) -> Floats:
    if cues is None:
        return np.zeros((len(tracks), 8), np.float32)
    likeness = similarities(table, rows, cues)[tracks, found].reshape(len(tracks), 6)
    return _columns(likeness, cues.mask_iou[tracks, found] * 3, np.ones(len(tracks)))
