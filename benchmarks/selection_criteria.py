"""J&F with no prompt for each way of choosing between a keyframe's two masks.

    python benchmarks/selection_criteria.py DATA/davis/val/*

One id that changes moves a run by a point or two. So each video is tracked from three different
first frames, which puts the keyframes in other places.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np

from masktrail import Tracker
from masktrail.evaluation.datasets import MaskSequence
from masktrail.evaluation.davis import score_without_prompt
from masktrail.masks.settings import Selection
from masktrail.sources.select import open_source

STARTS = (0, 2, 3)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sequences", nargs="+", type=Path)
    arguments = parser.parse_args()
    default = Tracker()
    detector, spacing = default.parts.detector, default.keyframe_spacing
    assert detector is not None
    trackers = {
        name: Tracker(detector="none", settings={"masks.selection": name})
        for name in get_args(Selection)
    }
    scores: dict[tuple[str, int], list[float]] = {(n, s): [] for n in trackers for s in STARTS}
    for sequence in arguments.sequences:
        all_frames = list(open_source(sequence))
        truths = list(MaskSequence(sequence, sequence / "objects").truths())
        for start in STARTS:
            frames = all_frames[start:]
            frames[::spacing] = [
                replace(frame, detections=detector.detect(frame.image))
                for frame in frames[::spacing]
                if frame.image is not None
            ]
            for name, tracker in trackers.items():
                tracker.reset()
                found = (result.id_map for result in tracker.run(frames))
                scores[name, start] += list(score_without_prompt(truths[start:], found).mean(1))
    for name in trackers:
        runs = [100 * np.mean(scores[name, start]) for start in STARTS]
        print(f"{name:11} {np.mean(runs):.1f}  ({', '.join(f'{run:.1f}' for run in runs)})")


if __name__ == "__main__":
    main()
