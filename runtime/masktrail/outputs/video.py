"""The overlay as a video file, with the source's timing."""

from fractions import Fraction
from pathlib import Path
from typing import cast

import av
import cv2
from av.video.reformatter import VideoReformatter

from masktrail.arrays import Image
from masktrail.outputs.overlay import draw_overlay
from masktrail.result import Result

H264 = ("libx264", {"preset": "superfast", "crf": "21", "bf": "0"})
VP9 = ("libvpx-vp9", {"deadline": "realtime", "cpu-used": "8", "crf": "30", "b": "0"})
ENCODERS = {".mp4": H264, ".m4v": H264, ".mov": H264, ".mkv": H264, ".avi": H264, ".webm": VP9}
BT601 = 6  # FFmpeg's number for the colour space that the converter gives by default


class VideoWriter:
    def __init__(self, path: Path, size: tuple[int, int], frame_rate: float) -> None:
        """`size` is the frames' height and width."""
        ending = path.suffix.lower()
        codec, options = ENCODERS[ending]
        rate = Fraction(frame_rate).limit_denominator(1001)
        # AVI has no stamps: it stores one frame for each tick.
        self._tick = 1 / rate if ending == ".avi" else Fraction(1, 90_000)
        self._stamp = -1
        # The encoders need even sides. One more row or column keeps the pixels where they are.
        self._padding = size[0] % 2, size[1] % 2
        self._converter = VideoReformatter()
        self._container = av.open(str(path.absolute()), "w")
        stream = self._container.add_stream(codec, rate, dict(options), time_base=self._tick)
        assert isinstance(stream, av.VideoStream)
        stream.height, stream.width = size[0] + self._padding[0], size[1] + self._padding[1]
        stream.pix_fmt, stream.codec_context.colorspace = "yuv420p", BT601
        stream.thread_type = "AUTO"
        self._stream = stream

    def write(self, result: Result) -> None:
        rows, columns = self._padding
        image = cv2.copyMakeBorder(draw_overlay(result), 0, rows, 0, columns, cv2.BORDER_REPLICATE)
        picture = av.VideoFrame.from_numpy_buffer(cast(Image, image), "bgr24")
        picture = self._converter.reformat(picture, format="yuv420p", threads=1)
        self._stamp = max(self._stamp + 1, round(result.time / self._tick))
        picture.pts, picture.time_base = self._stamp, self._tick
        self._container.mux(self._stream.encode(picture))

    def close(self) -> None:
        with self._container:
            self._container.mux(self._stream.encode())
