"""Run the real tracks through a random excerpt of a scene, and record what the matcher is asked."""

import numpy as np
from numpy.random import Generator

from masktrail.tracking.matching import Matcher
from masktrail.tracking.settings import TrackSettings
from masktrail.tracking.tracks import Tracks
from masktrail_export.association.occlusion import Obstacles
from masktrail_export.association.pixels import Pixels
from masktrail_export.association.recorder import Example, Recorder
from masktrail_export.association.scenes import Scene, excerpt
from masktrail_export.association.spoiler import Spoiler

_FRAMES = 300


def boxes_episode(scene: Scene, matcher: Matcher, random: Generator) -> list[Example]:
    """Detections on every frame, at 3 to 40 FPS, and no images."""
    stride = int(random.choice([1, 1, 1, 1, 1, 1, 2, 2, 3, 5]))
    scene = excerpt(scene, random, _FRAMES, stride, most_objects=int(random.integers(15, 40)))
    weak = random.random() < 0.15
    if weak:
        severity = random.uniform(1, 2)
    elif scene.too_good:
        severity = random.uniform(0.3, 1.1)
    else:
        severity = max(random.uniform(-0.9, 0.6), 0)
    obstacles = Obstacles(scene, random, amount=0.6 * (random.random() < 0.3))
    spoiler = Spoiler(scene, random, severity, modal=weak)
    recorder = Recorder(matcher)
    tracks = Tracks(TrackSettings(), recorder)
    size = scene.size if random.random() < 0.5 else None
    for shot in scene.shots:
        there = np.isfinite(shot.truth[:, 0]).nonzero()[0]
        recorder.show(there, shot.truth[there])
        tracks.predict(shot.time)
        tracks.correct(spoiler.detect(shot, obstacles.sight(shot))[0])
        tracks.settle(size)
    return recorder.examples


def masks_episode(scene: Scene, matcher: Matcher, random: Generator) -> list[Example]:
    """Masks on every frame, and a weaker detector with cues on keyframes up to 0.8 s apart."""
    stride = int(random.choice([1, 2, 2, 3, 3, 4, 5]))
    scene = excerpt(scene, random, _FRAMES, stride, most_objects=int(random.integers(8, 25)))
    spacing = float(np.exp(random.uniform(np.log(0.06), np.log(0.8))))
    obstacles = Obstacles(scene, random, amount=random.uniform(0, 0.9))
    return _run_with_masks(scene, matcher, random, spacing, obstacles, random.uniform(0.6, 2.2))


def hiding_episode(scene: Scene, matcher: Matcher, random: Generator) -> list[Example]:
    """As `masks_episode`, but at a lower rate, and many known objects go into hiding."""
    stride = int(random.choice([2, 3, 3, 4]))
    scene = excerpt(scene, random, _FRAMES // 2, stride, most_objects=int(random.integers(8, 25)))
    spacing = random.uniform(0.1, 0.9)
    obstacles = Obstacles(scene, random, amount=0.4)
    obstacles.hide_known(scene, random, share=random.uniform(0.2, 1))
    return _run_with_masks(scene, matcher, random, spacing, obstacles, random.uniform(0.6, 1.8))


def _run_with_masks(
    scene: Scene,
    matcher: Matcher,
    random: Generator,
    spacing: float,
    obstacles: Obstacles,
    severity: float,
) -> list[Example]:
    modal = random.random() < 0.8
    spoiler = Spoiler(scene, random, severity, modal, merging=random.uniform(0, 0.4))
    recorder = Recorder(matcher)
    tracks = Tracks(TrackSettings(), recorder)
    pixels = Pixels(random, len(scene.shots[0].truth), tracks.settings.max_objects)
    due = 0.0
    for shot in scene.shots:
        sight = obstacles.sight(shot)
        tracks.predict(shot.time)
        pixels.follow(tracks, shot, sight)
        if shot.time >= due:
            due = shot.time + spacing * random.uniform(0.6, 1)
            there = np.isfinite(shot.truth[:, 0]).nonzero()[0]
            recorder.show(there, shot.truth[there])
            detections, sources = spoiler.detect(shot, sight)
            cues, subjects = pixels.cues(tracks, detections, sources, shot, sight)
            pixels.reseed(tracks, tracks.correct(detections, cues), subjects, shot)
        tracks.settle(scene.size)
    return recorder.examples
