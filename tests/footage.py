"""Small videos and results for tests."""

from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from masktrail.arrays import Image, Ints
from masktrail.patch import Patch
from masktrail.result import Event, Result


def noise(count: int, height: int = 48, width: int = 64) -> list[Image]:
    return list(np.random.default_rng(0).integers(0, 256, (count, height, width, 3), np.uint8))


def write_video(
    path: Path, images: Sequence[Image], times: Sequence[float] | None = None, rate: int = 10
) -> Path:
    """H.264 without B-frames. An MP4's index comes first, so that a truncated copy still opens."""
    tick = Fraction(1, 1000 if times else rate)
    options = {"movflags": "faststart"} if path.suffix == ".mp4" else {}
    with av.open(str(path.absolute()), "w", options=options) as container:
        stream = container.add_stream("libx264", rate, {"preset": "ultrafast", "g": "5"})
        stream.codec_context.height, stream.codec_context.width = images[0].shape[:2]
        stream.codec_context.time_base = stream.time_base = tick
        for index, image in enumerate(images):
            picture = av.VideoFrame.from_ndarray(image, "bgr24")
            picture.pts, picture.time_base = round(times[index] / tick) if times else index, tick
            container.mux(stream.encode(picture))
        container.mux(stream.encode())
    return path


def result_of(id_map: Ints, frame: int = 0, time: float | None = None) -> Result:
    """A result whose objects are those of an id map, on a grey frame."""
    ids = np.unique(id_map[id_map > 0])
    patches = [Patch.around(id_map == object_id) for object_id in ids]
    return Result(
        frame=frame,
        time=frame / 10 if time is None else time,
        ids=ids,
        boxes=np.array([patch.box for patch in patches], np.float32).reshape(-1, 4),
        labels=["person"] * len(ids),
        scores=np.full(len(ids), 0.9, np.float32),
        origins=["propagated"] * len(ids),
        qualities=np.full(len(ids), 0.75, np.float32),
        events=[Event("start", int(object_id)) for object_id in ids if frame == 0],
        keyframe=frame == 0,
        image=np.full((*id_map.shape, 3), 128, np.uint8),
        patches=patches,
    )
