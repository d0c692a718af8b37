"""Time Ultralytics on one video. It runs in the peer's environment, in a process of its own."""

from collections.abc import Iterator
from contextlib import closing
from itertools import islice

from ultralytics import YOLO

from measurement import WARM_UP_FRAMES, Job, Measurement, Row


def main(job: Job) -> None:
    model = YOLO(job.model, task="detect")
    # With no tracker named, Ultralytics takes its default.
    tracker = {"tracker": job.options[0]} if job.options else {}

    def objects(frames: int) -> Iterator[list[Row]]:
        results = model.track(
            job.video, stream=True, classes=[0], device="cpu", verbose=False, **tracker
        )
        with closing(results):
            for result in islice(results, frames):
                boxes = result.boxes
                ids = [] if boxes.id is None else boxes.id.tolist()
                yield [[id_, *box] for id_, box in zip(ids, boxes.xyxy.tolist(), strict=False)]

    list(objects(WARM_UP_FRAMES))
    measurement = Measurement("fp32")
    measurement.time(objects(job.frames))
    # It reads a frame only when it has finished the one before, and detects in each.
    measurement.latencies = measurement.intervals
    measurement.keyframes = len(measurement.intervals)
    measurement.save(job.report)


if __name__ == "__main__":
    main(Job.from_command_line())
