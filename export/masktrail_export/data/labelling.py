"""Turn the data folder into footage files. What is done already is skipped."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from masktrail.arrays import Array, Image
from masktrail_export.data.footage import Footage, read_frames, stored_size
from masktrail_export.data.plan import Job, plan_jobs
from masktrail_export.data.public import coco_footage, davis_footage
from masktrail_export.data.teacher import Teacher

MOST_OBJECTS = 7
PEDESTRIAN_CLASSES = (-1, 1, 2, 7, 8)  # MOTChallenge's kinds of person; -1 where it has none


def label_data(data: Path, folder: Path) -> None:
    teacher = Teacher()
    for number, job in enumerate(tqdm(prepare(data, folder), "labelling")):
        run_job(teacher, data, job, folder / f"teacher-{number:04}.npz")


def prepare(data: Path, folder: Path) -> list[Job]:
    """Write the public labels, and list the teacher's work."""
    plan = folder / "plan.json"
    if not plan.exists():
        folder.mkdir(parents=True, exist_ok=True)
        for number, footage in enumerate((*davis_footage(data), *coco_footage(data))):
            footage.save(folder / f"public-{number:04}.npz")
        plan.write_text(json.dumps([asdict(job) for job in plan_jobs(data)]))
    return [Job(**fields) for fields in json.loads(plan.read_text())]


def run_job(teacher: Teacher, data: Path, job: Job, path: Path) -> None:
    if path.exists():
        return
    if job.kind == "boxes":
        label_true_boxes(teacher, data, job.source, job.frames).save(path)
        return
    images = read_frames(data / job.source, job.frames)
    first, things = _first_ids(teacher, images[0], job.boxes)
    first = _shrunk(first, stored_size(images[0]))
    if len(images) > 1 and first.any():
        Footage(job.kind, job.source, job.frames, teacher.follow(images, first), things).save(path)
    else:
        Footage(job.kind, job.source, job.frames[:1], first[None], things).save(path)


def label_true_boxes(teacher: Teacher, data: Path, source: str, frames: Sequence[int]) -> Footage:
    """Masks for the people of a MOTChallenge sequence, from their true boxes."""
    truth = np.loadtxt((data / source).parent / "gt/gt.txt", delimiter=",")
    if truth.shape[1] > 9:  # the 2015 layout has world coordinates in place of class and visibility
        truth[:, 7:9] = -1, 1
    truth = truth[np.isin(truth[:, 0] - 1, frames) & np.isin(truth[:, 7], PEDESTRIAN_CLASSES)]
    truth = truth[np.argsort(truth[:, 3] + truth[:, 5])]  # lower feet are painted last, in front
    ids = np.unique(truth[:, 1], return_inverse=True)[1] + 1
    whole = np.hstack([truth[:, 2:4] - 1, truth[:, 2:4] - 1 + truth[:, 4:6]])
    images = read_frames(data / source, frames)
    height, width = images[0].shape[:2]
    size = stored_size(images[0])
    whole = whole.clip(0, [width, height] * 2)
    usable = (whole[:, 2:] - whole[:, :2] >= 4).all(axis=1)
    boxes, id_images = np.zeros((len(frames), ids.max() + 1, 5), np.float32), []
    for place, (number, image) in enumerate(zip(frames, images, strict=True)):
        here = usable & (truth[:, 0] - 1 == number)
        boxes[place, ids[here]] = np.column_stack([whole[here] * size[1] / width, truth[here, 8]])
        id_image, shown = np.zeros((height, width), np.uint8), here & (truth[:, 8] > 0.1)
        patches = teacher.masks_in_boxes(image, whole[shown]) if shown.any() else []
        for object_id, patch in zip(ids[shown], patches, strict=True):
            id_image[patch.window][patch.mask] = object_id
        id_images.append(_shrunk(id_image, size))
    return Footage("boxes", source, frames, np.stack(id_images), int(ids.max()), boxes)


def _first_ids(teacher: Teacher, image: Image, boxes: list[list[float]]) -> tuple[Array, int]:
    ids = np.zeros(image.shape[:2], np.uint8)
    patches = teacher.masks_in_boxes(image, np.array(boxes)) if boxes else []
    count = 0
    for patch in sorted(patches, key=lambda patch: patch.area):
        free = patch.mask & (ids[patch.window] == 0)
        if free.sum() > 0.6 * patch.area:
            count += 1
            ids[patch.window][free] = count
    regions = teacher.regions(image, ids > 0, min(MOST_OBJECTS - count, 4))
    for object_id, region in enumerate(regions, count + 1):
        ids[region] = object_id
    return ids, count


def _shrunk(ids: Array, size: tuple[int, int]) -> Array:
    return cv2.resize(ids, size[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
