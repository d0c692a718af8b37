"""Time from a person's entry to the first result that has an id on them.

    python benchmarks/live_entry.py DATA

The entry is the sending of the first frame in which the detector, run on every frame, sees that
labelled person with a score that can start a track. People who are there from the start don't
count. A box is on a person at an IoU of 0.5, unless it fits another better.
"""

import math
from contextlib import closing
from pathlib import Path

import numpy as np

import masktrail
from live_measurement import Seen, note, watch
from live_rig import RATE, SEQUENCE, arguments, encoded_clip, open_rig
from masktrail.arrays import Floats
from masktrail.backends.select import open_backend
from masktrail.boxes import box_iou
from masktrail.config import parse_overrides
from masktrail.detectors.select import open_detector
from masktrail.evaluation.mot import LABELS
from masktrail.sources.mot_table import FRAME, HEIGHT, ID, LEFT, SCORE, read_mot_table
from masktrail.sources.select import open_source

LONGEST_WAIT = 4.0  # seconds; whoever has no id by then counts as never having got one


def people_under(boxes: Floats, labels: Floats, number: int) -> set[int]:
    present = labels[labels[:, FRAME] == number + 1]
    if not len(present):
        return set()
    corners, sides = np.hsplit(present[:, LEFT : HEIGHT + 1], 2)
    overlaps = box_iou(boxes, np.hstack([corners, corners + sides]) - 1)
    return {int(present[row.argmax(), ID]) for row in overlaps if row.max() >= 0.5}


def find_entries(clip: Path, labels: Floats, config: masktrail.Config) -> dict[int, int]:
    """Each newcomer's frame number."""
    backend = open_backend(config.backend, config.precision)
    detector = open_detector(config.detector, backend, ["person"], threads=2)
    assert detector is not None
    awaited = set(labels[:, ID]) - set(labels[labels[:, FRAME] == 1, ID])
    entries = {}
    for frame in open_source(clip, max_frames=int(labels[:, FRAME].max())):
        if awaited & set(labels[labels[:, FRAME] == frame.index + 1, ID]):
            assert frame.image is not None
            found = detector.detect(frame.image)
            boxes = found.boxes[found.scores >= config.tracks.start_score]
            for person in people_under(boxes, labels, frame.index) & awaited:
                entries[person] = frame.index
                awaited.remove(person)
    return entries


def main() -> None:
    options = arguments(__doc__).parse_args()
    settings = parse_overrides(options.settings)
    clip, labels = encoded_clip(options.data), read_mot_table(options.data / SEQUENCE / LABELS)
    labels = labels[(labels[:, SCORE] > 0) & (labels[:, FRAME] <= (330 if options.short else 1e9))]
    entries = find_entries(clip, labels, masktrail.load_config(overrides=settings))

    # The clip loops, so every entry comes up once within its length.
    seconds = labels[:, FRAME].max() / RATE + LONGEST_WAIT
    results: list[tuple[Seen, Floats]] = []
    with (
        open_rig(clip) as rig,
        closing(masktrail.track(rig.url, classes=["person"], settings=settings)) as tracked,
    ):
        start = watch((result.image for result in tracked), 0)[-1].at
        for result in tracked:
            results.append((note(result.image), result.boxes))
            if results[-1][0].at > start + seconds:
                break
        sent = [each for each in rig.sent() if start < each.at < start + seconds - LONGEST_WAIT]

    delays = []
    for person, entry in entries.items():
        entered = next((at for number, at in sent if number == entry), None)
        if entered is None:  # in a short run
            continue
        answers = (
            at - entered
            for (number, at), boxes in results
            if 0 < at - entered < LONGEST_WAIT and person in people_under(boxes, labels, number)
        )
        delays.append(next(answers, math.inf))
    p50, p95 = np.percentile(delays, [50, 95], method="inverted_cdf")
    print(f"From entry to id, {len(delays)} people: p50 {p50:.2f} s, p95 {p95:.2f} s")
    print("Each:", *(f"{delay:.2f}" for delay in sorted(delays)))


if __name__ == "__main__":
    main()
