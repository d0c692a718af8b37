"""A file or a folder, played at its own rate."""

from collections.abc import Callable

from masktrail.frame import Frame
from masktrail.sources.live.connection import Connection
from masktrail.sources.live.inbox import Shot
from masktrail.sources.source import Source


def read_replay(open_file: Callable[[], Source], loop: bool, connection: Connection) -> None:
    source = open_file()
    connection.finite = connection.paced = True
    start = end = 0.0
    while True:
        for frame in source:
            if connection.cancelled.is_set():
                return
            end = start + frame.time
            connection.deliver(_shot(frame, end))
        if not loop:
            return
        start = end + 1 / source.frame_rate


def _shot(frame: Frame, stamp: float) -> Shot:
    return Shot(stamp, lambda: frame.image, frame.detections, frame.pixel_aspect)
