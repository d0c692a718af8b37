"""The contract that every detector keeps."""

from collections.abc import Sequence
from typing import Protocol

from masktrail.arrays import Image
from masktrail.detections import Detections

LOWEST_SCORE = 0.1  # on the common scale; nothing below it is reported


class Detector(Protocol):
    """It holds no stream state, and threads may share it."""

    labels: Sequence[str]
    spacing: int  # frames from one keyframe to the next, as its cost allows

    def detect(self, image: Image) -> Detections:
        """The objects of the wanted classes, best first, with boxes inside the frame."""
