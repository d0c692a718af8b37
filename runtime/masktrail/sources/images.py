"""Folders of images."""

import logging
import math
import re
from collections.abc import Collection, Generator
from pathlib import Path
from typing import cast

import cv2

from masktrail.arrays import Image
from masktrail.errors import InputError
from masktrail.frame import Frame
from masktrail.sources.image_file import DamagedImageError, read_image
from masktrail.sources.prefetch import prefetched
from masktrail.sources.source import Source

logger = logging.getLogger(__name__)

IMAGE_ENDINGS = {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm"}
SAME_SHAPE = 0.02  # how far two ratios of width to height may differ


def list_files(folder: Path, endings: Collection[str]) -> list[Path]:
    """The visible files with one of these endings, in natural order: 2.jpg before 10.jpg."""
    try:
        files = [path for path in folder.iterdir() if path.suffix.lower() in endings]
    except OSError as error:
        raise InputError(f"can't read the folder {folder}: {error.strerror}") from None
    visible = (path for path in files if not path.name.startswith(".") and path.is_file())
    return sorted(visible, key=_natural_order)


def open_images(files: list[Path], frame_rate: float) -> Source:
    """Images from one folder, as evenly spaced frames of the first one's size."""
    height, width = read_image(files[0]).shape[:2]

    def read() -> Generator[Frame]:
        has_scaled = False
        for index, path in enumerate(files):
            try:
                image = read_image(path)
            except DamagedImageError as error:
                logger.warning("%s, so frame %d is left out", error, index)
                continue
            if image.shape[:2] != (height, width):
                image = _scaled(image, width, height, path)
                if not has_scaled:
                    logger.warning("from %s on, some images are scaled to the first's size", path)
                has_scaled = True
            yield Frame(index, index / frame_rate, image)

    paths = files[0].parent, *files
    return Source(frame_rate, len(files), (height, width), paths, lambda: prefetched(read()))


def _scaled(image: Image, width: int, height: int, path: Path) -> Image:
    """An image of another shape is no frame of the same camera."""
    if not math.isclose(image.shape[1] / image.shape[0], width / height, rel_tol=SAME_SHAPE):
        raise InputError(
            f"{path} is {image.shape[1]}x{image.shape[0]}, "
            f"but the frames before it are {width}x{height}"
        )
    return cast(Image, cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA))


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    # After the seconds of a Unix time, .5 is later than .25.
    stem = re.sub(r"(?<=\d{10}\.)\d+", lambda digits: digits[0].ljust(9, "0"), path.stem.lower())
    parts = re.split(r"(\d+)", stem)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], path.name
