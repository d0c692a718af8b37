"""What outputs need to know of a source."""

from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import Protocol

from masktrail.sources.source import Source


class Recordable(Protocol):
    """A `Source`, or else a live source, whose size and rate only its results tell."""

    @property
    def name(self) -> str:
        """Fit to be part of a file name."""

    @property
    def paths(self) -> Sequence[Path]:
        """What it reads, and so what no output may replace."""


def is_live(source: Recordable) -> bool:
    return not isinstance(source, Source)


def has_images(source: Recordable) -> bool:
    return not isinstance(source, Source) or source.size is not None


def frame_rate_of(source: Recordable) -> float | None:
    return source.frame_rate if isinstance(source, Source) else None


def pixel_aspect_of(source: Recordable) -> Fraction:
    return source.pixel_aspect if isinstance(source, Source) else Fraction(1)
