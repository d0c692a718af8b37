"""J&F from the first mask, with the frames as they are and underexposed.

python benchmarks/dim_light.py DATA/davis/val/*
"""

import argparse
from pathlib import Path

import numpy as np

from masktrail import Tracker
from masktrail.arrays import Image
from masktrail.evaluation.datasets import MaskSequence
from masktrail.evaluation.davis import score_from_first_mask
from masktrail.sources.select import open_source

NOISE = 1.5  # grey levels


def dimmed(image: Image, light: float, random: np.random.Generator) -> Image:
    if light == 1:
        return image
    noisy = image * np.float32(light) + NOISE * random.standard_normal(image.shape, np.float32)
    return np.asarray(noisy.round().clip(0, 255), np.uint8)


def score(tracker: Tracker, sequence: Path, light: float) -> float:
    random, truths = (
        np.random.default_rng(0),
        list(MaskSequence(sequence, sequence / "masks").truths()),
    )
    images = [
        dimmed(frame.image, light, random)
        for frame in open_source(sequence)
        if frame.image is not None
    ]
    tracker.reset()
    for object_id in np.unique(truths[0])[1:].tolist():
        tracker.add(images[0], mask=truths[0] == object_id, id=object_id)
    return float(
        score_from_first_mask(truths, (tracker.step(image).id_map for image in images)).mean()
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sequences", nargs="+", type=Path)
    parser.add_argument("--light", nargs="+", type=float, default=[1, 0.2, 0.1])
    arguments = parser.parse_args()
    with Tracker(detector="none") as tracker:
        for light in arguments.light:
            scores = [score(tracker, sequence, light) for sequence in arguments.sequences]
            print(f"{light:4.0%} of the light: J&F {100 * np.mean(scores):.1f}", flush=True)


if __name__ == "__main__":
    main()
