"""masktrail beside the `trackers` package, on the same given detections: HOTA and time a frame.

    pip install trackers==2.6.1
    python benchmarks/given_detections.py DATA/detections/mot17-val/*
    python benchmarks/given_detections.py DATA/mot/PETS09-S2L1 --detector yolov8n.onnx
    python benchmarks/given_detections.py --crowds 6 30 100 200

Times are CPU milliseconds of `Tracker.step` or the peer's `update`, on one thread. All run with
their defaults.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from masktrail import Tracker
from masktrail.arrays import Floats, Ints
from masktrail.boxes import box_sizes
from masktrail.detections import Detections
from masktrail.evaluation.mot import DETECTIONS, score_mot
from masktrail.sources.folders import open_folder
from masktrail.sources.given_detections import with_detections
from masktrail.tracking.settings import TrackSettings

Step = Callable[[], tuple[Ints, Floats]]  # tracks one frame, and gives its ids and boxes

VARIANTS: dict[str, dict[str, object]] = {
    "masktrail": {},
    "always-net": {"tracks.skip_plain_frames": False},
    "no-shift": {"tracks.shift_from_boxes": False},
    "no-coasting": {"tracks.coast_for": 0},
    "no-smoothing": {"tracks.smooth_boxes": False},
    "iou": {"tracks.association": "iou"},
}
PEERS = {name.lower(): f"{name}Tracker" for name in ("BoTSORT", "CBIoU", "OCSORT", "ByteTrack")}
RATE = 30  # frames a second, where a sequence names none


@dataclass(frozen=True)
class Sequence:
    frame_rate: float
    frames: list[Floats]  # rows of x1, y1, x2, y2, score, class


def read_sequence(folder: Path, detector: str | None) -> Sequence:
    """From the folder's det.txt, or what `detector` finds of people in each of its frames."""
    source = open_folder(folder, frame_rate=RATE)
    if detector is None:
        found = [frame.detections for frame in with_detections(source, folder / DETECTIONS)]
    else:
        with Tracker(detector=detector, classes=["person"]) as tracker:
            model, people = tracker.parts.detector, tracker.parts.wanted
            assert model is not None and people is not None
            seen = [model.detect(frame.image) for frame in source if frame.image is not None]
        found = [each[np.isin(each.classes, people)] for each in seen]
    return Sequence(source.frame_rate, [rows_of(each) for each in found if each is not None])


def rows_of(detections: Detections) -> Floats:
    # masktrail ignores the weakest detections, so the peer is not made to spend time on them.
    kept = detections[detections.scores >= TrackSettings().keep_score]
    return np.column_stack([kept.boxes, kept.scores, kept.classes]).astype(np.float32)


def crowd(count: int) -> Sequence:
    """Ten seconds of walkers, as dense for any count. The detector misses one in twenty."""
    random = np.random.default_rng(0)
    starts = random.uniform(0, 170 * count**0.5, (count, 2))
    velocities, frames = random.normal(0, 30, (count, 2)), []
    for index in range(10 * RATE):
        corners = np.tile(starts + velocities * index / RATE, 2)
        boxes = corners + random.normal([0, 0, 40, 100], 1.5, (count, 4))
        found = Detections(boxes, random.uniform(0.6, 0.95, count), np.zeros(count, np.int64))
        frames.append(rows_of(found[random.random(count) > 0.05]))
    return Sequence(RATE, frames)


def masktrail_steps(settings: Mapping[str, object], sequence: Sequence) -> Iterator[Step]:
    with Tracker(detector="none", backend="cpu", settings=settings) as tracker:

        def step(seconds: float, rows: Floats) -> tuple[Ints, Floats]:
            result = tracker.step(None, seconds, rows)
            return result.ids, result.boxes

        for index, rows in enumerate(sequence.frames):
            yield partial(step, index / sequence.frame_rate, rows)


def peer_steps(name: str, sequence: Sequence) -> Iterator[Step]:
    import supervision
    import trackers

    tracker = getattr(trackers, name)(frame_rate=sequence.frame_rate)

    def step(detections: supervision.Detections) -> tuple[Ints, Floats]:
        tracked = tracker.update(detections)
        has_id = tracked.tracker_id >= 0
        return tracked.tracker_id[has_id], tracked.xyxy[has_id]

    for rows in sequence.frames:
        classes = rows[:, 5].astype(np.int64)
        yield partial(step, supervision.Detections(rows[:, :4], None, rows[:, 4], classes))


def steps_of(name: str, sequence: Sequence, models: Path | None) -> Iterator[Step]:
    if name in PEERS:
        return peer_steps(PEERS[name], sequence)
    return masktrail_steps(VARIANTS[name] | {"models": models}, sequence)


def run(steps: Iterator[Step]) -> tuple[Floats, list[float]]:
    """MOTChallenge rows, and each frame's CPU seconds."""
    rows, seconds = [], []
    for number, step in enumerate(steps, 1):
        start = time.thread_time()
        ids, boxes = step()
        seconds.append(time.thread_time() - start)
        frames = np.full(len(ids), number)
        rows.append(np.column_stack([frames, ids, boxes[:, :2], box_sizes(boxes)]))
    return np.concatenate(rows), seconds


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sequences", nargs="*", type=Path, help="folders with gt/ and det/")
    parser.add_argument("--detector", help="runs on every frame first, in place of det/")
    parser.add_argument("--crowds", nargs="+", type=int, default=[], help="numbers of walkers")
    parser.add_argument(
        "--run", nargs="+", choices=[*VARIANTS, *PEERS], default=["masktrail", "iou", "botsort"]
    )
    parser.add_argument("--models", type=Path, help="as the setting of that name")
    arguments = parser.parse_args()
    if not arguments.sequences and not arguments.crowds:
        parser.error("give sequences or --crowds")

    for count in arguments.crowds:
        for name in arguments.run:
            spent = run(steps_of(name, crowd(count), arguments.models))[1]
            print(f"{name}, {count} objects: {1000 * np.mean(spent):.2f} ms a frame", flush=True)

    tables: dict[str, dict[Path, Floats]] = defaultdict(dict)
    seconds: dict[str, list[float]] = defaultdict(list)
    for folder in arguments.sequences:  # in turns, so that all meet the same load
        sequence = read_sequence(folder, arguments.detector)
        for name in arguments.run:
            tables[name][folder], spent = run(steps_of(name, sequence, arguments.models))
            seconds[name] += spent
    for name, table in tables.items():
        print(f"{name}: {1000 * np.mean(seconds[name]):.2f} ms a frame")
        print(score_mot(table).table(), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
