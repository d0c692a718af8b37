"""How often Selector Net and the area criterion pick the mask that is closer to the truth.

    python benchmarks/mask_selection.py DATA/davis/val/*

The pairs are those that the tracker meets while the net chooses. The truth is in objects/.
"""

import argparse
from pathlib import Path

import numpy as np

from masktrail import Tracker
from masktrail.masks.selection import GRAPH
from masktrail.models.store import SHIPPED, load_graph
from masktrail.sources.id_image import read_id_image
from masktrail.sources.select import open_source
from masktrail_export.selector.pairs import Examples, Shot, joined, objects_of, record_pairs

CLEAR = 0.05  # difference in IoU


def pairs_of(sequence: Path) -> list[Examples]:
    truths = map(read_id_image, sorted(sequence.glob("objects/*.png")))
    shots = (
        Shot(frame.image, frame.time, None, objects_of(truth))
        for frame, truth in zip(open_source(sequence), truths, strict=True)
        if frame.image is not None
    )
    with Tracker(settings={"masks.selection": "net"}) as tracker:
        return record_pairs(tracker, shots, tracker.parts.selector)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sequences", nargs="+", type=Path)
    pairs = joined([part for folder in parser.parse_args().sequences for part in pairs_of(folder)])
    with Tracker(detector="none") as tracker:
        net = load_graph(tracker.backend, SHIPPED / GRAPH, GRAPH)
    ious = pairs["ious"]
    choices = {
        "net": net.run({name: pairs[name] for name in net.inputs})["scores"].argmax(axis=1),
        "area": pairs["area"].astype(int),
        "propagated": np.zeros(len(ious), int),
        "detected": np.ones(len(ious), int),
        "best possible": ious.argmax(axis=1),
    }
    clear = np.ptp(ious, axis=1) >= CLEAR
    print(f"{len(ious)} pairs, {clear.sum()} of them {CLEAR} or more apart in IoU")
    for name, choice in choices.items():
        right, iou = choice == ious.argmax(axis=1), ious[np.arange(len(ious)), choice].mean()
        print(
            f"{name:14} right {right.mean():.1%}, on those {right[clear].mean():.1%}, IoU {iou:.3f}"
        )


if __name__ == "__main__":
    main()
