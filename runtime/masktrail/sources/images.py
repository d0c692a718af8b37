"""Folders of images."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import cast

import cv2
import numpy as np

from masktrail.arrays import Image
from masktrail.errors import InputError
from masktrail.frame import Frame
from masktrail.sources.source import Source

IMAGE_ENDINGS = {".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm"}


def list_files(folder: Path, endings: Collection[str]) -> list[Path]:
    """The visible files with one of these endings, in natural order: 2.jpg before 10.jpg."""
    try:
        files = [path for path in folder.iterdir() if path.suffix.lower() in endings]
    except OSError as error:
        raise InputError(f"can't read the folder {folder}: {error.strerror}") from None
    visible = (path for path in files if not path.name.startswith(".") and path.is_file())
    return sorted(visible, key=_natural_order)


def open_images(files: list[Path], frame_rate: float) -> Source:
    """Images of one size from one folder, as evenly spaced frames."""
    height, width = read_image(files[0]).shape[:2]

    def read() -> Iterator[Frame]:
        for index, path in enumerate(files):
            image = read_image(path)
            if image.shape[:2] != (height, width):
                raise InputError(
                    f"{path} is {image.shape[1]}x{image.shape[0]}, "
                    f"but the frames before it are {width}x{height}"
                )
            yield Frame(index, index / frame_rate, image)

    return Source(frame_rate, len(files), (height, width), (files[0].parent, *files), read)


def read_image(path: Path) -> Image:
    """8-bit BGR, turned upright by its EXIF tag."""
    try:
        content = np.fromfile(path, np.uint8)
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}") from None
    image = cv2.imdecode(content, cv2.IMREAD_COLOR) if content.size else None
    if image is None:
        raise InputError(f"{path} is damaged or is no image")
    return cast(Image, image)


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    parts = re.split(r"(\d+)", path.stem.lower())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], path.name
