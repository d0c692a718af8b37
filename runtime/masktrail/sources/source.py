"""What every kind of source offers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from masktrail.frame import Frame


@dataclass(frozen=True)
class Source:
    """Frames that have been checked but not yet read. Each iteration starts at the first."""

    frame_rate: float  # on average; each frame carries its own time
    length: int | None  # the number of frames to expect, where it is known
    size: tuple[int, int] | None  # height and width; None for detections without images
    paths: tuple[Path, ...]  # the files and image folders that it reads
    read: Callable[[], Iterator[Frame]]
    name: str = ""  # fit to be part of a file name
    pixel_aspect: Fraction = Fraction(1)  # a pixel's width over its height, as players show it

    def __iter__(self) -> Iterator[Frame]:
        return self.read()
