"""Time Ultralytics on one video. It runs in the peer's environment, in a process of its own."""

from collections.abc import Iterator
from contextlib import closing
from importlib import import_module
from itertools import islice
from typing import Any

import cv2
from ultralytics import YOLO

from measurement import WARM_UP_FRAMES, Job, Measurement, Row
from skipping import with_gaps_filled


def main(job: Job) -> None:
    model = YOLO(job.model, task="detect")
    options: dict[str, Any] = {"classes": [0], "device": "cpu", "verbose": False}
    if job.options:  # with no tracker named, Ultralytics takes its default
        options["tracker"] = job.options[0]

    def every_frame(frames: int) -> Iterator[list[Row]]:
        with closing(model.track(job.video, stream=True, **options)) as results:
            yield from map(_rows, islice(results, frames))

    def some_frames(frames: int) -> Iterator[list[Row] | None]:
        """Its own `vid_stride` takes whole numbers only. As there, a skipped frame is grabbed."""
        video = cv2.VideoCapture(job.video)
        for index in range(frames):
            if not video.grab():
                break
            is_due = index // job.spacing > (index - 1) // job.spacing
            yield (
                _rows(*model.track(video.retrieve()[1], persist=True, **options))
                if is_due
                else None
            )
        video.release()

    measurement = Measurement(_precision(job.model))
    if job.spacing > 1:
        list(some_frames(WARM_UP_FRAMES))
        for tracker in model.predictor.trackers:
            tracker.reset()
        measurement.time(with_gaps_filled(some_frames(job.frames)))
    else:
        list(every_frame(WARM_UP_FRAMES))
        measurement.time(every_frame(job.frames))
    # It reads a frame only when it has finished the one before.
    measurement.latencies = measurement.intervals
    measurement.keyframes = int((len(measurement.intervals) - 1) // job.spacing) + 1
    measurement.save(job.report)


def _rows(result: Any) -> list[Row]:
    boxes = result.boxes
    ids = [] if boxes.id is None else boxes.id.tolist()
    return [[id_, *box] for id_, box in zip(ids, boxes.xyxy.tolist(), strict=False)]


def _precision(model: str) -> str:
    if not model.endswith("_openvino_model"):
        return "fp32"
    if "_int8_" in model:
        return "int8"
    # It takes bfloat16 where the CPU has it.
    hint = import_module("openvino").Core().get_property("CPU", "INFERENCE_PRECISION_HINT")
    return str(hint.get_type_name()).replace("f32", "fp32")


if __name__ == "__main__":
    main(Job.from_command_line())
