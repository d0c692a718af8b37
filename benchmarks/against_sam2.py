"""Frames a second of the accurate preset and of transformers' Sam2VideoModel, in one run.

    python benchmarks/against_sam2.py DATA/davis/val

Both follow the same first masks through the same decoded frames, at the same input size, and give
masks at the frame's size. The one object is DAVIS's own. The five more are SAM's masks for boxes
of the same size as that object, spread over the frame. Timing starts once memories are full.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import torch
from torch.nn import functional

from masktrail import Tracker
from masktrail.arrays import Bools, Image
from masktrail.boxes import box_sizes
from masktrail.cores import usable_cores
from masktrail.patch import Patch
from masktrail.sources.id_image import read_id_image
from masktrail.sources.select import open_source
from masktrail_export.sam.reference import Stream, load_sam

WARM_UP = 7  # frames, after which the peer reads all seven of its memories
PLACES = [(0.0, 0.0), (1.0, 0.0), (0.0, 1.0), (1.0, 1.0), (0.5, 0.0)]

Step = Callable[[Image], Bools]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--one", nargs="*", default=["blackswan", "breakdance", "cows"])
    parser.add_argument("--six", nargs="*", default=["breakdance"])
    parser.add_argument("--frames", type=int, default=8, help="that are timed, of each video")
    parser.add_argument("--size", type=int, default=512)
    parser.add_argument("--threads", type=int, default=usable_cores())
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    cv2.setNumThreads(options.threads)
    clock = time.process_time if options.cpu_time else time.perf_counter
    sam = load_sam("tiny", options.size)
    settings = {"propagator.size": options.size, "threads": options.threads}
    print("| video | objects | masktrail FPS | peer FPS | ratio | IoU of their last masks |")
    print("|---|---|---|---|---|---|")
    with Tracker("accurate", detector="none", backend="cpu", settings=settings) as tracker:
        for count, names in ((1, options.one), (6, options.six)):
            for name in names:
                source = islice(
                    open_source(options.folder / name / "video.mp4"), WARM_UP + options.frames
                )
                images = [frame.image for frame in source if frame.image is not None]
                labels = read_id_image(min((options.folder / name / "masks").glob("*.png")))
                masks = list(islice(first_masks(tracker, images[0], labels > 0), count))
                ours, own = timed(masktrail(tracker, images[0], masks), images, clock)
                theirs, other = timed(peer(Stream(sam), masks), images, clock)
                iou = (own & other).sum() / max((own | other).sum(), 1)
                row = f"{ours:.2f} | {theirs:.3f} | {ours / theirs:.1f} | {iou:.2f}"
                print(f"| {name} | {count} | {row} |", flush=True)


def first_masks(tracker: Tracker, image: Image, labelled: Bools) -> Iterator[Bools]:
    yield labelled
    size, taken = box_sizes(Patch.around(labelled).box), labelled
    for place in PLACES:
        corner = (image.shape[1::-1] - size) * place
        tracker.reset()
        tracker.add(image, box=np.append(corner, corner + size))
        mask = tracker.step(image).masks[0] & ~taken
        taken = taken | mask
        yield mask


def masktrail(tracker: Tracker, first: Image, masks: list[Bools]) -> Step:
    tracker.reset()
    ids = np.array([tracker.add(first, mask=mask) for mask in masks])
    return lambda image: np.asarray(tracker.step(image).id_map == ids[:, None, None])


def peer(stream: Stream, masks: list[Bools]) -> Step:
    stream.add_masks(masks)

    def step(image: Image) -> Bools:
        logits = functional.interpolate(stream.step(image), image.shape[:2], mode="bilinear")
        return (logits[:, 0] > 0).numpy()

    return step


def timed(step: Step, images: list[Image], clock: Callable[[], float]) -> tuple[float, Bools]:
    """Frames a second, and the last masks."""
    for image in images[:WARM_UP]:
        step(image)
    start = clock()
    masks = [step(image) for image in images[WARM_UP:]]
    return len(masks) / (clock() - start), masks[-1]


if __name__ == "__main__":
    main()
