"""How much of each labelled object shows, judged from the boxes alone."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from masktrail.arrays import Floats, Ints
from masktrail.boxes import box_areas, box_intersections
from masktrail_export.association.scenes import Scene, Shot

_LONGEST_VANISHING = 5.5  # seconds


@dataclass(frozen=True)
class Sight:
    """By object of the scene."""

    shown: Floats  # share of the object that no other object covers; 0 when it is not there
    clear: Floats  # share that nothing unlabelled, such as a pillar, covers
    occluders: Ints  # the object that covers most of it, or itself
    parts: Floats  # (objects, 4), a box around what shows


class Drift:
    """Noise of unit variance that changes over `life` seconds, as a model's errors do."""

    def __init__(self, random: Generator, shape: tuple[int, ...], life: float) -> None:
        self._random, self._life, self._time = random, life, 0.0
        self._values: Floats = random.standard_normal(shape)

    def at(self, time: float) -> Floats:
        kept, self._time = np.exp((self._time - time) / self._life), time
        fresh = self._random.standard_normal(self._values.shape)
        values: Floats = kept * self._values + np.sqrt(1 - kept**2) * fresh
        self._values = values
        return values


class Obstacles:
    """Adds a pillar, and spells in which an object is hidden, to what the labels tell."""

    def __init__(self, scene: Scene, random: Generator, amount: float) -> None:
        count, duration = len(scene.shots[0].truth), scene.shots[-1].time
        height, width = scene.size
        left, thickness = random.uniform(0, width), random.uniform(0.02, 0.15) * height
        pillar = np.array([[left, -height, left + thickness, 2 * height]])
        self._pillars = pillar[: int(random.random() < amount)]
        self._hidden_from = random.uniform(0, duration, count)
        spells = random.uniform(0.3, _LONGEST_VANISHING, count)
        self._hidden_until = self._hidden_from + spells * (random.random(count) < amount / 2)

    def hide_known(self, scene: Scene, random: Generator, share: float) -> None:
        """Move the spells to when this share of the objects has been in the scene for a while."""
        times = np.array([shot.time for shot in scene.shots])
        there = np.isfinite([shot.truth[:, 0] for shot in scene.shots])
        first, last = times[there.argmax(axis=0)], times[-1 - there[::-1].argmax(axis=0)]
        self._hidden_from = first + 0.8 + (last - first) * random.random(len(first)) ** 2 * 0.7
        spells = random.uniform(0.3, _LONGEST_VANISHING, len(first))
        self._hidden_until = self._hidden_from + spells * (random.random(len(first)) < share)

    def sight(self, shot: Shot) -> Sight:
        count = len(shot.truth)
        sight = Sight(np.zeros(count), np.zeros(count), np.arange(count), shot.truth.copy())
        there = np.isfinite(shot.truth[:, 0]).nonzero()[0]
        if not len(there):
            return sight
        boxes = shot.truth[there]
        blockers = np.concatenate([boxes, self._pillars])
        shares = box_intersections(boxes, blockers) / np.maximum(box_areas(boxes), 1)[:, None]
        shares *= blockers[:, 3] > boxes[:, 3:]
        sight.shown[there] = (1 - shares[:, : len(there)]).prod(axis=1)
        sight.clear[there] = (1 - shares[:, len(there) :]).prod(axis=1)
        sight.clear[(self._hidden_from < shot.time) & (shot.time < self._hidden_until)] = 0

        covered, worst = shares.max(axis=1) > 0.2, shares.argmax(axis=1)
        by_object = covered & (worst < len(there))
        sight.occluders[there[by_object]] = there[worst[by_object]]
        sight.parts[there[covered]] = _largest_remainder(boxes[covered], blockers[worst[covered]])
        return sight


def _largest_remainder(boxes: Floats, blockers: Floats) -> Floats:
    """Each box with one edge moved clear of its blocker, as far as a third of it is left."""
    sizes = np.tile(boxes[:, 2:] - boxes[:, :2], 2) * [1, 1, -1, -1]
    cuts = (blockers[:, [2, 3, 0, 1]] - boxes) / sizes
    least = cuts == cuts.min(axis=1, keepdims=True)
    least &= least.cumsum(axis=1) == 1
    remainders: Floats = boxes + least * np.clip(cuts, 0, 2 / 3) * sizes
    return remainders
