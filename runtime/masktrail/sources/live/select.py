"""From what a user names to a live feed."""

import os
from functools import partial

from masktrail.sources.clock import DEFAULT_FRAME_RATE
from masktrail.sources.live.address import StandardInput, Url, Webcam, live_address
from masktrail.sources.live.feed import Feed
from masktrail.sources.live.network import read_url
from masktrail.sources.live.pipe import read_standard_input
from masktrail.sources.live.recovery import Reader, RecoveringFeed
from masktrail.sources.live.replay import read_replay
from masktrail.sources.live.settings import FeedSettings
from masktrail.sources.live.webcam import read_webcam
from masktrail.sources.select import open_source


def is_live(source: str | int | os.PathLike[str], settings: FeedSettings) -> bool:
    """Whether the source is for `open_feed`, and not for `open_source`."""
    return settings.replay or live_address(source) is not None


def open_feed(
    source: str | int | os.PathLike[str],
    settings: FeedSettings,
    *,
    name: str,
    patient: bool = False,
    frame_rate: float = DEFAULT_FRAME_RATE,
    detections: str | os.PathLike[str] | None = None,
) -> Feed:
    """Start to read a URL, a webcam, "-" or a file to replay, and return at once.

    A failure before the first frame makes `take` raise an InputError; a `patient` feed logs it
    and keeps trying. `name` heads the log's lines. `frame_rate` and `detections` are as for
    `open_source`, and serve only a replayed file, which starts at the first `take`.
    """
    match live_address(source):
        case Url() as url:
            reader = Reader(str(url), partial(read_url, url, settings))
        case Webcam() as webcam:
            reader = Reader(str(webcam), partial(read_webcam, webcam, settings))
        case StandardInput() as pipe:
            reader = Reader(str(pipe), partial(read_standard_input, pipe, settings), reopens=False)
        case None:
            open_file = partial(open_source, source, frame_rate=frame_rate, detections=detections)
            read = partial(read_replay, open_file, settings.loop)
            reader = Reader(name, read, waits_for_taker=True)
    return RecoveringFeed(reader, settings, name=name, patient=patient)
