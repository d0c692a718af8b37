"""Labelled sequences with their detections, and random excerpts of them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator

from masktrail.arrays import Floats, Ints
from masktrail.boxes import box_centres, box_iou
from masktrail.errors import InputError
from masktrail.evaluation.mot import DETECTIONS, LABELS
from masktrail.sources import mot_table
from masktrail.sources.folders import read_sequence_info
from masktrail.sources.mot_table import read_mot_table
from masktrail_export.association.recorder import label_detections

_DANCES_FOR_TRAINING = 7  # the others are for measuring
_PEOPLE = (1, 2, 7, 8, 12)  # MOTChallenge's classes: walking, riding, still, pictured, reflected
_LOWEST_SCORE = 0.1


@dataclass(frozen=True)
class Shot:
    """One frame of a scene."""

    time: float
    truth: Floats  # (objects, 4) boxes; NaN for an object that is not there
    boxes: Floats  # (D, 4) detections
    scores: Floats  # (D,)
    sources: Ints  # (D,), the object that each detection is of, or -1


@dataclass(frozen=True)
class Scene:
    name: str
    size: tuple[int, int]  # height, width
    shots: list[Shot]
    too_good: bool  # the detector was trained on these very frames


def training_scenes(data: Path) -> list[Scene]:
    streets, dances = (
        sorted(path.parents[1] for path in (data / "detections" / name).glob(f"*/{DETECTIONS}"))
        for name in ("mot17-train", "dancetrack")
    )
    if not streets or not dances:
        raise InputError(f"{data} needs sequences in detections/mot17-train and /dancetrack")
    return [read_scene(folder, too_good=True) for folder in streets] + [
        read_scene(folder, too_good=False) for folder in dances[:_DANCES_FOR_TRAINING]
    ]


def read_scene(folder: Path, too_good: bool) -> Scene:
    info = read_sequence_info(folder)
    labels, found = read_mot_table(folder / LABELS), read_mot_table(folder / DETECTIONS)
    labels = labels[np.isin(labels[:, mot_table.CLASS], _PEOPLE)]
    found = found[found[:, mot_table.SCORE] >= _LOWEST_SCORE]
    frames = labels[:, mot_table.FRAME].astype(int) - 1
    objects = np.unique(labels[:, mot_table.ID], return_inverse=True)[1]
    truth = np.full((frames.max() + 1, objects.max() + 1, 4), np.nan)
    truth[frames, objects] = _corners(labels)
    shots = []
    for frame, true_boxes in enumerate(truth):
        rows = found[found[:, mot_table.FRAME] == frame + 1]
        boxes, scores = _corners(rows), rows[:, mot_table.SCORE]
        overlaps = np.nan_to_num(box_iou(boxes, true_boxes))
        matched, sources = label_detections(overlaps, scores)
        all_sources = np.full(len(rows), -1)
        all_sources[matched] = sources
        shots.append(Shot(frame / (info.frame_rate or 30), true_boxes, boxes, scores, all_sources))
    width, height = np.percentile(_corners(found)[:, 2:], 98, axis=0).astype(int).tolist()
    return Scene(folder.name, (height, width), shots, too_good)


def excerpt(scene: Scene, random: Generator, frames: int, stride: int, most_objects: int) -> Scene:
    """Every `stride`th frame of a stretch: maybe reversed, mirrored, stretched and cut narrower."""
    start = random.integers(max(len(scene.shots) - frames * stride, 0) + stride)
    shots = scene.shots[start : start + frames * stride : stride][:: random.choice([1, -1])]
    pace = float(np.exp(random.uniform(-0.35, 0.35)))
    height, width = scene.size
    crowd = np.mean([np.isfinite(shot.truth[:, 0]).sum() for shot in shots])
    kept_width = width * min(most_objects / max(float(crowd), 1), 1)
    left = random.uniform(0, width - kept_width)
    bounds = (left, left + kept_width) if kept_width < width else (-np.inf, np.inf)
    # Stretched people stand in for objects of other shapes.
    stretch = float(np.exp(random.uniform(0, 1.5) if random.random() < 0.15 else 0))
    mirrored = random.random() < 0.5

    def placed(boxes: Floats) -> Floats:
        boxes = boxes.copy()
        sides = boxes[:, ::2] - left
        boxes[:, ::2] = (kept_width - sides[:, ::-1] if mirrored else sides) * stretch
        return boxes

    def cut(shot: Shot) -> Shot:
        true_x, found_x = box_centres(shot.truth)[:, 0], box_centres(shot.boxes)[:, 0]
        found_x = np.where(shot.sources >= 0, true_x[shot.sources], found_x)
        inside, kept = ((x > bounds[0]) & (x < bounds[1]) for x in (true_x, found_x))
        return Shot(
            abs(shot.time - shots[0].time) / pace,
            np.where(inside[:, None], placed(shot.truth), np.nan),
            placed(shot.boxes[kept]),
            shot.scores[kept],
            shot.sources[kept],
        )

    return Scene(
        scene.name, (height, round(kept_width * stretch)), [*map(cut, shots)], scene.too_good
    )


def _corners(table: Floats) -> Floats:
    corners = table[:, [mot_table.LEFT, mot_table.TOP]]
    return np.hstack([corners, corners + table[:, [mot_table.WIDTH, mot_table.HEIGHT]]])
