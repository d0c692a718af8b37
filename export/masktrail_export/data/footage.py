"""Labelled frames, in the one form that training reads."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from masktrail.arrays import Array, Floats, Image
from masktrail.errors import InputError

LONGEST_SIDE = 960

# Kept from the STM, from this frame on, so that settings and Selector Net meet its true errors.
HELD_OUT_FROM = {
    "bedroom": 0,
    "bmx-bumps": 0,
    "dog-agility": 0,
    "flamingo": 0,
    "motorbike": 0,
    "MOT16-11a": 300,
}

Kind = Literal["davis", "coco", "boxes", "teacher-video", "teacher-still"]


@dataclass(frozen=True)
class Footage:
    kind: Kind
    source: str  # a video or an image, relative to the data folder
    frames: Sequence[int]  # rising frame numbers, from 0
    ids: Array  # (frames, height, width) uint8; the frames are scaled to this size
    things: int  # ids up to this one are whole objects, the later ones any region
    boxes: Floats | None = None  # (frames, ids + 1, 5): the whole box and its visible share

    @property
    def held_out(self) -> bool:
        return self.frames[0] >= held_out_from(Path(self.source))

    def images(self, data: Path) -> list[Image]:
        height, width = self.ids.shape[1:]
        return [
            np.asarray(cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA))
            for image in read_frames(data / self.source, self.frames)
        ]

    def save(self, path: Path) -> None:
        fields = {name: value for name, value in vars(self).items() if value is not None}
        partial = path.with_suffix(".partial")
        with partial.open("wb") as file:
            np.savez_compressed(file, **fields)
        partial.replace(path)

    @classmethod
    def load(cls, path: Path) -> "Footage":
        with np.load(path) as saved:
            plain = {name: saved[name].tolist() for name in ("kind", "source", "frames", "things")}
            return cls(**plain, ids=saved["ids"], boxes=saved.get("boxes"))


def held_out_from(source: Path) -> float:
    """The first frame that the STM must not see, of a source relative to the data folder."""
    return min(HELD_OUT_FROM.get(Path(part).stem, math.inf) for part in source.parts)


def read_frames(path: Path, numbers: Sequence[int]) -> list[Image]:
    """These frames of a video, or the one frame of an image."""
    if path.suffix == ".jpg":
        return [np.asarray(cv2.imread(str(path)))]
    capture, wanted, images = cv2.VideoCapture(str(path)), set(numbers), []
    for number in range(max(numbers) + 1):
        if not capture.grab():
            raise InputError(f"{path} has no frame {number}")
        if number in wanted:
            images.append(np.asarray(capture.retrieve()[1], np.uint8))
    return images


def length_and_rate(path: Path) -> tuple[int, float]:
    capture = cv2.VideoCapture(str(path))
    return int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), capture.get(cv2.CAP_PROP_FPS)


def stored_size(image: Image) -> tuple[int, int]:
    """The height and width at which an image is labelled and trained on."""
    height, width = image.shape[:2]
    scale = min(1.0, LONGEST_SIDE / max(height, width))
    return round(height * scale), round(width * scale)
