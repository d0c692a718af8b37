"""Extra care in finding objects, most of it for those added by hand, which no detector helps."""

from collections.abc import Callable

import cv2
import numpy as np

from masktrail.arrays import Floats
from masktrail.boxes import box_centres, box_sizes
from masktrail.masks.candidate import Candidate

Look = Callable[[Floats], list[Candidate]]  # for the object, in each of these boxes

_DOUBTFUL = 0.85  # confidence
_WIDER = 1.4
_PROBE_AFTER = 0.2  # seconds
_PROBES = 3  # in each frame
_PROBE_REFINEMENTS = 2
_PROBE_CONFIDENCE = 0.8
_PLASTIC = 1.324717957  # its powers spread points evenly over a plane, however many are taken
_SPREAD_RATE = 3.0  # object sizes a second


def second_look(found: Candidate, look: Look) -> Candidate:
    """A doubtful mask may be only a part of its object, so try a wider box."""
    if found.confidence < _DOUBTFUL and found.patch.area:
        centre, half = box_centres(found.box), box_sizes(found.box) * _WIDER / 2
        (wider,) = look(np.concatenate([centre - half, centre + half])[None])
        found = max(found, wider, key=lambda item: item.confidence)
    cover_mask(found)
    return found


def cover_mask(found: Candidate) -> None:
    """Widen the box to the mask. One that cuts the mask off would shrink it frame by frame."""
    patch = found.patch
    if patch.area:
        x, y, width, height = cv2.boundingRect(patch.mask.view(np.uint8))
        own = patch.box[[0, 1, 0, 1]] + np.array([x, y, x + width, y + height])
        found.box = np.append(np.minimum(found.box, own)[:2], np.maximum(found.box, own)[2:])


def search_afield(
    found: Candidate, look: Look, box: Floats, lost_for: float, turn: int
) -> Candidate:
    """Try a few other places for an object that is not in `box`, where it was expected."""
    if lost_for <= _PROBE_AFTER:
        return found
    probes = look(probe_boxes(box, lost_for, turn, found.frame_size))
    best = max(found, *probes, key=lambda item: item.confidence)
    for _ in range(_PROBE_REFINEMENTS):  # a probe seldom lies squarely on its object
        (best,) = look(best.box[None])
    return best if best.confidence >= _PROBE_CONFIDENCE else found


def probe_boxes(box: Floats, lost_for: float, turn: int, size: tuple[int, int]) -> Floats:
    """Boxes of the object's size inside the frame, in other places at each turn.

    They lie near where it is expected at first, and in time anywhere.
    """
    frame, half = np.array(size[::-1]), box_sizes(box) / 2
    inset = np.minimum(half / 2, frame / 2)
    centre = box_centres(box).clip(inset, frame - inset)
    reach = _SPREAD_RATE * lost_for * 2 * np.sqrt(half.prod())
    low, high = np.maximum(centre - reach, inset), np.minimum(centre + reach, frame - inset)
    steps = turn * _PROBES + np.arange(_PROBES)[:, None]
    centres = low + (high - low) * (steps / _PLASTIC ** np.array([1, 2]) % 1)
    return np.hstack([centres - half, centres + half])
