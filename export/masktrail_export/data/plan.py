"""Which stretches of the data the teacher labels, and the boxes that it starts from."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torchvision.ops import nms
from transformers import AutoImageProcessor, DetrForObjectDetection

from masktrail.boxes import box_areas
from masktrail_export.data.footage import Kind, length_and_rate, read_frames

DETR = "facebook/detr-resnet-50"
STRETCH = 24  # frames; the teacher seldom drifts within so few
RATE = 12
MOST_THINGS = 5


@dataclass(frozen=True)
class Job:
    kind: Kind
    source: str
    frames: list[int]
    boxes: list[list[float]]  # of the whole objects in the first frame


def plan_jobs(data: Path) -> Iterator[Job]:
    yield from _video_jobs(data)
    for video in sorted(data.glob("mot-train/*/video.mp4")):
        length, _ = length_and_rate(video)
        for frames in np.array_split(np.arange(0, length, 2), max(length // 150, 1)):
            yield Job("boxes", video.relative_to(data).as_posix(), frames.tolist(), [])
    for image in sorted(data.glob("coco/**/*.jpg")):
        yield Job("teacher-still", image.relative_to(data).as_posix(), [0], [])


@torch.inference_mode()
def _video_jobs(data: Path) -> Iterator[Job]:
    detector = DetrForObjectDetection.from_pretrained(DETR)
    size = {"shortest_edge": 480, "longest_edge": 864}
    loader: Any = AutoImageProcessor
    processor = loader.from_pretrained(DETR, size=size)
    for video in sorted([*data.glob("davis/train/*/video.mp4"), *data.glob("clips/*.mp4")]):
        length, rate = length_and_rate(video)
        numbers = np.arange(0, length, max(round(rate / RATE), length // 450, 1))
        stretches = np.array_split(numbers, max(round(len(numbers) / STRETCH), 1))
        firsts = read_frames(video, [frames[0] for frames in stretches])
        for frames, image in zip(stretches, firsts, strict=True):
            answer = detector(**processor(image[..., ::-1].copy(), return_tensors="pt"))
            (found,) = processor.post_process_object_detection(answer, 0.85, [image.shape[:2]])
            boxes = found["boxes"][nms(found["boxes"], found["scores"], 0.6)].numpy()
            areas = box_areas(boxes)
            boxes = boxes[(areas > 600) & (areas < 0.5 * image[..., 0].size)][:MOST_THINGS]
            source = video.relative_to(data).as_posix()
            yield Job("teacher-video", source, frames.tolist(), boxes.tolist())
