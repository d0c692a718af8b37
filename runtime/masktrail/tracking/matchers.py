"""The matcher that the settings name."""

from pathlib import Path

from masktrail.backends.base import Backend
from masktrail.tracking.matching import IouMatcher, Matcher
from masktrail.tracking.settings import TrackSettings


def open_matcher(settings: TrackSettings, backend: Backend, models: Path | None = None) -> Matcher:
    """`models` is a folder of exported models to use in place of the shipped ones."""
    return IouMatcher(settings.min_iou, use_masks=settings.association == "mask-iou")
