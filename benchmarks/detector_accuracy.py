"""A detector alone, on the people of MOTChallenge sequences: accuracy and CPU time a call.

    python benchmarks/detector_accuracy.py DATA/mot/* --precision fp32 --size 480

A box is right at an IoU of 0.5. Boxes on ignored labels and on distractors don't count.
"""

import argparse
import time
from itertools import islice
from pathlib import Path

import numpy as np

from masktrail.arrays import Floats
from masktrail.backends.select import open_backend
from masktrail.boxes import box_iou
from masktrail.detections import Detections
from masktrail.detectors.base import Detector
from masktrail.detectors.select import open_detector
from masktrail.detectors.settings import DetectorSettings
from masktrail.sources.mot_table import CLASS, FRAME, HEIGHT, LEFT, SCORE, read_mot_table
from masktrail.sources.select import open_source

FRAMES_A_SEQUENCE = 30
DISTRACTORS = (2, 7, 8, 12)
SURE = 0.5


def judge(found: Detections, labels: Floats, size: tuple[int, ...]) -> list[tuple[float, bool]]:
    """The score of each box that counts, and whether it is right."""
    labels = labels[(labels[:, SCORE] > 0) | np.isin(labels[:, CLASS], (1, *DISTRACTORS))]
    starts, sides = np.hsplit(labels[:, LEFT : HEIGHT + 1], 2)
    overlaps = box_iou(found.boxes, (np.hstack([starts, starts + sides]) - 1).clip(0, size * 2))
    verdicts = []
    for score, row in zip(found.scores, overlaps, strict=True):
        if row.max(initial=0) < 0.5:
            verdicts.append((score, False))
            continue
        if labels[row.argmax(), SCORE] > 0:
            verdicts.append((score, True))
        overlaps[:, row.argmax()] = 0
    return verdicts


def measure(detector: Detector, folder: Path) -> str:
    table = read_mot_table(folder / "gt" / "gt.txt")
    step = max(int(table[:, FRAME].max()) // FRAMES_A_SEQUENCE, 1)
    verdicts, seconds, people = [], [], 0
    for frame in islice(open_source(folder), 0, None, step):
        assert frame.image is not None
        start = time.thread_time()
        found = detector.detect(frame.image)
        seconds.append(time.thread_time() - start)
        labels = table[table[:, FRAME] == frame.index + 1]
        verdicts += judge(found, labels, frame.image.shape[1::-1])
        people += int(np.count_nonzero(labels[:, SCORE] > 0))
    scores, right = np.array(sorted(verdicts, reverse=True)).reshape(-1, 2).T
    average_precision = right @ (right.cumsum() / np.arange(1, len(right) + 1)) / people
    sure = right[scores >= SURE]
    return (
        f"{folder.name:14} AP {average_precision:6.1%}  recall {right.sum() / people:6.1%}  "
        f"from {SURE}: recall {sure.sum() / people:6.1%}, "
        f"precision {sure.sum() / max(len(sure), 1):6.1%}  {1000 * np.median(seconds):4.0f} ms"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sequences", nargs="+", type=Path)
    parser.add_argument("--detector", default="detr")
    parser.add_argument("--precision", default="int8")
    parser.add_argument("--backend", default="cpu")
    parser.add_argument("--size", type=int)
    parser.add_argument("--closer", default="never", choices=["always", "never"])
    options = parser.parse_args()
    settings = DetectorSettings(name=options.detector, size=options.size, closer=options.closer)
    backend = open_backend(options.backend, options.precision)
    detector = open_detector(settings, backend, ["person"])
    if detector is None:
        parser.error("name a detector")
    for folder in options.sequences:
        print(measure(detector, folder))


if __name__ == "__main__":
    main()
