"""HOTA with each sequence started at several frames, which puts the keyframes in other places.

    python benchmarks/over_starts.py DATA/mot/* [--detector yolov8n.onnx]

One crossing that goes the other way moves a run by a point or two, so compare means.
"""

import argparse
from itertools import islice
from pathlib import Path

import numpy as np

from masktrail import Tracker
from masktrail.config import parse_overrides
from masktrail.evaluation.mot import score_mot, table_of
from masktrail.sources.select import open_source


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sequences", nargs="+", type=Path)
    parser.add_argument("--detector")
    parser.add_argument("--starts", nargs="+", type=int, default=[0, 1, 2, 3])
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", dest="settings")
    arguments = parser.parse_args()
    settings, scores = parse_overrides(arguments.settings), []
    with Tracker(classes=["person"], detector=arguments.detector, settings=settings) as tracker:
        for start in arguments.starts:
            tables = {}
            for sequence in arguments.sequences:
                tracker.reset()
                tables[sequence] = table_of(tracker.run(islice(open_source(sequence), start, None)))
            scores.append(score_mot(tables).pooled["HOTA"])
            print(f"from frame {start}: {scores[-1]:.1f}", flush=True)
    print(f"mean: {np.mean(scores):.1f}")


if __name__ == "__main__":
    main()
