"""Made-up squares with a few walkers each, seen by a still camera.

The labelled streets are crowded and last only seconds, so they seldom show what a quiet camera
does all day: objects that enter at the frame's edge, and keep their way while they are hidden.
"""

import numpy as np
from numpy.random import Generator

from masktrail.arrays import Floats
from masktrail.boxes import box_areas
from masktrail_export.association.scenes import Scene, Shot

_RATE, _DURATION = 20, 45  # frames a second; seconds
_LIFE = 30  # seconds on either side of the moment at which a walker is placed
_HEIGHT = 1000.0  # of the frame
_MIN_INSIDE = 0.3  # share of a box


def square(random: Generator) -> Scene:
    width = _HEIGHT * random.choice([4 / 3, 16 / 9, 16 / 9, 3])
    camera = np.exp(random.uniform(np.log(1.5), np.log(10)))  # metres above the ground
    focal = _HEIGHT * random.uniform(0.9, 2.2)
    tallest = _HEIGHT * random.uniform(0.7, 1.2) * (1.5 / camera) ** 0.8  # pixels
    nearest = focal * 1.7 / tallest
    horizon = _HEIGHT + random.uniform(0, 0.4) * tallest - focal * camera / nearest

    count = round(np.exp(random.uniform(np.log(10), np.log(50))))
    depths = nearest * np.exp(random.uniform(0, random.uniform(0.6, 1.4), count))
    places = np.stack([random.uniform(-0.5, 0.5, count) * width * depths / focal, depths], axis=1)
    ways = _ways(random, places)
    scales = focal / np.maximum(ways[..., 1], 0.3 * nearest)
    heights = scales * random.normal(1.7, 0.12, count)
    halves = heights * random.uniform(0.16, 0.22, count)
    middles, feet = width / 2 + scales * ways[..., 0], horizon + scales * camera
    whole = np.stack([middles - halves, feet - heights, middles + halves, feet], axis=2)

    truth = whole.clip(0, [width, _HEIGHT] * 2)
    inside = box_areas(truth.reshape(-1, 4)) / box_areas(whole.reshape(-1, 4))
    there = (inside.reshape(-1, count) > _MIN_INSIDE) & (ways[..., 1] < 2 * depths.max())
    truth[~(there & (ways[..., 1] > 0.3 * nearest))] = np.nan

    # A detector's box follows the legs, and a label does not.
    strides = np.sin(np.arange(len(ways))[:, None] / _RATE * random.uniform(9, 13, count))
    swings = random.uniform(0, 0.35) * strides * (truth[..., 2] - truth[..., 0]) / 2
    found = truth + swings[..., None] * [-1, 0, 1, 0]
    shots = [_shot(frame / _RATE, truth[frame], found[frame], random) for frame in range(len(ways))]
    return Scene("square", (int(_HEIGHT), int(width)), shots, too_good=True)


def _ways(random: Generator, places: Floats) -> Floats:
    """(frames, walkers, 2) metres across and away; NaN for a walker who is not there."""
    count, frames = len(places), _RATE * _DURATION
    shape = frames, count

    def now_and_then(rate: float) -> Floats:
        return (random.random(shape) < rate / _RATE).astype(float)

    restless = random.exponential(random.uniform(0.4, 1.5), count)
    turns = random.normal(0, 0.15 / _RATE**0.5, shape)
    turns += now_and_then(0.07) * random.normal(0, 1, shape)
    street = random.normal(0, 0.6) + np.pi * random.integers(2, size=count)
    headings = (
        street + random.normal(0, random.uniform(0.2, 1.5), count) + (turns * restless).cumsum(0)
    )
    paces = np.exp(random.normal(0, 0.08 / _RATE**0.5, shape).cumsum(0).clip(-0.5, 0.5))
    pauses = now_and_then(random.uniform(0, 0.2)).cumsum(0) + random.integers(4, size=count)
    speeds = random.uniform(0.8, 1.7, count) * paces * (pauses % 4 > 0)
    ways: Floats = (np.stack([np.cos(headings), np.sin(headings)], 2) * speeds[..., None]).cumsum(0)
    ways /= _RATE

    placed_at = random.integers(frames, size=count)
    ways += places - ways[placed_at, np.arange(count)]
    for walker in np.flatnonzero(random.random(count) < 0.5):  # beside another, or on its heels
        lag = int(random.choice([0, random.uniform(0.7, 5) * _RATE]))
        sway = random.normal(0, 0.1 / _RATE**0.5, (frames, 2)).cumsum(0)
        ways[lag:, walker] = (ways[:, walker - 1] + random.normal(0, 0.8, 2) + sway)[: frames - lag]
        ways[:lag, walker] = ways[lag, walker]
        placed_at[walker] = placed_at[walker - 1] + lag
    # A few come out of a door, or go into one.
    lives = np.where(random.random((2, count)) < random.uniform(0, 0.12), 2, _LIFE) * _RATE
    ages = np.arange(frames)[:, None] - placed_at
    ways[(ages < -lives[0]) | (ages > lives[1])] = np.nan
    return ways


def _shot(time: float, truth: Floats, found: Floats, random: Generator) -> Shot:
    there = np.isfinite(truth[:, 0]).nonzero()[0]
    return Shot(time, truth, found[there], random.uniform(0.84, 0.94, len(there)), there)
