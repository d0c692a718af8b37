"""From what a user names to a source of frames."""

import os
from dataclasses import replace
from itertools import islice
from pathlib import Path

from masktrail.errors import InputError
from masktrail.sources.clock import DEFAULT_FRAME_RATE
from masktrail.sources.folders import open_folder
from masktrail.sources.given_detections import with_detections
from masktrail.sources.live.address import live_address
from masktrail.sources.live.secrets import redact
from masktrail.sources.source import Source
from masktrail.sources.video import open_video

DEMO = "demo"
DEMO_CLIP = Path(__file__).parent / "demo" / "demo.mp4"


def open_source(
    source: str | int | os.PathLike[str],
    *,
    frame_rate: float = DEFAULT_FRAME_RATE,
    detections: str | os.PathLike[str] | None = None,
    max_frames: int | None = None,
) -> Source:
    """Check a video, an image folder, a sequence folder or "demo". Iterate it for its frames.

    `frame_rate` spaces frames that have no time. `detections` is a MOTChallenge file.
    """
    check_max_frames(max_frames)
    opened = open_video(DEMO_CLIP, frame_rate) if source == DEMO else _open(source, frame_rate)
    opened = replace(opened, name=source_name(source))
    if detections is not None:
        opened = with_detections(opened, Path(detections))
    elif opened.size is None:
        raise InputError(f"{source} holds no images and no video, so it needs --detections")
    return opened if max_frames is None else _shortened(opened, max_frames)


def check_max_frames(max_frames: int | None) -> None:
    if max_frames is not None and (not isinstance(max_frames, int) or max_frames < 1):
        raise InputError(f"max_frames must be a whole number from 1, got {max_frames!r}")


def source_name(source: str | int | os.PathLike[str]) -> str:
    """A folder's name, a file's without its ending, or a live source's without its secrets."""
    if address := live_address(source):
        return address.name
    path = os.path.abspath(str(source))  # noqa: PTH100, a link keeps its own name
    if not os.path.exists(path):  # noqa: PTH110, it may be a URL that lacks its scheme
        path = redact(path)
    return Path(path).name if os.path.isdir(path) else Path(path).stem  # noqa: PTH112


def _open(source: str | int | os.PathLike[str], frame_rate: float) -> Source:
    if not isinstance(source, str | int | os.PathLike):
        raise InputError(f'a source is a path or "demo", got {type(source).__name__}')
    name = str(source)
    if not name:
        raise InputError("the source's name is empty")
    if address := live_address(source):
        raise InputError(f"{address} is a live source, but this needs a video file or a folder")
    if not os.path.exists(name):  # noqa: PTH110, never raises
        raise InputError(f"{redact(name)} does not exist")
    path = Path(name)
    if path.is_fifo():  # a file is opened twice
        raise InputError(f'{name} is a pipe: send it to standard input, and name the source "-"')
    return open_folder(path, frame_rate) if path.is_dir() else open_video(path, frame_rate)


def _shortened(source: Source, max_frames: int) -> Source:
    length = min(source.length or max_frames, max_frames)
    return replace(source, length=length, read=lambda: islice(source, max_frames))
