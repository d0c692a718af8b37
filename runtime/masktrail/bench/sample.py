"""The first seconds of a source, from which clips of any size are made."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import cast

import av
import cv2
from av.video.reformatter import VideoReformatter

from masktrail.arrays import Array, Image
from masktrail.errors import InputError
from masktrail.frame import Frame
from masktrail.jobs import Job
from masktrail.sources.live.feed import Feed
from masktrail.sources.live.select import open_feed

MAX_SECONDS = 6.0
MAX_FRAMES = 200
PATIENCE = 20.0  # seconds, for a live frame


@dataclass(frozen=True)
class Sample:
    pictures: list[Array]  # JPEG, since the frames themselves would not fit a small device
    size: tuple[int, int]  # height and width
    frame_rate: float

    @classmethod
    def of(cls, job: Job, seconds: float) -> "Sample":
        """For cases that are measured for this long."""
        length = min(1 + 2 * seconds, MAX_SECONDS)
        if job.file:
            return cls._take(job.file, length, job.file.frame_rate)
        with closing(open_feed(job.address, job.config.feed, name=job.name)) as feed:
            return cls._take(_frames_of(feed, job.name), length, job.config.frame_rate)

    @classmethod
    def _take(cls, frames: Iterable[Frame], seconds: float, frame_rate: float) -> "Sample":
        """`frame_rate` is for a source whose frames don't tell."""
        pictures, first = [], None
        for frame in islice(frames, MAX_FRAMES):
            assert frame.image is not None
            first = first or frame
            pictures.append(cv2.imencode(".jpg", frame.image)[1])
            if frame.time > first.time:
                frame_rate = (frame.index - first.index) / (frame.time - first.time)
            if frame.time - first.time >= seconds:
                break
        assert first is not None and first.image is not None
        return cls(pictures, (first.image.shape[0], first.image.shape[1]), frame_rate)

    def write_clip(self, path: Path, height: int, *, and_back: bool = False) -> Path:
        """H.264, as a camera sends it. One that also plays back again loops without a cut."""
        width = height * self.size[1] / self.size[0]
        pictures = self.pictures + (self.pictures[-2:0:-1] if and_back else [])
        rate = Fraction(self.frame_rate).limit_denominator(1001)
        converter = VideoReformatter()
        with av.open(str(path), "w") as container:
            stream = container.add_stream("libx264", rate, {"preset": "superfast", "bf": "0"})
            encoder = stream.codec_context
            encoder.width, encoder.height = (2 * max(round(v / 2), 1) for v in (width, height))
            encoder.thread_type = "AUTO"
            for jpeg in pictures:
                image = cv2.imdecode(jpeg, cv2.IMREAD_COLOR)
                picture = av.VideoFrame.from_ndarray(cast(Image, image), "bgr24")
                picture = converter.reformat(picture, encoder.width, encoder.height, "yuv420p")
                container.mux(stream.encode(picture))
            container.mux(stream.encode())
        return path


def _frames_of(feed: Feed, name: str) -> Iterator[Frame]:
    taken, deadline = 0, time.monotonic() + PATIENCE
    while feed.status.state != "ended" and time.monotonic() < deadline:
        if frame := feed.take(0.1):
            yield frame
            taken, deadline = taken + 1, time.monotonic() + PATIENCE
    if not taken:
        raise InputError(feed.status.problem or f"{name} gave no frame")
