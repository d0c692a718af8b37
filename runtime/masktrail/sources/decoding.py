"""From packets to BGR images: what files and live streams have in common."""

from typing import TypeAlias, cast

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from masktrail.arrays import Image

Packet: TypeAlias = "av.Packet[av.stream.Stream]"

# FFmpeg plays text files as if they were typed on a terminal.
TEXT_FORMATS = {"tty", "bin", "idf", "adf", "xbin"}
TURNS = {90: cv2.ROTATE_90_COUNTERCLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_CLOCKWISE}


def find_video(container: InputContainer) -> av.VideoStream | None:
    """The first stream of moving pictures that there is a decoder for."""
    for stream in container.streams.video:
        is_cover_art = stream.disposition & av.stream.Disposition.attached_pic
        if container.format.name not in TEXT_FORMATS and stream.codec_context and not is_cover_art:
            return stream
    return None


def decode_packet(
    stream: av.VideoStream, packet: "Packet | None"
) -> tuple[list[av.VideoFrame], bool]:
    """The pictures that the packet completes (None drains the decoder), and whether it failed."""
    try:
        pictures = stream.decode(packet)
    except av.FFmpegError:
        return [], True
    for picture in pictures:
        picture.time_base = stream.time_base  # drained pictures come without one before PyAV 18
    return pictures, any(picture.is_corrupt for picture in pictures)


class Converter:
    """Keep one for a whole stream: setting it up costs more than converting a picture."""

    def __init__(self) -> None:
        self._reformatter = VideoReformatter()

    def to_image(
        self, picture: av.VideoFrame, width: int | None = None, height: int | None = None
    ) -> Image:
        """BGR, scaled to the size if one is given, then turned upright."""
        converted = self._reformatter.reformat(picture, width, height, "bgr24", threads=1)
        image = cast(Image, converted.to_ndarray())
        turn = TURNS.get(picture.rotation % 360)
        return np.ascontiguousarray(image) if turn is None else cast(Image, cv2.rotate(image, turn))
