"""What tells a returning object from a newcomer, where there are images."""

import numpy as np

from masktrail.arrays import Bools, Floats, Ints
from masktrail.detections import Detections
from masktrail.tracking import motion
from masktrail.tracking.table import TrackTable

CONTEXT_FEATURES = 20
_LONG_GAP = 1.0  # seconds
_SURE_SCORE = 0.5
_EDGE = 0.3  # object sizes
_RETURN_GAIN = 4.0


def pair_context(
    table: TrackTable, rows: Ints, poses: Floats, likeness: Floats, tracks: Ints, found: Ints
) -> Floats:
    """(CONTEXT_FEATURES, P), for the pairs of rows[tracks] with poses[found].

    `likeness` is (rows, detections, 2 cues).
    """
    rivalry = _rivalry(likeness, table.ids[rows] > 0)[tracks, found].T
    rows, poses = rows[tracks], poses[found]
    last = table.detected_boxes[rows] @ motion.TO_POSE
    centres, travel = motion.dead_reckoning(table, rows)
    course = _course(last, centres, travel, poses, table.time - table.detected_at[rows])
    expected = np.hstack([centres, last[:, 2:]])
    margins = np.vstack([_margins(each, table.frame_size) for each in (poses, last, expected)])
    return np.vstack([rivalry, course, (np.tanh(margins / 1.5) * 2 - 1) * table.frame_size.all()])


def return_priors(table: TrackTable, rows: Ints, detections: Detections) -> Floats:
    """(T, D), to add to the net's gains: newcomers enter at the edge more surely than it thinks.

    So a sure detection inside the frame, roughly on a long lost track's way, is more likely that
    track. One at an edge to which the track's course does not lead is less so.
    """
    lost = table.time - table.detected_at[rows] > _LONG_GAP
    if not lost.any() or not table.frame_size.all():
        return np.zeros((len(rows), len(detections)))
    expected = table.detected_boxes[rows] @ motion.TO_POSE
    expected[:, :2], travel = motion.dead_reckoning(table, rows)
    poses = detections.boxes @ motion.TO_POSE
    misses = np.linalg.norm(poses[:, :2] - expected[:, None, :2], axis=2)
    on_its_way = misses < travel[:, None] + motion.object_sizes(poses) / 2
    at_edge = _margins(poses, table.frame_size) < _EDGE
    inside = _margins(expected, table.frame_size) > _EDGE
    entering = (inside[:, :, None] & at_edge[:, None]).any(axis=0)
    signs = np.where(entering, -1, on_its_way & ~at_edge[0])
    priors: Floats = _RETURN_GAIN * signs * np.outer(lost, detections.scores > _SURE_SCORE)
    return priors


def _rivalry(likeness: Floats, has_id: Bools) -> Floats:
    """Each pair's lead over the detection's and the track's other pairs, however far apart."""
    leads = []
    for axis, rivals in enumerate((likeness * has_id[:, None, None], likeness)):
        padded = np.concatenate([rivals, np.zeros_like(rivals.take([0, 0], axis))], axis)
        ranked = np.sort(padded, axis)
        best, second = ranked.take([-1], axis), ranked.take([-2], axis)
        leads.append(likeness - np.where(rivals < best, best, second))
    return np.concatenate(leads, axis=2) * 2


def _course(last: Floats, centres: Floats, travel: Floats, poses: Floats, gaps: Floats) -> Floats:
    """How a detection lies to the way that the track would have gone at an even pace."""
    sizes = motion.object_sizes(poses)
    planned, actual = ((each[:, :2] - last[:, :2]) @ [1, 1j] for each in (centres, poses))
    slack = 0.3 * sizes + 0.5 * travel
    miss, moved = np.abs(actual - planned), np.abs(actual)
    turned = actual * planned.conj() / ((moved + 0.2 * sizes) * (np.abs(planned) + 0.2 * sizes))
    growth = np.log(np.maximum(poses[:, 3], 1e-3) / np.maximum(last[:, 3], 1e-3))
    descent = (actual.imag + (poses[:, 3] - last[:, 3]) / 2) / np.maximum(poses[:, 3], 1e-3)
    return np.array(
        [
            np.log(miss / sizes + 0.2),
            np.log(miss / slack + 0.2) * 2,
            np.log(travel / sizes + 0.2),
            np.log(moved / sizes / (gaps + 0.2) + 0.2),
            np.log((moved + 0.3 * sizes) / (travel + 0.3 * sizes)) * 2,
            turned.real * 2,
            np.abs(turned.imag) * 2,
            np.tanh(growth * 3) * 2,
            np.tanh(descent) * 2,
            np.tanh(growth * 4) * np.tanh(descent * 3) * 2,  # who comes nearer, grows
        ]
    )


def _margins(poses: Floats, frame_size: Floats) -> Floats:
    """(2, N): the way to the frame's nearest side, and to its top or foot, in object sizes."""
    margins = np.minimum(poses[:, :2], frame_size - poses[:, :2]) - poses[:, 2:] / 2
    in_sizes: Floats = margins.T / motion.object_sizes(poses)
    return in_sizes
