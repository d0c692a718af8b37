"""Webcams: V4L2 on Linux, AVFoundation on macOS, DirectShow on Windows."""

import errno
import sys
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import av

from masktrail.errors import InputError
from masktrail.sources.decoding import Packet
from masktrail.sources.live.address import Webcam
from masktrail.sources.live.capture import Capture, open_capture, packet_like
from masktrail.sources.live.connection import Connection
from masktrail.sources.live.settings import FeedSettings

COMPRESSED_FORMATS = ("mjpeg", "h264")
RATE_TOLERANCE = 0.02  # 29.97 passes for 30
# FFmpeg's default for AVFoundation is 29.97, which many cameras refuse.
MACOS_RATE = 30.0


@dataclass(frozen=True)
class Device:
    """The arguments with which FFmpeg opens a webcam."""

    format: str
    target: str
    options: dict[str, str]


def read_webcam(webcam: Webcam, settings: FeedSettings, connection: Connection) -> None:
    try:
        device = find_device(webcam, settings, sys.platform)
        with (
            open_capture(
                device.target, device.options, settings, str(webcam), device.format
            ) as capture,
            closing(_copied_packets(capture, connection)) as packets,
        ):
            if device.format == "v4l2":
                _check_mode(webcam, settings, capture.stream)
            capture.play(connection, packets)
    except av.FFmpegError as error:
        if connection.has_delivered:
            raise InputError(f"{webcam} was lost: {error.strerror}") from None
        raise InputError(_explain(error, webcam, settings)) from None


def find_device(webcam: Webcam, settings: FeedSettings, platform: str) -> Device:
    rate, layout = settings.rate, settings.pixel_format
    # Only V4L2 can be asked for compression; the others choose it by the size and the rate.
    raw_layout = None if layout in COMPRESSED_FORMATS else layout
    own: dict[str, str | None]
    if platform == "darwin":
        format, target = "avfoundation", f"{webcam.device}:none"
        rate, own = rate or MACOS_RATE, {"pixel_format": raw_layout}
    elif platform == "win32":
        format, target = "dshow", f"video={_look_up(webcam, 'dshow')}"
        own = {"pixel_format": raw_layout, "rtbufsize": "64M"}  # the default holds no 1080p frame
    else:
        format, target, own = "v4l2", _linux_path(webcam), {"input_format": layout}
    options = {"video_size": settings.size, "framerate": rate and f"{rate:g}", "probesize": "32"}
    return Device(format, target, {key: str(v) for key, v in (options | own).items() if v})


def _linux_path(webcam: Webcam) -> str:
    path = f"/dev/video{webcam.device}" if isinstance(webcam.device, int) else webcam.device
    if not path.startswith("/"):
        return _look_up(webcam, "v4l2")
    if not Path(path).exists():
        raise InputError(f"there is no {webcam}: {path} does not exist")
    return path


def _look_up(webcam: Webcam, format: str) -> str:
    """FFmpeg's name for the camera with this index, or with this text in its description."""
    try:
        devices = av.enumerate_input_devices(format)
    except av.FFmpegError:
        devices = []
    cameras = [device for device in devices if "video" in (device.media_types or ["video"])]
    if format == "v4l2":  # listed in no order, and with the card's radio and teletext nodes
        cameras = [camera for camera in cameras if camera.name.startswith("/dev/video")]
        cameras.sort(key=lambda camera: (len(camera.name), camera.name))
    if isinstance(webcam.device, int):
        matches = cameras[webcam.device :] if webcam.device >= 0 else []
    else:
        wanted = webcam.device.casefold()
        matches = [camera for camera in cameras if wanted == camera.description.casefold()]
        matches += [camera for camera in cameras if wanted in camera.description.casefold()]
    if not matches:
        found = ", ".join(repr(camera.description) for camera in cameras) or "none"
        raise InputError(f"there is no {webcam} (cameras found: {found})")
    return matches[0].name


def _copied_packets(capture: Capture, connection: Connection) -> Generator[Packet]:
    """A raw frame points into the driver's buffer, which is unmapped when the device closes."""
    with closing(capture.packets(connection)) as packets:
        yield from map(lambda packet: packet_like(packet, bytes(packet)), packets)


def _check_mode(webcam: Webcam, settings: FeedSettings, stream: av.VideoStream) -> None:
    """V4L2 answers a request that it can't meet with the nearest mode that it has."""
    decoder = stream.codec_context
    size, rate = f"{decoder.width}x{decoder.height}", float(stream.average_rate or 0)
    layout = decoder.pix_fmt if decoder.name == "rawvideo" else decoder.name
    if (
        settings.size not in (None, size)
        or settings.pixel_format not in (None, layout)
        or (settings.rate and rate and abs(rate / settings.rate - 1) > RATE_TOLERANCE)
    ):
        raise InputError(
            f"{webcam} does not support {_mode(settings)}: "
            f"the nearest that it offers is {size}, {rate:g} FPS, {layout}"
        )


def _explain(error: av.FFmpegError, webcam: Webcam, settings: FeedSettings) -> str:
    if error.errno == errno.EBUSY:
        return f"{webcam} is busy: another program is using it"
    if isinstance(error, PermissionError):
        return f"no permission to use {webcam}: on Linux, join the group 'video'"
    if error.errno in (errno.ENOTTY, errno.ENODEV):
        return f"{webcam} is no device that captures video"
    if error.errno == errno.EINVAL and _mode(settings):
        return f"{webcam} does not support {_mode(settings)}"
    # AVFoundation and DirectShow give one code for every failure.
    mode = f", or not support {_mode(settings)}" if _mode(settings) else ""
    return f"can't open {webcam} ({error.strerror}): it may be missing, busy or barred{mode}"


def _mode(settings: FeedSettings) -> str:
    rate = f"{settings.rate:g} FPS" if settings.rate else None
    return ", ".join(filter(None, (settings.size, rate, settings.pixel_format)))
