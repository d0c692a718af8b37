"""Masks in crowds: IoU with masks that SAM 2.1 makes from the true boxes of 50 frames a sequence.

    python benchmarks/crowd_masks.py DATA/mot/* --labels runs/crowd

The labels are model-labelled, for measuring only; making them takes hours without a GPU.
Masks are paired by the boxes, at an IoU of 0.5. The share of people with no track is shown apart.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import cv2
import lap
import numpy as np

from masktrail import Result, track
from masktrail.boxes import box_iou
from masktrail.config import parse_overrides
from masktrail.patch import Patch
from masktrail_export.data.footage import Footage, length_and_rate

FRAMES = 50


def labels_of(sequence: Path, folder: Path) -> Footage:
    path = folder / f"{sequence.name}.npz"
    if not path.exists():
        from masktrail_export.data.labelling import label_true_boxes
        from masktrail_export.data.teacher import Teacher

        length, _ = length_and_rate(sequence / "video.mp4")
        frames = sorted(np.random.default_rng(0).choice(length, FRAMES, replace=False).tolist())
        folder.mkdir(parents=True, exist_ok=True)
        label_true_boxes(Teacher(), sequence, "video.mp4", frames).save(path)
    return Footage.load(path)


def mask_ious(result: Result, labels: Footage) -> Iterator[float]:
    """One for each labelled person; NaN for one without a track."""
    assert labels.boxes is not None
    place = labels.frames.index(result.frame)
    ids, numbers = labels.ids[place], np.unique(labels.ids[place])[1:]
    found = cv2.resize(result.id_map, ids.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    boxes = result.boxes * ids.shape[1] / result.id_map.shape[1]
    costs = 1 - box_iou(labels.boxes[place, numbers, :4], boxes).astype(float)
    partners = lap.lapjv(costs, True, 0.5)[1] if costs.size else [-1] * len(numbers)
    for number, partner in zip(numbers, partners, strict=True):
        true = Patch.around(ids == number)
        yield true.iou(Patch.around(found == result.ids[partner])) if partner >= 0 else np.nan


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sequences", nargs="+", type=Path)
    parser.add_argument("--labels", type=Path, default=Path("runs/crowd"))
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()

    groups: dict[str, list[float]] = defaultdict(list)
    for sequence in arguments.sequences:
        labels = labels_of(sequence, arguments.labels)
        for result in track(sequence, classes=["person"], settings=parse_overrides(arguments.set)):
            if result.frame in labels.frames:
                ious = list(mask_ious(result, labels))
                for group in (sequence.name, "keyframes" if result.keyframe else "others", "all"):
                    groups[group] += ious
    for group, ious in sorted(groups.items()):
        mean, missed = np.nanmean(ious), np.isnan(ious).mean()
        print(f"{group:12} IoU {mean:.3f}  of {len(ious):4} people, {missed:.0%} without a track")


if __name__ == "__main__":
    main()
