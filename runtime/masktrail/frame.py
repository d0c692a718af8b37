"""One moment of a stream."""

from dataclasses import dataclass

from masktrail.arrays import Image
from masktrail.detections import Detections
from masktrail.glance import Glance


@dataclass(frozen=True)
class Frame:
    index: int  # from 0
    time: float  # seconds; never runs backwards
    image: Image | None  # None when only detections are given
    detections: Detections | None = None  # None when nobody looked
    utc: float | None = None  # of a live frame: when it arrived, as `time.time` counts
    arrived: float | None = None  # the same moment, as `time.monotonic` counts
    glance: Glance | None = None  # a tracker takes it when it accepts an image
    pixel_aspect: float = 1.0  # a pixel's width over its height, as players show it
