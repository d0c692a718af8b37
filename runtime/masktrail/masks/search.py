"""Extra care in finding objects, most of it for those added by hand, which no detector helps."""

from collections.abc import Callable

import numpy as np

from masktrail.arrays import Floats
from masktrail.boxes import box_centres, box_sizes
from masktrail.masks.candidate import Candidate
from masktrail.tracking.tracks import Tracks

Look = Callable[[Floats], list[Candidate]]  # for the object, in each of these boxes

_DOUBTFUL = 0.85  # confidence
_IN_THE_OPEN = 0.85
_SIZE_KEPT = 0.98  # from one frame to the next
_WIDER = 1.4
_PROBE_AFTER = 0.2  # seconds
_PAUSE = 3  # frames from one look at the whole frame to the next
_PROBES = 3  # in each frame
_PROBE_REFINEMENTS = 2
_PROBE_CONFIDENCE = 0.8
_PLASTIC = 1.324717957  # its powers spread points evenly over a plane, however many are taken
_SPREAD_RATE = 3.0  # object sizes a second


class Seeker:
    """Looks again for objects that were added by hand."""

    def __init__(self, tracks: Tracks) -> None:
        self._tracks = tracks
        self.open_sizes = box_sizes(tracks.boxes)  # by row: when nothing hid the object
        self.turn = 0  # counts frames

    def look_again(self, row: int, found: Candidate, look: Look) -> Candidate:
        tracks = self._tracks
        if found.confidence < tracks.settings.visible_confidence:
            # Its box shrank as it went into hiding, so look for it at its size in the open.
            box = box_centres(tracks.boxes[row]) + self.open_sizes[row] * [[-0.5], [0.5]]
            found = search_afield(found, look, box.ravel(), tracks.unseen_for[row], self.turn)
        found = second_look(found, look)
        if found.confidence >= _IN_THE_OPEN:
            size = box_sizes(found.box)
            self.open_sizes[row] = np.maximum(size, self.open_sizes[row] * _SIZE_KEPT)
        return found

    def look_everywhere(self, found: Candidate, look: Look) -> Candidate:
        """For a network that can take the whole frame as an object's box."""
        if found.confidence < self._tracks.settings.visible_confidence and not self.turn % _PAUSE:
            (found,) = look(np.array([[0.0, 0.0, *found.frame_size[::-1]]]))
        cover_mask(found)
        return found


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
    if found.patch.mask.size:
        (x1, y1, x2, y2), (left, top, right, bottom) = found.box.tolist(), found.patch.corners
        found.box = np.array([min(x1, left), min(y1, top), max(x2, right), max(y2, bottom)], float)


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
