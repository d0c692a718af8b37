"""Clean a teacher's boxes by tracking them, with hindsight."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from masktrail.arrays import Floats, Ints
from masktrail.backends.select import open_backend
from masktrail.boxes import box_iou
from masktrail.detections import Detections
from masktrail.detectors.suppression import without_duplicates
from masktrail.tracking.matchers import open_matcher
from masktrail.tracking.settings import TrackSettings
from masktrail.tracking.tracks import Tracks

_SURE, DOUBTFUL = 0.5, 0.3
_FEWEST_SIGHTINGS = 3
_LONGEST_FILLED_GAP = 2  # frames
_SAME_OBJECT = 0.7  # IoU
# By overlap alone, so that the labels owe nothing to our weights and their terms.
_TRACKING = TrackSettings(
    association="iou",
    start_score=DOUBTFUL,
    sure_score=DOUBTFUL,
    lost_for=1,
    max_objects=1024,
    shift_from_boxes=False,
)


class Sighting(NamedTuple):
    frame: int
    box: Floats
    score: float
    kind: int


class Cleaned(NamedTuple):
    boxes: Floats
    classes: Ints
    unsure: Floats


def clean(times: Sequence[float], answers: Sequence[Detections]) -> list[Cleaned]:
    """A track that is often sure is believed throughout, in one class and with short gaps filled.

    The other tracks are left open if they were ever likely, and are background if not.
    """
    sure: list[list[list[float]]] = [[] for _ in times]
    unsure: list[list[Floats]] = [[] for _ in times]
    for track in _link(times, answers):
        scores = np.array([item.score for item in track])
        sure_count = np.count_nonzero(scores >= _SURE)
        if sure_count >= max(len(track) / 4, 2) and len(track) >= _FEWEST_SIGHTINGS:
            kind = int(np.bincount([item.kind for item in track], scores).argmax())
            for item in track:
                sure[item.frame].append([*item.box, kind])
            for frame, box, gap in _gaps(track):
                if gap <= _LONGEST_FILLED_GAP:
                    sure[frame].append([*box, kind])
                else:
                    unsure[frame].append(box)
        elif sure_count or scores.mean() >= DOUBTFUL:
            for item in track:
                unsure[item.frame].append(item.box)
    return [_settled(*frame) for frame in zip(sure, unsure, strict=True)]


def _link(times: Sequence[float], answers: Sequence[Detections]) -> list[list[Sighting]]:
    tracks = Tracks(_TRACKING, open_matcher(_TRACKING, open_backend("cpu"), None))
    by_row: dict[int, list[Sighting]] = {}
    linked: list[list[Sighting]] = []
    for frame, (time, found) in enumerate(zip(times, answers, strict=True)):
        # One object may be reported in two classes, and in another on the next frame.
        classless = Detections(found.boxes, found.scores, np.zeros(len(found), np.int64))
        merged = without_duplicates(classless, _SAME_OBJECT)
        same = box_iou(merged.boxes, found.boxes) > _SAME_OBJECT
        tracks.predict(time)
        matches = tracks.correct(merged)
        for row, index, born in zip(matches.rows, matches.detections, matches.born, strict=True):
            if born:
                by_row[row] = []
                linked.append(by_row[row])
            kind = found.classes[np.argmax(same[index] * found.scores)]
            by_row[row].append(Sighting(frame, merged.boxes[index], merged.scores[index], kind))
        tracks.settle()
    return linked


def _gaps(track: Sequence[Sighting]) -> Iterator[tuple[int, Floats, int]]:
    """Each frame that a track skips, its box there, and the length of the gap."""
    for before, after in pairwise(track):
        steps = after.frame - before.frame
        for step in range(1, steps):
            box = before.box + (after.box - before.box) * step / steps
            yield before.frame + step, box, steps - 1


def _settled(sure: list[list[float]], unsure: list[Floats]) -> Cleaned:
    table, doubts = np.reshape(sure, (-1, 5)), np.reshape(unsure, (-1, 4))
    found = Detections(table[:, :4], np.ones(len(table)), table[:, 4].astype(np.int64))
    found = without_duplicates(found, _SAME_OBJECT)  # a gap may be filled where another track is
    is_duplicate = box_iou(doubts, found.boxes).max(axis=1, initial=0) > 0.5
    return Cleaned(found.boxes, found.classes, doubts[~is_duplicate])
