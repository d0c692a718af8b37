"""Time masktrail on one video, in a process of its own."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from time import perf_counter

import cv2
import numpy as np

from masktrail import Tracker
from masktrail.config import parse_overrides
from masktrail.detectors.yolo import YoloDetector
from masktrail.frame import Frame
from masktrail.sources.select import open_source
from measurement import WARM_UP_FRAMES, Job, Measurement, Row


def main(job: Job) -> None:
    cv2.setNumThreads(1)  # as the command does
    source = open_source(job.video, max_frames=job.frames)
    read_at: list[float] = []

    def frames() -> Iterator[Frame]:
        read_at[:] = [perf_counter()]
        for frame in source:
            yield replace(frame, time=frame.index / job.frame_rate)
            read_at.append(perf_counter())

    def objects() -> Iterator[list[Row]]:
        for result in tracker.run(frames()):
            _ = result.id_map  # every mask, at the frame's resolution
            measurement.latencies.append(perf_counter() - read_at[result.frame])
            measurement.keyframes += result.keyframe
            yield np.column_stack([result.ids, result.boxes]).tolist()

    settings = parse_overrides(job.options)
    with Tracker(classes=["person"], detector=job.model or None, settings=settings) as tracker:
        list(tracker.run(islice(frames(), WARM_UP_FRAMES)))
        tracker.reset()
        measurement = Measurement(_precision(tracker))
        measurement.time(objects())
    measurement.save(job.report)


def _precision(tracker: Tracker) -> str:
    masks, detector = tracker.backend.precision, tracker.parts.detector
    if masks == "int8" and isinstance(detector, YoloDetector) and not detector.in_int8:
        return "fp32, masks int8"
    return masks


if __name__ == "__main__":
    main(Job.from_command_line())
