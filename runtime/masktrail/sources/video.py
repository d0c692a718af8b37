"""Video files."""

import logging
import math
from collections.abc import Generator, Iterator
from pathlib import Path

import av
from av.container import InputContainer

from masktrail.cores import usable_cores
from masktrail.errors import InputError
from masktrail.frame import Frame
from masktrail.limits import FRAME_LIMIT, check_frame_size
from masktrail.sources.clock import Clock
from masktrail.sources.decoding import (
    ANY_TITLE,
    DECODER_OPTIONS,
    Converter,
    Packet,
    decode_packet,
    find_video,
    has_stamps,
)
from masktrail.sources.orientation import Orientation
from masktrail.sources.prefetch import prefetched
from masktrail.sources.source import Source

logger = logging.getLogger(__name__)

MP4_ENDINGS = ".mp4", ".m4v", ".mov"
FASTEST_RATE = 500
_FULL_HD = 1920 * 1088  # pixels


def open_video(path: Path, frame_rate: float) -> Source:
    """Check that the file has a picture. `frame_rate` serves where the file states none."""
    container, stream = _open(path)
    with container:
        frame_rate = _stated_rate(container, stream) or frame_rate
        # An edit list may leave out frames that are counted, and sound may outlast the pictures.
        counts = stream.frames, round(_stated_seconds(container, stream) * frame_rate)
        length = min(filter(None, counts), default=None)
        first = next(_decode(path, container, stream, frame_rate))
        aspect = Converter().pixel_aspect(stream, first)
    check_frame_size(first.width, first.height, path)
    size = first.height, first.width
    if Orientation.of(first).transposed:
        size = first.width, first.height

    def read() -> Iterator[Frame]:
        return prefetched(_read(path, frame_rate, float(aspect)))

    return Source(frame_rate, length, size, (path,), read, pixel_aspect=aspect)


def _open(path: Path) -> tuple[InputContainer, av.VideoStream]:
    try:
        # An absolute path keeps FFmpeg from taking the start of "12:30.mp4" for a protocol.
        container = av.open(
            str(path.absolute()),
            "r",
            options=DECODER_OPTIONS | {"pattern_type": "none"},  # "100%d.jpg" is one file
            **ANY_TITLE,
        )
    except av.FFmpegError as error:
        raise InputError(f"can't read {path} as a video: {_explain(error, path)}") from None
    if stream := find_video(container):
        return container, stream
    container.close()
    raise InputError(f"{path} holds no video")


def _explain(error: av.FFmpegError, path: Path) -> str:
    if path.is_file() and not path.stat().st_size:
        return "it is empty"
    if isinstance(error, av.InvalidDataError) and path.suffix.lower() in MP4_ENDINGS:
        return "it has no valid index, as when a recording or a copy was not finished"
    return str(error.strerror)


def _read(path: Path, frame_rate: float, pixel_aspect: float) -> Generator[Frame]:
    clock = Clock(frame_rate)
    converter = Converter()
    width = height = None
    container, stream = _open(path)
    with container:
        decoder = stream.codec_context
        decoder.thread_type = "AUTO"
        # On two cores, more threads would mostly take turns from the tracker's.
        if usable_cores() <= 2 and decoder.width * decoder.height <= _FULL_HD:
            decoder.thread_count = 1
        for index, picture in enumerate(_decode(path, container, stream, frame_rate)):
            # A stream that changes its size midway is scaled to its first, as players do.
            width, height = width or picture.width, height or picture.height
            image = converter.to_image(picture, width, height)
            time = clock.time_of(_stamp(container, picture))
            yield Frame(index, time, image, pixel_aspect=pixel_aspect)


def _stamp(container: InputContainer, picture: av.VideoFrame) -> float | None:
    if container.format.name == "avi":  # it stores only when to decode; FFmpeg guesses the rest
        picture.pts = picture.dts
    return picture.time if has_stamps(container) else None


def _decode(
    path: Path, container: InputContainer, stream: av.VideoStream, frame_rate: float
) -> Iterator[av.VideoFrame]:
    """Every picture that can be had, then a warning about those that could not."""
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
    if not decoded:
        raise InputError(
            f"{path} holds no frame that can be decoded: it is damaged or too large ({FRAME_LIMIT})"
        )
    stated = _stated_seconds(container, stream)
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


def _stated_rate(container: InputContainer, stream: av.VideoStream) -> float:
    """0 if the file states none."""
    if has_stamps(container):
        return float(stream.average_rate or stream.guessed_rate or 0)
    # A bare stream may have one in its own header, or in its place the rate of its clock's ticks.
    rate = float(stream.codec_context.framerate or 0)
    return rate if rate < FASTEST_RATE else 0


def _stated_seconds(container: InputContainer, stream: av.VideoStream) -> float:
    """The length that the file's header promises, or 0."""
    # FFmpeg shortens an AVI's duration to what is left of the file.
    if container.format.name == "avi" and stream.frames and stream.average_rate:
        return float(stream.frames / stream.average_rate)
    return (container.duration or 0) / av.time_base
