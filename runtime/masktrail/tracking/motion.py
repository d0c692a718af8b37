"""Where each track is heading: two Kalman filters for each, in continuous time.

The agile filter takes every measurement and soon forgets its velocity. The steady one takes
detections only, so it keeps its course when a mask leaves with an occluder. Noise is in units
of the object's size, and the four coordinates of a pose are filtered apart.
"""

import numpy as np

from masktrail.arrays import Floats, Ints
from masktrail.tracking.table import TrackTable

AGILE, STEADY = 0, 1

_VELOCITY_LIFE = np.array([[0.8, 0.25, 0.1, 0.1], [6.0, 6.0, 0.7, 4.0]])  # seconds
_ACCELERATION = np.array([[2.3, 3.0, 5.0, 3.0], [0.35, 0.14, 0.04, 0.04]]) ** 2
_WANDER = np.array([[0.3, 0.1, 0.7, 0.05], [0.12, 0.1, 0.12, 0.03]]) ** 2
_FIRST_VELOCITY = np.array([[2.5, 1.0, 0.4, 0.4], [1.8, 0.4, 0.07, 0.07]]) ** 2
_DETECTION_NOISE = np.array([0.025, 0.025, 0.05, 0.03]) ** 2
_FOLLOW_NOISE = np.array([0.04, 0.04, 0.08, 0.06]) ** 2
_FOLLOW_DRIFT = 0.15**2
_FIRST_ERROR = 0.05
_MAX_LOG_SIZE = 20.0

_TO_CENTRE_AND_SIZE = np.array([[0.5, 0, -1, 0], [0, 0.5, 0, -1], [0.5, 0, 1, 0], [0, 0.5, 0, 1]])
_TO_CORNERS = np.linalg.inv(_TO_CENTRE_AND_SIZE)


def to_poses(boxes: Floats) -> Floats:
    poses: Floats = boxes @ _TO_CENTRE_AND_SIZE
    poses[..., 2:] = np.log(np.maximum(poses[..., 2:], 1e-6))
    return poses


def to_boxes(poses: Floats) -> Floats:
    plain = poses.copy()
    plain[..., 2:] = np.exp(np.minimum(poses[..., 2:], _MAX_LOG_SIZE))
    boxes: Floats = plain @ _TO_CORNERS
    return boxes


def pose_units(poses: Floats) -> Floats:
    """What to divide a difference of poses by to have it in object sizes."""
    units = np.ones_like(poses)
    units[..., :2] = np.exp((poses[..., 2:3] + poses[..., 3:]) / 2)
    return units


def begin(table: TrackTable, rows: Ints, boxes: Floats) -> None:
    table.boxes[rows] = table.detected_boxes[rows] = boxes
    table.poses[rows] = to_poses(boxes)[:, None]
    table.covariances[rows, 0] = _DETECTION_NOISE * 2
    table.covariances[rows, 2] = _FIRST_VELOCITY
    table.usual_errors[rows] = _FIRST_ERROR


def advance(table: TrackTable, rows: Ints, elapsed: float) -> None:
    kept = np.exp(-elapsed / _VELOCITY_LIFE)
    reach = _VELOCITY_LIFE * (1 - kept)
    velocities = table.velocities[rows]
    steps = velocities * reach
    table.poses[rows] += steps
    table.velocities[rows] = velocities * kept

    # Until a second detection, only the agile filter can know of any motion.
    agility = np.where(table.hits[rows] < 2, 1, table.confidence[rows])[:, None]
    step = steps[:, STEADY] + agility * (steps[:, AGILE] - steps[:, STEADY])
    table.boxes[rows] = to_boxes(to_poses(table.boxes[rows]) + step)

    covariances = table.covariances[rows]
    pose, cross, velocity = covariances.swapaxes(0, 1)
    push = _ACCELERATION * _VELOCITY_LIFE * (1 - kept**2) / 2
    carried = cross + reach * velocity
    pose += reach * (cross + carried) + (push * reach * elapsed / 3 + _WANDER * elapsed)
    cross[...] = kept * carried + push * reach / 2
    velocity[...] = kept**2 * velocity + push
    table.covariances[rows] = covariances


def move_with_camera(table: TrackTable, rows: Ints, camera: Floats) -> None:
    """Apply a 2x3 affine map. Boxes move and scale with it, and stay upright."""
    linear, shift = camera[:, :2].T, camera[:, 2]
    zoom = np.log(np.maximum(np.hypot(linear[:, 0], linear[:, 1]), 1e-6))

    def moved(poses: Floats) -> Floats:
        return np.concatenate([poses[..., :2] @ linear + shift, poses[..., 2:] + zoom], axis=-1)

    table.poses[rows] = moved(table.poses[rows])
    table.velocities[rows, :, :2] = table.velocities[rows, :, :2] @ linear
    for boxes in (table.boxes, table.detected_boxes):
        boxes[rows] = to_boxes(moved(to_poses(boxes[rows])))


def shift(table: TrackTable, offset: Floats) -> None:
    table.poses[..., :2] += offset
    corners = np.concatenate([offset, offset])
    table.boxes += corners
    table.detected_boxes += corners


def follow(table: TrackTable, rows: Ints, boxes: Floats, confidence: Floats) -> None:
    weight = confidence[:, None]
    noise = np.full((len(rows), 2, 4), np.inf)
    noise[:, AGILE] = _FOLLOW_NOISE / np.maximum(weight**4, 1e-12)
    _measure(table, rows, to_poses(boxes), noise)
    table.boxes[rows] += weight * (boxes - table.boxes[rows])


def correct(table: TrackTable, rows: Ints, boxes: Floats, scores: Floats) -> None:
    # A mask's drift is an error of position, which must not be taken for a burst of speed.
    table.covariances[rows[table.followed[rows]], 0, AGILE] += _FOLLOW_DRIFT
    poses = to_poses(boxes)
    doubt = (1 + 5 * np.maximum(0.9 - scores, 0)) ** 2
    errors = _measure(table, rows, poses, _DETECTION_NOISE * doubt[:, None, None])
    errors = np.minimum(np.abs(errors) / pose_units(poses)[:, None], 0.5)
    rate = np.maximum(1 / (table.hits[rows] + 1), 0.12)[:, None, None]
    table.usual_errors[rows] += rate * (errors - table.usual_errors[rows])
    table.detected_boxes[rows] = boxes


def _measure(table: TrackTable, rows: Ints, poses: Floats, noise: Floats) -> Floats:
    """Update both filters, and return how far off they were."""
    covariances = table.covariances[rows]
    pose, cross, velocity = covariances.swapaxes(0, 1)
    errors: Floats = poses[:, None] - table.poses[rows]
    total = pose + noise
    pose_gain, velocity_gain = pose / total, cross / total
    table.poses[rows] += pose_gain * errors
    table.velocities[rows] += velocity_gain * errors
    velocity -= velocity_gain * cross
    covariances[:, :2] *= (1 - pose_gain)[:, None]
    table.covariances[rows] = covariances
    return errors
