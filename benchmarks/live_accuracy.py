"""HOTA of the sequences in DATA/mot when they are replayed live, against that of the files.

    python benchmarks/live_accuracy.py DATA

A dropped frame is scored with the last result before it.
"""

from pathlib import Path

import numpy as np

import masktrail
from live_rig import arguments
from masktrail.arrays import Floats
from masktrail.config import parse_overrides
from masktrail.evaluation.datasets import find_box_sequences
from masktrail.evaluation.mot import import_trackeval, score_mot
from masktrail.outputs.mot import mot_rows
from masktrail.sources.select import open_source


def run(folder: Path, settings: dict[str, object], max_frames: int | None) -> tuple[Floats, float]:
    """MOT rows for every frame, and the share of frames that were dropped."""
    length = open_source(folder, max_frames=max_frames).length
    assert length is not None
    results = masktrail.track(folder, classes=["person"], settings=settings, max_frames=length)
    tracked: dict[int, Floats] = {}
    for result in results:
        tracked.setdefault(result.frame, mot_rows(result))  # the end events may come on their own
    tables, dropped = [], 0
    rows = tracked[min(tracked)][:0]
    for frame in range(length):
        rows = tracked.get(frame, rows)
        dropped += frame not in tracked
        tables.append(np.column_stack([np.full(len(rows), frame + 1), rows[:, 1:]]))
    return np.concatenate(tables), dropped / length


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--only", choices=["files", "live"])
    options = parser.parse_args()
    import_trackeval()
    folders = find_box_sequences(options.data / "mot")
    max_frames = 40 if options.short else None
    print(f"| HOTA | {' | '.join(folders)} | pooled |\n|{'---|' * (len(folders) + 2)}")
    for way in [options.only] if options.only else ["files", "live"]:
        settings = parse_overrides(options.settings) | {"feed.replay": way == "live"}
        runs = {folder: run(folder, settings, max_frames) for folder in folders.values()}
        report = score_mot({folder: rows for folder, (rows, _) in runs.items()}, max_frames)
        scores = [*report.sequences.values(), report.pooled]
        print(f"| {way} | " + " | ".join(f"{each['HOTA']:.1f}" for each in scores) + " |")
        if way == "live":
            print(
                "| dropped | " + " | ".join(f"{share:.1%}" for _, share in runs.values()) + " | |"
            )


if __name__ == "__main__":
    main()
