"""Video files."""

import logging
import math
from collections.abc import Generator, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import cast

import av
from av.container import InputContainer

from masktrail.arrays import Image
from masktrail.errors import InputError
from masktrail.frame import Frame
from masktrail.sources.clock import Clock
from masktrail.sources.decoding import Converter, Packet, decode_packet, find_video
from masktrail.sources.source import Source

logger = logging.getLogger(__name__)


def open_video(path: Path, frame_rate: float) -> Source:
    """Check that the file has a picture. `frame_rate` serves where the file states none."""
    container, stream = _open(path)
    with container:
        frame_rate = float(stream.average_rate or stream.guessed_rate or frame_rate)
        length = stream.frames or round(_stated_seconds(container, stream) * frame_rate) or None
    with closing(_read(path, frame_rate)) as frames:
        height, width = cast(Image, next(frames).image).shape[:2]
    read = partial(_read, path, frame_rate)
    return Source(frame_rate, length, (height, width), (path,), read)


def _open(path: Path) -> tuple[InputContainer, av.VideoStream]:
    try:
        # An absolute path keeps FFmpeg from taking the start of "12:30.mp4" for a protocol.
        container = av.open(str(path.absolute()), metadata_errors="replace")
    except av.FFmpegError as error:
        cause = "it is empty" if path.is_file() and not path.stat().st_size else error.strerror
        raise InputError(f"can't read {path} as a video: {cause}") from None
    if stream := find_video(container):
        return container, stream
    container.close()
    raise InputError(f"{path} holds no video")


def _read(path: Path, frame_rate: float) -> Generator[Frame]:
    clock = Clock(frame_rate)
    converter = Converter()
    width = height = None
    with closing(_decode(path, frame_rate)) as pictures:
        for index, picture in enumerate(pictures):
            # A stream that changes its size midway is scaled to its first, as players do.
            width, height = width or picture.width, height or picture.height
            image = converter.to_image(picture, width, height)
            yield Frame(index, clock.time_of(picture.time), image)


def _decode(path: Path, frame_rate: float) -> Generator[av.VideoFrame]:
    """Every picture that can be had, then a warning about those that could not."""
    container, stream = _open(path)
    with container:
        # FFmpeg's own threads decode ahead while the caller tracks, and need no GIL.
        stream.thread_type = "AUTO"
        decoded = damaged = 0
        # Some formats count their length from time 0, others from their first, earlier, packet.
        start, end = 0.0, -math.inf
        for packet in _packets(container):
            if packet.pts is not None and packet.time_base:
                tick = float(packet.time_base)
                start = min(start, packet.pts * tick)
                end = max(end, (packet.pts + (packet.duration or 0)) * tick)
            if packet.stream is stream and packet.size:
                pictures, failed = decode_packet(stream, packet)
                decoded, damaged = decoded + len(pictures), damaged + failed
                yield from pictures
        pictures, failed = decode_packet(stream, None)
        decoded, damaged = decoded + len(pictures), damaged + failed
        yield from pictures
        stated = _stated_seconds(container, stream)
    if not decoded:
        raise InputError(f"{path} holds no frame that can be decoded")
    if 0 <= end - start < stated - 2 / frame_rate:
        logger.warning(
            "%s is truncated: it ends after %d frames, at %.1f of %.1f s",
            *(path, decoded, end - start, stated),
        )
    elif damaged:
        logger.warning("%s is damaged: %d packets could not be decoded whole", path, damaged)


def _packets(container: InputContainer) -> Iterator[Packet]:
    try:
        yield from container.demux()
    except av.FFmpegError as error:
        logger.warning("can't read the rest of %s: %s", container.name, error.strerror)


def _stated_seconds(container: InputContainer, stream: av.VideoStream) -> float:
    """The length that the file's header promises, or 0."""
    if stream.frames and stream.average_rate:
        return float(stream.frames / stream.average_rate)
    return (container.duration or 0) / av.time_base
