"""Where each track is heading: two Kalman filters for each, in continuous time.

The agile filter takes every measurement and soon forgets its velocity. The steady one takes
detections only, so it keeps its course when a mask leaves with an occluder. Noise is in units
of the object's size, and the four coordinates of a pose are filtered apart.
"""

from functools import lru_cache

import numpy as np

from masktrail.arrays import Floats, Ints
from masktrail.tracking.table import TrackTable

AGILE, STEADY = 0, 1
POSE, VELOCITY = 0, 1
TO_POSE = np.array([[0.5, 0, -1, 0], [0, 0.5, 0, -1], [0.5, 0, 1, 0], [0, 0.5, 0, 1]])
TO_BOX = np.linalg.inv(TO_POSE)
_TO_POSES = np.tile(TO_POSE, 2)  # one for each filter

# By filter and coordinate: the agile filter is fitted to dancers, the steady one to walkers.
_VELOCITY_LIFE = np.array([0.8, 0.25, 0.1, 0.1, 6.0, 6.0, 0.7, 4.0])  # seconds
_ACCELERATION = np.array([2.3, 3.0, 5.0, 3.0, 0.35, 0.14, 0.04, 0.04]) ** 2
_WANDER = np.array([0.3, 0.1, 0.7, 0.05, 0.12, 0.1, 0.12, 0.03]) ** 2
_FIRST_VELOCITY = np.array([[2.5, 1.0, 0.4, 0.4], [1.8, 0.4, 0.07, 0.07]]) ** 2
_DETECTION_NOISE = np.tile([0.025, 0.025, 0.05, 0.03], 2) ** 2
_FOLLOW_NOISE = np.array([0.04, 0.04, 0.08, 0.06]) ** 2
_FOLLOW_DRIFT = 0.15**2
_FIRST_ERROR = 0.05
_ERROR_RATES = np.maximum(1 / np.arange(1, 10), 0.12)  # by a track's hits


def object_sizes(poses: Floats) -> Floats:
    """The side of a square with each pose's area."""
    return np.sqrt(np.maximum(poses[:, 2] * poses[:, 3], 1e-9))


def begin(table: TrackTable, rows: Ints, boxes: Floats) -> None:
    table.boxes[rows] = table.detected_boxes[rows] = boxes
    table.states[rows, POSE] = (boxes @ TO_POSE)[:, None]
    table.covariances[rows, 0] = _DETECTION_NOISE.reshape(2, 4) * 2
    table.covariances[rows, 2] = _FIRST_VELOCITY
    table.usual_errors[rows] = _FIRST_ERROR


def advance(table: TrackTable, elapsed: float) -> None:
    """Free rows among the live ones move too: that is quicker than picking out the others."""
    used = table.used
    transition, spreading, noise, to_steps = _dynamics(round(elapsed, 4))
    states, boxes = table.states[used].reshape(-1, 16), table.boxes[used]
    covariances = table.covariances[used].reshape(-1, 24)
    steady_step, agile_lead = states.dot(to_steps[0]), states.dot(to_steps[1])
    # Until a second detection, only the agile filter can know of any motion.
    agility = np.maximum(table.hits[used] < 2, table.confidence[used])[:, None]
    boxes += steady_step + agility * agile_lead
    states[...] = states.dot(transition)
    np.add(covariances.dot(spreading), noise, out=covariances)


@lru_cache(maxsize=32)
def _dynamics(elapsed: float) -> tuple[Floats, Floats, Floats, Floats]:
    """Matrices that take flat states and covariances over a time step, and states to box steps."""
    kept = np.exp(-elapsed / _VELOCITY_LIFE)
    reach = _VELOCITY_LIFE * (1 - kept)
    push = _ACCELERATION * _VELOCITY_LIFE * (1 - kept**2) / 2
    one, zero = np.ones(8), np.zeros(8)
    transition = _by_coordinate([[one, zero], [reach, kept]])
    spreading = _by_coordinate(
        [[one, zero, zero], [2 * reach, kept, zero], [reach**2, kept * reach, kept**2]]
    )
    noise = np.concatenate([(push * reach / 3 + _WANDER) * elapsed, push * reach / 2, push])
    to_steps = np.zeros((2, 16, 4))
    to_steps[0, 12:14] = reach[4:6, None] * TO_BOX[:2]
    to_steps[1, 8:10] = reach[:2, None] * TO_BOX[:2]
    to_steps[1] -= to_steps[0]
    return transition, spreading, noise, to_steps


def _by_coordinate(blocks: list[list[Floats]]) -> Floats:
    """A matrix of diagonal blocks."""
    spread: Floats = np.array(blocks).transpose(0, 2, 1)[..., None] * np.eye(8)[:, None]
    return spread.reshape(8 * len(blocks), -1)


def dead_reckoning(table: TrackTable, rows: Ints) -> tuple[Floats, Floats]:
    """Centres if no track had slowed since its last detection, and how far each has come."""
    gaps = np.minimum(table.time - table.detected_at[rows], 30)[:, None]
    life, states = _VELOCITY_LIFE[4:6], table.states[rows, :, STEADY, :2]
    kept = np.exp(-gaps / life)
    velocities = states[:, VELOCITY] / kept
    centres = states[:, POSE] + velocities * (gaps - life * (1 - kept))
    return centres, np.hypot(*(velocities * gaps).T)


def move_with_camera(table: TrackTable, camera: Floats) -> None:
    """Apply a 2x3 affine map. Boxes move and scale with it, and stay upright."""
    linear, offset = np.zeros((4, 4)), camera[:, 2]
    linear[:2, :2] = camera[:, :2].T
    linear[2, 2], linear[3, 3] = np.hypot(camera[0, :2], camera[1, :2])
    used = table.used
    states = table.states[used].reshape(-1, 4)
    states[...] = states @ linear
    for boxes in (table.boxes[used], table.detected_boxes[used]):
        boxes[...] = boxes @ (TO_POSE @ linear @ TO_BOX)
    shift(table, offset)
    # Over a long zoom, free rows would overflow.
    free = (~table.live[used]).nonzero()[0]
    table.states[free] = table.boxes[free] = table.detected_boxes[free] = 0


def shift(table: TrackTable, offset: Floats) -> None:
    used, corners = table.used, offset.dot(TO_BOX[:2])
    table.states[used, POSE, :, :2] += offset
    table.boxes[used] += corners
    table.detected_boxes[used] += corners


def follow(table: TrackTable, rows: Ints, boxes: Floats, confidence: Floats) -> None:
    weight = confidence[:, None]
    noise = np.full((len(rows), 8), np.inf)  # the steady filter takes no notice
    noise[:, :4] = _FOLLOW_NOISE / np.maximum(weight**4, 1e-12)
    _measure(table, rows, boxes.dot(_TO_POSES), noise)
    table.boxes[rows] += weight * (boxes - table.boxes[rows])


def restore_sizes(table: TrackTable, rows: Ints) -> None:
    """Give boxes the steady filter's size: a mask that goes into hiding shrinks its box."""
    poses = table.boxes[rows] @ TO_POSE
    poses[:, 2:] = table.states[rows, POSE, STEADY, 2:]
    table.boxes[rows] = poses @ TO_BOX


def correct(table: TrackTable, rows: Ints, boxes: Floats, scores: Floats) -> None:
    if np.count_nonzero(table.followed):
        # A mask's drift is an error of position, which must not be taken for a burst of speed.
        table.covariances[rows[table.followed[rows]], 0, AGILE] += _FOLLOW_DRIFT
    poses = boxes.dot(_TO_POSES)
    doubt = np.maximum(5.5 - 5 * scores, 1)
    errors = _measure(table, rows, poses, (doubt * doubt)[:, None] * _DETECTION_NOISE)
    errors = np.minimum(np.abs(errors) / object_sizes(poses)[:, None], 0.5)
    rate = _ERROR_RATES.take(table.hits[rows], mode="clip")[:, None]
    usual_errors = table.usual_errors.reshape(-1, 8)
    usual = usual_errors.take(rows, axis=0)
    usual_errors[rows] = usual + rate * (errors - usual)
    table.detected_boxes[rows] = boxes


def _measure(table: TrackTable, rows: Ints, poses: Floats, noise: Floats) -> Floats:
    """Update both filters, and return how far off they were. All three arrays are (rows, 8)."""
    # NumPy is several times quicker on whole arrays of one shape than on slices of them.
    states = table.states.take(rows, axis=0).reshape(-1, 2, 8).swapaxes(0, 1).copy()
    covariances = table.covariances.take(rows, axis=0).reshape(-1, 3, 8).swapaxes(0, 1).copy()
    of_pose, shared = covariances[0], covariances[1]
    errors: Floats = poses - states[POSE]
    gains = covariances[:2] / (of_pose + noise)
    states += gains * errors
    covariances[2] -= gains[VELOCITY] * shared
    covariances[:2] *= 1 - gains[POSE]
    table.states.reshape(-1, 2, 8)[rows] = states.swapaxes(0, 1)
    table.covariances.reshape(-1, 3, 8)[rows] = covariances.swapaxes(0, 1)
    return errors
