"""Reads a live stream with FFmpeg."""

import logging
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from itertools import dropwhile

import av
import av.logging
from av.codec.hwaccel import HWAccel, hwdevices_available
from av.container import InputContainer
from av.video.frame import PictureType

from masktrail.arrays import Image
from masktrail.errors import InputError
from masktrail.sources.clock import DEFAULT_FRAME_RATE, Clock
from masktrail.sources.decoding import (
    ANY_TITLE,
    DECODER_OPTIONS,
    Converter,
    Packet,
    decode_packet,
    find_video,
    has_stamps,
)
from masktrail.sources.live.connection import Connection
from masktrail.sources.live.inbox import Shot
from masktrail.sources.live.secrets import redact
from masktrail.sources.live.settings import FeedSettings

logger = logging.getLogger(__name__)

# Enough to find the streams. What FFmpeg would learn from more, the decoder learns as it goes.
BRIEF_PROBING = {"analyzeduration": "100000", "fpsprobesize": "0"}
POLL_INTERVAL = 0.002


@contextmanager
def open_capture(
    target: str, options: dict[str, str], settings: FeedSettings, shown: str, format: str = ""
) -> Iterator["Capture"]:
    """Raises FFmpeg's errors, whose text holds the target: use only their type and `strerror`.

    Time-outs go in the options. PyAV's own take the GIL for every read from the socket.
    """
    hardware = _hardware_decoder(settings.hardware) if settings.hardware else None
    # Should the application switch FFmpeg's log on, it must not get lines that hold the URL.
    with av.logging.Capture() as log:
        try:
            with av.open(
                target,
                "r",
                format=format or None,
                options=DECODER_OPTIONS,
                container_options=options,
                hwaccel=hardware,
                **ANY_TITLE,
            ) as container:
                stream = find_video(container)
                if stream is None:
                    raise InputError(f"{shown} holds no video")
                stream.codec_context.thread_type = "FRAME"
                stream.codec_context.thread_count = settings.decode_threads
                yield Capture(container, stream, log)
        finally:
            _pass_on(log)


class Capture:
    def __init__(
        self, container: InputContainer, stream: av.VideoStream, log: list[tuple[int, str, str]]
    ) -> None:
        self.container, self.stream, self._log = container, stream, log

    @property
    def states_its_length(self) -> bool:
        # A live MP4 comes in fragments, and states the length of the first.
        is_fragmented = "mp4" in self.container.format.name and not self.stream.frames
        return bool(self.container.duration) and not is_fragmented

    def packets(self, connection: Connection) -> Generator[Packet]:
        """The video's packets, until it ends or the connection is cancelled."""
        while not connection.cancelled.is_set():
            try:
                for packet in self.container.demux():
                    _pass_on(self._log)
                    if connection.cancelled.is_set():
                        break
                    if packet.stream is self.stream and packet.size:
                        yield packet
                return
            except av.error.BlockingIOError:  # a device that has no frame yet
                time.sleep(POLL_INTERVAL)

    def play(self, connection: Connection, packets: Iterable[Packet] | None = None) -> None:
        """Decode and deliver the packets; by default the video's, just as they come."""
        converter = Converter()
        rate = self.stream.average_rate or self.stream.guessed_rate or DEFAULT_FRAME_RATE
        file_clock = Clock(float(rate))
        is_stamped = has_stamps(self.container)
        pictures = self._pictures(connection, packets or self.packets(connection))
        if self.stream.codec_context.name == "mpeg4":  # it paints on grey until a keyframe comes
            pictures = dropwhile(lambda picture: picture.pict_type != PictureType.I, pictures)
        for picture in pictures:
            stamp = picture.time if is_stamped else None
            if connection.paced:
                stamp = file_clock.time_of(stamp)
            aspect = float(converter.pixel_aspect(self.stream, picture))
            connection.deliver(Shot(stamp, partial(_develop, converter, picture), None, aspect))

    def _pictures(
        self, connection: Connection, packets: Iterable[Packet]
    ) -> Iterator[av.VideoFrame]:
        for packet in packets:
            pictures, failed = decode_packet(self.stream, packet)
            connection.note_packet(damaged=failed or packet.is_corrupt)
            yield from pictures
        yield from decode_packet(self.stream, None)[0]


def packet_like(model: Packet, content: bytes) -> Packet:
    """A packet that owns its content, with the stream and the stamp of another."""
    packet: Packet = av.Packet(len(content))
    packet.update(content)
    packet.stream, packet.pts, packet.time_base = model.stream, model.pts, model.time_base
    return packet


def _develop(converter: Converter, picture: av.VideoFrame) -> Image | None:
    try:
        return converter.to_image(picture)
    except av.FFmpegError:  # a damaged header can state colours that don't exist
        return None


@cache
def _hardware_decoder(kind: str) -> HWAccel:
    if kind not in (offered := hwdevices_available()):
        raise InputError(
            f"feed.hardware can't be {kind!r}: this build of PyAV offers "
            f"{', '.join(offered) or 'no hardware decoding'}"
        )
    hardware = HWAccel(kind, allow_software_fallback=False)
    try:
        # Tried on its own, since from `av.open` its errors would look like the camera's.
        works = av.CodecContext.create("h264", "r", hwaccel=hardware).is_hwaccel
    except av.FFmpegError as error:
        raise InputError(f"found no usable {kind} device to decode on: {error.strerror}") from None
    if not works:
        raise InputError(f"this build of PyAV can't decode H.264 on {kind}")
    return hardware


def _pass_on(log: list[tuple[int, str, str]]) -> None:
    for level, part, line in log:
        if level <= av.logging.WARNING:  # the chattier levels show whole requests
            logger.debug("FFmpeg's %s: %s", part, redact(line.strip()))
    log.clear()
