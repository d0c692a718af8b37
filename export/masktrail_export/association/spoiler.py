"""Makes good detections as bad as a detector's on video that it has not seen."""

import numpy as np
from numpy.random import Generator

from masktrail.arrays import Floats, Ints
from masktrail.boxes import box_sizes
from masktrail.detections import Detections
from masktrail_export.association.occlusion import Drift, Sight
from masktrail_export.association.scenes import Scene, Shot

_GHOSTS = 4


class Spoiler:
    """One imaginary detector.

    `severity` 0 changes nothing but for the obstacles, 1 is a good detector on new video, and
    2 a small one. With `modal`, boxes tend to cover only what shows. `merging` is the chance that
    a box also takes in an object that is half hidden behind its own.
    """

    def __init__(
        self, scene: Scene, random: Generator, severity: float, modal: bool, merging: float = 0
    ) -> None:
        count = len(scene.shots[0].truth)
        self._random, self._severity, self._merging = random, severity, merging
        self._modal = random.uniform(0.4, 1) if modal else 0.0
        self._hidden_limit = 0.95 - 0.22 * severity
        self._duplicates = severity * random.uniform(0, 0.03) * (1 + modal)
        self._luck = Drift(random, (count, 2), life=random.uniform(0.2, 0.7))
        self._bias = Drift(random, (count, 4), life=random.uniform(0.15, 0.6))
        self._noise = severity * random.uniform(0.5, 1.3)
        self._difficulty = random.exponential(0.04, count)
        self._classes = random.integers(random.choice([1, 1, 1, 2, 5]), size=count + 1)
        # Detectors are calibrated differently, and some are sure of nearly everything.
        self._score_scale = random.choice([1, 1, 1, 1, random.uniform(0.85, 1.25)])
        self._flicker = random.uniform(0, 0.15) * (self._classes.max() > 0)

        # Things that look like objects now and then: old detections that stay where they were.
        boxes = np.concatenate([shot.boxes for shot in scene.shots] + [np.array([[0, 0, 9, 9]])])
        self._ghosts = boxes[random.integers(len(boxes), size=_GHOSTS)]
        self._ghosts += random.normal(0, 0.1 * scene.size[1], (_GHOSTS, 1)) * [1, 0, 1, 0]
        self._haunting = Drift(random, (_GHOSTS,), life=0.3)
        self._ghost_level = random.uniform(-0.7, -0.1) + 0.15 * severity if severity else -9.0

    def detect(self, shot: Shot, sight: Sight) -> tuple[Detections, Ints]:
        """The detections, and the object that each is of, or -1."""
        random, sources = self._random, shot.sources
        scores = self._scores(shot, sight)
        real = (sources >= 0)[:, None]
        cut = np.where(real, sight.parts[sources] - shot.truth[sources], 0)
        boxes: Floats = shot.boxes + self._modal * cut * random.uniform(0.6, 1, (len(sources), 1))
        if self._merging:
            self._merge(boxes, scores, sources, sight)
        errors = self._bias.at(shot.time)[sources] + 0.45 * random.standard_normal(boxes.shape)
        spread = self._noise * (0.01 + 0.07 * np.maximum(0.9 - scores, 0))[:, None]
        boxes = _moved(boxes, errors * spread * [1.7, 0.8, 1.7, 1])

        twice = (random.random(len(boxes)) < self._duplicates).nonzero()[0]
        twins = _moved(boxes[twice], random.normal(0, 0.15, (len(twice), 4)))
        ghosts = _moved(self._ghosts, random.normal(0, 0.04, (_GHOSTS, 4)))
        ghost_scores = np.minimum(self._ghost_level + 0.3 * self._haunting.at(shot.time), 0.8)
        twin_scores = scores[twice] * random.uniform(0.2, 0.9, len(twice))
        boxes = np.concatenate([boxes, twins, ghosts])
        scores = np.concatenate([scores, twin_scores, ghost_scores])
        sources = np.concatenate([sources, sources[twice], np.full(_GHOSTS, -1)])
        classes = self._classes[sources] + (random.random(len(boxes)) < self._flicker)
        kept = (scores >= 0.1) & (box_sizes(boxes) > 1).all(axis=1)
        scores = np.minimum(scores * self._score_scale, 1)
        found = Detections(boxes.astype(np.float32), scores.astype(np.float32), classes)
        return found[kept], sources[kept]

    def _merge(self, boxes: Floats, scores: Floats, sources: Ints, sight: Sight) -> None:
        behind = (sources >= 0) & (sight.shown[sources] < 0.6) & (sight.clear[sources] > 0.5)
        behind &= self._random.random(len(sources)) < self._merging
        for back, front in np.argwhere(
            behind[:, None] & (sight.occluders[sources, None] == sources)
        ):
            both = boxes[[back, front]]
            union = np.append(both[:, :2].min(axis=0), both[:, 2:].max(axis=0))
            boxes[front] += (union - boxes[front]) * self._random.uniform(0.4, 1)
            scores[front] *= self._random.uniform(0.7, 1)
            scores[back] *= self._random.uniform(0, 0.5)

    def _scores(self, shot: Shot, sight: Sight) -> Floats:
        luck = self._luck.at(shot.time) + 0.3 * self._random.standard_normal((len(sight.shown), 2))
        hidden = 1 - sight.shown + 0.25 * luck[:, 0]
        fading = min(self._severity, 1) / (1 + np.exp((self._hidden_limit - hidden) / 0.1))
        kept = (1 - fading * (sight.shown < 0.9)) * np.clip(sight.clear * 2.5 - 0.6, 0, 1)
        losses = self._severity * self._difficulty * np.exp(0.7 * luck[:, 1])
        # Doubtful detections suffer most.
        worse = kept[shot.sources] * (shot.scores - losses[shot.sources] * (5 - 4.6 * shot.scores))
        return np.where(shot.sources >= 0, worse, shot.scores * (1 - 0.1 * self._severity))


def _moved(boxes: Floats, shares: Floats) -> Floats:
    """Move each edge by a share of the box's size."""
    moved: Floats = boxes + shares * np.tile(box_sizes(boxes), 2)
    return moved
