"""Does an id come back? Hide real people behind a pasted panel for 0.5, 2 and 5 seconds.

    python benchmarks/hidden_objects.py DATA/mot/*

The panel stands still, and covers the whole way that the person walks behind it. A case counts if
there is an id just before and any id within 1.5 s afterwards; it is right if the two are the same.
A passer-by's box may overlap the person too, so a second count takes only boxes that fit the
person better than anyone else.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from masktrail import Result, Tracker
from masktrail.arrays import Floats, Image
from masktrail.boxes import box_areas, box_intersections, box_iou
from masktrail.config import parse_overrides
from masktrail.evaluation.mot import LABELS
from masktrail.frame import Frame
from masktrail.sources.mot_table import FRAME, HEIGHT, LEFT, SCORE, read_mot_table
from masktrail.sources.select import open_source

HIDDEN = (0.5, 2.0, 5.0)
COUNTS = ("Any box on the person", "Only the person's own box")
BEFORE, AFTER = 2.0, 1.5  # seconds
FASTEST_RATE = 10  # a faster video is thinned, to save time

Way = dict[int, Floats]  # one person's box in each frame


def ways_of(sequence: Path) -> list[Way]:
    table = read_mot_table(sequence / LABELS)
    table = table[table[:, SCORE] > 0]
    starts, sides = np.hsplit(table[:, LEFT : HEIGHT + 1], 2)
    boxes, frames = np.hstack([starts, starts + sides]) - 1, table[:, FRAME].astype(int) - 1
    own_rows = (table[:, 1] == number for number in np.unique(table[:, 1]))
    return [dict(zip(frames[own].tolist(), boxes[own], strict=True)) for own in own_rows]


def case_for(way: Way, ways: list[Way], frames: list[Frame], hidden: float) -> tuple[int, int]:
    """The first stretch of frames to hide with the person in the open on both sides, or (0, 0)."""

    def in_the_open(frame: Frame) -> bool:
        if frame.index not in way:
            return False
        others = [w[frame.index] for w in ways if w is not way and frame.index in w]
        shared = box_intersections(way[frame.index][None], np.reshape(others, (-1, 4)))
        return bool(shared.sum() < 0.3 * box_areas(way[frame.index]))

    times = np.array([frame.time for frame in frames])
    for start, time in enumerate(times):
        first, stop, last = np.searchsorted(
            times, time + np.array([-BEFORE, hidden, hidden + AFTER])
        )
        stays = time >= BEFORE and last < len(frames)
        stays = stays and all(frame.index in way for frame in frames[first : last + 1])
        if stays and in_the_open(frames[start - 1]) and in_the_open(frames[stop]):
            return start, int(stop)
    return 0, 0


def with_panel(image: Image, boxes: Floats) -> Image:
    x1, y1 = (boxes[:, :2].min(axis=0) - 6).clip(0).astype(int)
    x2, y2 = (boxes[:, 2:].max(axis=0) + 6).astype(int)
    covered = image.copy()
    panel = covered[y1:y2, x1:x2]
    pattern = np.random.default_rng(0).integers(90, 170, (6, 6, 3), dtype=np.uint8)
    panel[:] = cv2.resize(pattern, panel.shape[1::-1])
    return covered


def id_at(result: Result, way: Way, rivals: list[Way]) -> int | None:
    people = np.array([each[result.frame] for each in (way, *rivals) if result.frame in each])
    overlaps = box_iou(people, result.boxes)
    own = overlaps[0] * (overlaps[0] >= overlaps.max(axis=0))
    return int(result.ids[own.argmax()]) if own.max(initial=0) >= 0.5 else None


def outcomes(tracker: Tracker, sequence: Path) -> Iterator[tuple[str, float, str]]:
    source, ways = open_source(sequence), ways_of(sequence)
    thinning = max(round(source.frame_rate / FASTEST_RATE), 1)
    frames = [frame for frame in source if frame.index % thinning == 0]
    for hidden in HIDDEN:
        for way in ways:
            start, stop = case_for(way, ways, frames, hidden)
            if not stop:
                continue
            boxes = np.array([way[frame.index] for frame in frames[start:stop]])
            lead = [f for f in frames[:start] if f.time >= frames[start].time - BEFORE]
            tail = [f for f in frames[stop:] if f.time < frames[start].time + hidden + AFTER]
            covered = [
                Frame(f.index, f.time, with_panel(f.image, boxes))
                for f in frames[start:stop]
                if f.image is not None
            ]
            tracker.reset()
            results = list(tracker.run([*lead, *covered, *tail]))
            for count, rivals in zip(COUNTS, ([], ways), strict=True):
                ids = [id_at(result, way, rivals) for result in results]
                old, new = ids[len(lead) - 1], next(filter(None, ids[-len(tail) :]), None)
                kind = "uncounted" if not (old and new) else "right" if new == old else "wrong"
                yield count, hidden, kind


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sequences", nargs="+", type=Path)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    with Tracker(classes=["person"], settings=parse_overrides(arguments.set)) as tracker:
        counts = Counter(case for path in arguments.sequences for case in outcomes(tracker, path))
    for count in COUNTS:
        print(count)
        for hidden in HIDDEN:
            right, wrong, rest = (counts[count, hidden, k] for k in ("right", "wrong", "uncounted"))
            print(f"{hidden} s: {right} of {right + wrong} ids came back; {rest} cases uncounted")


if __name__ == "__main__":
    main()
