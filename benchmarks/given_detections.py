"""masktrail beside the `trackers` package, on the same given detections: HOTA and time a frame.

    pip install trackers==2.6.1
    python benchmarks/given_detections.py DATA/detections/mot17-val/*

Times are CPU milliseconds of the tracking alone, on one thread. All run with their defaults.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from masktrail.arrays import Floats, Ints
from masktrail.backends.select import open_backend
from masktrail.boxes import box_sizes
from masktrail.evaluation.mot import DETECTIONS, score_mot
from masktrail.frame import Frame
from masktrail.sources.folders import open_folder
from masktrail.sources.given_detections import with_detections
from masktrail.sources.source import Source
from masktrail.tracking.matchers import open_matcher
from masktrail.tracking.settings import TrackSettings
from masktrail.tracking.tracks import Tracks

Step = Callable[[], tuple[Ints, Floats]]  # tracks one frame, and gives its ids and boxes


def masktrail_steps(settings: TrackSettings, models: Path | None, source: Source) -> Iterator[Step]:
    tracks = Tracks(settings, open_matcher(settings, open_backend("cpu"), models))
    for frame in source:

        def step(frame: Frame = frame) -> tuple[Ints, Floats]:
            assert frame.detections is not None
            tracks.predict(frame.time)
            tracks.correct(frame.detections)
            rows = tracks.settle().rows
            return tracks.ids[rows], tracks.boxes[rows]

        yield step


def peer_steps(name: str, source: Source) -> Iterator[Step]:
    import supervision
    import trackers

    tracker = getattr(trackers, name)(frame_rate=source.frame_rate)

    def step(detections: supervision.Detections) -> tuple[Ints, Floats]:
        tracked = tracker.update(detections)
        has_id = tracked.tracker_id >= 0
        return tracked.tracker_id[has_id], tracked.xyxy[has_id]

    for frame in source:
        assert frame.detections is not None
        # masktrail ignores the weakest detections, so the peer is not made to spend time on them.
        given = frame.detections[frame.detections.scores >= TrackSettings().keep_score]
        yield partial(step, supervision.Detections(given.boxes, None, given.scores, given.classes))


def contenders(models: Path | None) -> dict[str, Callable[[Source], Iterator[Step]]]:
    ours = {
        "masktrail": TrackSettings(association="net"),
        "iou": TrackSettings(association="iou"),
        "no-shift": TrackSettings(association="net", shift_from_boxes=False),
        "no-coasting": TrackSettings(association="net", coast_for=0),
        "no-smoothing": TrackSettings(association="net", smooth_boxes=False),
    }
    peers = ("BoTSORT", "CBIoU", "OCSORT", "ByteTrack")
    return {name: partial(masktrail_steps, each, models) for name, each in ours.items()} | {
        name.lower(): partial(peer_steps, f"{name}Tracker") for name in peers
    }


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
    parser.add_argument("sequences", nargs="+", type=Path, help="folders with det/ and gt/")
    parser.add_argument(
        "--run", nargs="+", choices=list(contenders(None)), default=["masktrail", "iou", "botsort"]
    )
    parser.add_argument("--models", type=Path, help="holds another association/ model folder")
    arguments = parser.parse_args()

    tables: dict[str, dict[Path, Floats]] = {name: {} for name in arguments.run}
    seconds: dict[str, list[float]] = {name: [] for name in arguments.run}
    for folder in arguments.sequences:  # in turns, so that all meet the same load
        source = with_detections(open_folder(folder, frame_rate=30), folder / DETECTIONS)
        for name in tables:
            tables[name][folder], spent = run(contenders(arguments.models)[name](source))
            seconds[name] += spent
    for name, table in tables.items():
        print(f"{name}: {1000 * np.mean(seconds[name]):.2f} ms a frame")
        print(score_mot(table).table(), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
