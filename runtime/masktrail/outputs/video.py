"""The overlay as a video file, with the source's timing. It plays even if it is never closed."""

from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import cast

import av
import cv2

from masktrail.arrays import Image
from masktrail.outputs.overlay import draw_overlay
from masktrail.outputs.whole_file import WholeFile
from masktrail.outputs.writer import Writer
from masktrail.result import Result
from masktrail.sources.video import MP4_ENDINGS

Options = dict[str, str]


@dataclass(frozen=True)
class Format:
    codec: str
    codec_options: Options  # none lets the encoder hold frames back
    muxer_options: Options  # each has the muxer write at least twice a second


# The next preset makes files a quarter smaller, and takes nearly twice as long.
X264 = {"preset": "ultrafast", "tune": "zerolatency", "crf": "21"}
H264, CHEAP_H264 = ("libx264", X264), ("libx264", X264 | {"crf": "23"})
VP9 = (
    "libvpx-vp9",
    {"deadline": "realtime", "cpu-used": "8", "lag-in-frames": "0", "crf": "30", "b": "0"},
)
FRAGMENTS = {"frag_duration": "500000", "movflags": "frag_keyframe+empty_moov+default_base_moof"}
# A hybrid file turns into a plain MP4 when it is closed, but keeps its whole index in memory.
HYBRID = FRAGMENTS | {"movflags": "hybrid_fragmented"}
CLUSTERS = {"cluster_time_limit": "500"}


def _formats(h264: tuple[str, Options], mp4: Options) -> dict[str, Format]:
    return dict.fromkeys(MP4_ENDINGS, Format(*h264, mp4)) | {
        ".mkv": Format(*h264, CLUSTERS),
        ".avi": Format(*h264, {}),
        ".webm": Format(*VP9, CLUSTERS),
    }


FORMATS, LIVE_FORMATS = _formats(H264, HYBRID), _formats(CHEAP_H264, FRAGMENTS)
BT601 = 6  # FFmpeg's number for the colour space that OpenCV converts to

LIVE_RATE = Fraction(25)  # only a hint in the header: each frame has its own stamp
LIVE_AVI_RATE = Fraction(100)
LIVE_THREADS = 2
MAX_LIVE_GAP = 60.0  # seconds; nobody wants to watch an outage, and containers limit a gap
MAX_LIVE_LENGTH = 86_400.0  # seconds; a container's index grows in memory


class VideoWriter(Writer):
    def __init__(
        self, path: Path, frame_rate: float | None, pixel_aspect: Fraction = Fraction(1)
    ) -> None:
        """A live source has no `frame_rate`. The first result gives the size."""
        self._is_live = frame_rate is None
        is_avi = path.suffix.lower() == ".avi"
        if frame_rate is None:
            rate = LIVE_AVI_RATE if is_avi else LIVE_RATE
        else:
            rate = Fraction(frame_rate).limit_denominator(1001)
        # AVI has no stamps: it stores one frame, or an empty one, for each tick.
        self._tick = 1 / rate if is_avi else Fraction(1, 90_000)
        self._pixel_aspect = pixel_aspect
        self._stamp = -1
        self._start = 0.0
        self._shape: tuple[int, ...] | None = None

        chosen = (LIVE_FORMATS if self._is_live else FORMATS)[path.suffix.lower()]
        self._file = WholeFile(path)
        self._container = av.open(
            self._file, "w", container_options=chosen.muxer_options | {"flush_packets": "1"}
        )
        stream = self._container.add_stream(
            chosen.codec, rate, dict(chosen.codec_options), time_base=self._tick
        )
        assert isinstance(stream, av.VideoStream)
        encoder = stream.codec_context
        encoder.pix_fmt, encoder.colorspace, encoder.thread_type = "yuv420p", BT601, "SLICE"
        encoder.thread_count = LIVE_THREADS if self._is_live else 0
        self._stream = stream

    def accepts(self, result: Result) -> bool:
        length = result.time - self._start
        return not self._is_live or (
            result.image is not None
            and result.image.shape == self._shape
            and length - self._stamp * self._tick <= MAX_LIVE_GAP
            and length <= MAX_LIVE_LENGTH
        )

    def write(self, result: Result) -> None:
        overlay = draw_overlay(result)
        image = _with_even_sides(_with_square_pixels(overlay, self._pixel_aspect))
        if self._shape is None:
            self._shape, self._start = overlay.shape, result.time
            encoder = self._stream.codec_context
            encoder.height, encoder.width = image.shape[:2]
        planes = cast(Image, cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420))  # faster than FFmpeg
        # Not from_numpy_buffer: in PyAV 17 it misplaces a plane unless 4 divides the height.
        picture = av.VideoFrame.from_ndarray(planes, "yuv420p")
        self._stamp = max(self._stamp + 1, round((result.time - self._start) / self._tick))
        picture.pts, picture.time_base = self._stamp, self._tick
        self._container.mux(self._stream.encode(picture))
        self._file.settle()

    def close(self) -> None:
        with closing(self._file):
            with self._container:
                self._container.mux(self._stream.encode())
            self._file.settle()


def _with_square_pixels(image: Image, aspect: Fraction) -> Image:
    """Stretched as a player stretches the source. PyAV can't tag every format instead."""
    if aspect == 1:
        return image
    height, width = image.shape[:2]
    size = round(width * max(aspect, 1)), round(height / min(aspect, 1))
    return cast(Image, cv2.resize(image, size))


def _with_even_sides(image: Image) -> Image:
    """The encoders need them. One more row or column keeps the pixels where they are."""
    rows, columns = image.shape[0] % 2, image.shape[1] % 2
    if not (rows or columns):
        return image
    return cast(Image, cv2.copyMakeBorder(image, 0, rows, 0, columns, cv2.BORDER_REPLICATE))
