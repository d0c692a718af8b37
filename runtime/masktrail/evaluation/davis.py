"""DAVIS's J&F: the mean of region overlap (J) and boundary agreement (F)."""

import logging
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import cv2
import lap
import numpy as np

from masktrail.arrays import Bools, Floats, Ints
from masktrail.errors import InputError
from masktrail.evaluation.report import Report, Scores
from masktrail.patch import Patch
from masktrail.sources.id_image import VOID

logger = logging.getLogger(__name__)

BOUNDARY_TOLERANCE = 0.008  # of the frame's diagonal
MAX_PROPOSALS = 20


@dataclass(frozen=True)
class _Shape:
    region: Patch
    boundary: Patch
    near_boundary: Patch  # may reach outside the frame


_Track = list[_Shape | None]  # one entry for each frame


def score_from_first_mask(truths: Iterable[Ints], results: Iterable[Ints]) -> Floats:
    """(objects, 2): J and F, 0 to 1, of each object of the first frame. Both inputs are id maps.

    Ids must agree. The first and the last frame are left out, as DAVIS does.
    """
    true_frames, found_frames = _shapes(truths, results, ignore_void=False)
    if len(true_frames) < 3:
        raise InputError("scoring from a first mask needs 3 frames or more")
    scores = [
        _score_track(_track(true_frames[1:-1], object_id), _track(found_frames[1:-1], object_id))
        for object_id in true_frames[0]
    ]
    return np.array(scores).reshape(-1, 2)


def score_without_prompt(truths: Iterable[Ints], results: Iterable[Ints]) -> Floats:
    """(objects, 2): J and F of each true object, under DAVIS's unsupervised rules.

    Each object is matched with at most one proposal, and a proposal left over costs nothing.
    """
    true_frames, found_frames = _shapes(truths, results, ignore_void=True)
    objects = [_track(true_frames, object_id) for object_id in sorted(set().union(*true_frames))]
    if not objects:
        return np.empty((0, 2))
    proposals = [_track(found_frames, object_id) for object_id in _proposal_ids(found_frames)]
    nothing: _Track = [None] * len(true_frames)
    proposals += [nothing] * (len(objects) - len(proposals))
    scores = np.array([[_score_track(true, found) for found in proposals] for true in objects])
    _, chosen, _ = lap.lapjv(1 - scores.mean(axis=2), extend_cost=True)
    matched: Floats = scores[np.arange(len(objects)), chosen]
    return matched


def report_of(scores: Mapping[str, Floats]) -> Report:
    """From each sequence's objects. Pooling weighs every object alike."""
    for name, objects in scores.items():
        if not len(objects):
            raise InputError(f"the labels of {name} show no object")
    sequences = {name: _summary(objects) for name, objects in scores.items()}
    return Report(sequences, _summary(np.concatenate(list(scores.values()))))


def _summary(objects: Floats) -> Scores:
    region, boundary = (100 * objects.mean(axis=0)).tolist()
    return {"J&F": (region + boundary) / 2, "J": region, "F": boundary, "objects": len(objects)}


def _shapes(
    truths: Iterable[Ints], results: Iterable[Ints], *, ignore_void: bool
) -> tuple[list[dict[int, _Shape]], list[dict[int, _Shape]]]:
    true_frames, found_frames = [], []
    found_maps = iter(results)
    for index, truth in enumerate(truths):
        found = next(found_maps, None)
        if found is None or found.shape != truth.shape:
            raise InputError(f"frame {index} has no result of its labels' size")
        void = truth == VOID
        true_frames.append(_shapes_by_id(np.where(void, 0, truth)))
        found_frames.append(_shapes_by_id(np.where(void, 0, found) if ignore_void else found))
    return true_frames, found_frames


def _shapes_by_id(id_map: Ints) -> dict[int, _Shape]:
    return {
        number: _shape_of(id_map == number) for number in np.unique(id_map[id_map > 0]).tolist()
    }


def _shape_of(mask: Bools) -> _Shape:
    # A boundary pixel differs from its neighbour to the right, below, or both.
    padded = np.pad(mask, ((0, 1), (0, 1)), mode="edge")
    boundary = Patch.around(
        (mask != padded[:-1, 1:]) | (mask != padded[1:, :-1]) | (mask != padded[1:, 1:])
    )
    reach = math.ceil(BOUNDARY_TOLERANCE * math.hypot(*mask.shape))
    steps = np.arange(-reach, reach + 1)
    disc = (steps[:, None] ** 2 + steps**2 <= reach**2).astype(np.uint8)
    near = cv2.dilate(np.pad(boundary.mask, reach).astype(np.uint8), disc) > 0
    return _Shape(Patch.around(mask), boundary, Patch(boundary.x - reach, boundary.y - reach, near))


def _track(frames: list[dict[int, _Shape]], object_id: int) -> _Track:
    return [frame.get(object_id) for frame in frames]


def _proposal_ids(frames: list[dict[int, _Shape]]) -> list[int]:
    """The rules allow 20. The largest are kept, a choice that does not look at the labels."""
    areas: Counter[int] = Counter()
    for frame in frames:
        areas.update({number: shape.region.area for number, shape in frame.items()})
    if len(areas) > MAX_PROPOSALS:
        logger.warning("scoring only the %d largest of %d proposals", MAX_PROPOSALS, len(areas))
    return [number for number, _ in areas.most_common(MAX_PROPOSALS)]


def _score_track(true: _Track, found: _Track) -> Floats:
    scores: Floats = np.mean(
        [_score_frame(*pair) for pair in zip(true, found, strict=True)], axis=0
    )
    return scores


def _score_frame(true: _Shape | None, found: _Shape | None) -> tuple[float, float]:
    if true is None or found is None:
        return (1, 1) if true is found else (0, 0)
    precision, recall = _share_near(found, true), _share_near(true, found)
    return true.region.iou(found.region), 2 * precision * recall / max(precision + recall, 1e-9)


def _share_near(shape: _Shape, other: _Shape) -> float:
    length = shape.boundary.area
    return shape.boundary.shared_area(other.near_boundary) / length if length else 1.0
