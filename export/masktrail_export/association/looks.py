"""Stands in for the appearance head and the colour histogram."""

import numpy as np
from numpy.random import Generator

from masktrail.arrays import Floats, Ints
from masktrail_export.association.occlusion import Drift

_WIDTH, _GROUPS = 16, 4
_PARTS = 3  # of a vector: one that both cues share, and one for each


class Looks:
    """Vectors with a share common to all objects, one for a group in like clothes, and noise.

    Real cues err together: objects that look alike by one mostly do by the other.
    """

    def __init__(self, random: Generator, objects: int) -> None:
        self._random = random
        count, shape = objects + 1, (_PARTS, _WIDTH)  # the last object is the background
        groups = random.choice(_GROUPS, count, p=random.dirichlet(np.ones(_GROUPS)))
        self._looks = (
            random.standard_normal((count, *shape)) * random.uniform(0.2, 1.1, (count, 1, 1))
            + random.uniform(0, 1.2) * random.standard_normal((_GROUPS, *shape))[groups]
            + random.uniform(0, 2) * random.standard_normal(shape)
        )
        level = random.uniform(np.log(0.3), np.log(0.9)) + random.normal(0, 0.35, (count, 1, 1))
        self._noise = np.exp(level + random.normal(0, 0.3, (_PARTS, 1)))
        self._change = Drift(random, self._looks.shape, life=random.uniform(1, 8))
        self._turning = Drift(random, self._looks.shape, life=10)  # or coming nearer
        self._turned = random.uniform(0.2, 0.9)
        self._leak = random.uniform(0.1, 0.8)
        self._shared = random.uniform(0.7, 2)
        self._widths = 2 * _WIDTH * (random.random(2) < 0.98) * (random.random() < 0.97)

    def vectors(self, time: float, subjects: Ints, occluders: Ints, hidden: Floats) -> list[Floats]:
        """Unit vectors of appearance, and of colour."""
        random, hidden = self._random, hidden[:, None, None]
        looks = self._looks + self._noise * self._change.at(time)
        looks += self._turned * self._turning.at(time)
        leak = self._leak * hidden * random.random(hidden.shape)
        parts = (1 - leak) * looks[subjects] + leak * looks[occluders]
        blur = (0.6 + 0.7 * hidden) * random.lognormal(0, 0.45, hidden.shape)
        parts += self._noise[subjects] * blur * random.standard_normal(parts.shape)
        cues = [np.hstack([self._shared * parts[:, 0], parts[:, own]]) for own in (1, 2)]
        return [
            (cue / np.linalg.norm(cue, axis=1, keepdims=True))[:, :width].astype(np.float32)
            for cue, width in zip(cues, self._widths, strict=True)
        ]
