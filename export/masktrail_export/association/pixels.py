"""Stands in for the mask propagator and its cues, since labelled video is scarce.

Each episode draws how good they are, from nearly useless to nearly perfect, so that the net
learns to judge them from the stream.
"""

import numpy as np
from numpy.random import Generator

from masktrail.arrays import Ints
from masktrail.boxes import box_iou, box_sizes
from masktrail.detections import Detections
from masktrail.tracking.cues import Cues
from masktrail.tracking.tracks import Matches, Tracks
from masktrail_export.association.looks import Looks
from masktrail_export.association.occlusion import Drift, Sight
from masktrail_export.association.scenes import Shot

_INWARDS = np.array([1, 1, -1, -1])


class Pixels:
    def __init__(self, random: Generator, objects: int, rows: int) -> None:
        self._random = random
        self._looks = Looks(random, objects)
        self._subjects = np.full(rows, -1)  # the object that each track's mask lies on
        self._offsets = np.zeros((rows, 4))  # of its box from that object's, in box sizes
        self._mood = Drift(random, (rows,), life=0.4)
        self._theft_rate = float(np.exp(random.uniform(np.log(0.3), np.log(6))))  # per second
        self._wander = random.uniform(0.03, 0.22)
        # Some propagators let boxes swell or shrink, by this share of their size in a second.
        self._swelling = random.uniform(-0.4, 1) * random.choice([0, 0, 0.3, 1])
        self._surest = random.uniform(1, 4)
        self._least_shown = random.uniform(0.05, 0.45)
        self._doubt = random.uniform(0.5, 2)
        self._mask_confusion = random.uniform(0.1, 0.6)
        self._mask_spill = random.uniform(0.15, 0.8)
        self._mask_slip = random.uniform(0.1, 0.6)
        self._time = 0.0

    def follow(self, tracks: Tracks, shot: Shot, sight: Sight) -> None:
        random, rows = self._random, tracks.rows
        elapsed, self._time = shot.time - self._time, shot.time
        subjects, boxes = self._subjects[rows], tracks.boxes[rows]
        risk = self._theft_rate * elapsed * (1 - sight.shown[subjects]) ** 2
        stolen = (subjects >= 0) & (random.random(len(rows)) < risk)
        subjects = self._subjects[rows] = np.where(stolen, sight.occluders[subjects], subjects)

        shown = (sight.shown * sight.clear)[subjects]
        wander = self._wander * np.sqrt(elapsed) * (2 - shown[:, None]) * [1, 0.5, 1, 0.5]
        self._offsets[rows] += wander * random.standard_normal((len(rows), 4))
        self._offsets[rows] += self._swelling * elapsed * -_INWARDS * [1, 0.4, 1, 0.4]
        inwards = np.clip(self._offsets[rows] * np.exp(-elapsed / 2) * _INWARDS, -0.8, 0.35)
        self._offsets[rows] = inwards * _INWARDS
        whole = shot.truth[subjects]
        measured = whole + self._offsets[rows] * np.tile(box_sizes(whole), 2)
        near = (subjects >= 0) & (box_iou(boxes, measured).diagonal() > 0.1)
        logits = np.where(near, np.minimum((shown - self._least_shown) * 10, self._surest), -4)
        logits[subjects < 0] = 0.5  # a mask on the background stays there
        logits += self._doubt * self._mood.at(shot.time)[rows]
        tracks.follow(rows, np.where(near[:, None], measured, boxes), 1 / (1 + np.exp(-logits)))

    def cues(
        self, tracks: Tracks, detections: Detections, sources: Ints, shot: Shot, sight: Sight
    ) -> tuple[Cues, Ints]:
        """The cues, and the object that each detection's mask lies on."""
        random, rows = self._random, tracks.rows
        overlaps = np.nan_to_num(box_iou(detections.boxes, shot.truth))
        sources = np.where((sources < 0) & (overlaps.max(1) > 0.25), overlaps.argmax(1), sources)
        hidden = np.where(sources < 0, 1, 1 - sight.shown[sources])
        occluders = np.where(sources < 0, -1, sight.occluders[sources])
        confused = random.random(len(sources)) < self._mask_confusion * hidden**2
        subjects = np.where(confused, occluders, sources)
        appearance, colours = self._looks.vectors(shot.time, subjects, occluders, hidden)
        boxes = box_iou(tracks.boxes[rows], detections.boxes)
        luck = random.random(boxes.shape)
        same = boxes**self._mask_slip * (0.97 - luck**2 * (0.2 + 0.7 * hidden))
        other = boxes * self._mask_spill * luck**2
        masks = np.where(self._subjects[rows, None] == subjects, same, other)
        masks *= (tracks.visible & (tracks.ids > 0))[rows, None]  # others have no mask
        return Cues(appearance, colours, masks, np.ones(len(sources), bool)), subjects

    def reseed(self, tracks: Tracks, matches: Matches, subjects: Ints, shot: Shot) -> None:
        """A matched track's mask is from now on its detection's."""
        self._subjects[matches.rows] = subjects[matches.detections]
        whole = shot.truth[subjects[matches.detections]]
        offsets = (tracks.boxes[matches.rows] - whole) / np.tile(box_sizes(whole), 2)
        self._offsets[matches.rows] = np.nan_to_num(offsets)
