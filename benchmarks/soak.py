"""Do memory and the time for a frame stay level over a long stream with thousands of tracks?

    python benchmarks/soak.py [--frames 100000] [--set KEY=VALUE]

Small drawn frames go through `Tracker.step`, with masks, and with detections on every fifth.
The scene repeats, so the two stretches that are compared hold the same work under different ids.
"""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice
from time import perf_counter

import cv2
import numpy as np
import psutil
from tqdm import tqdm

from masktrail import Tracker
from masktrail.arrays import Floats, Image
from masktrail.bench.crowd import draw_figure
from masktrail.bench.usage import Usage
from masktrail.config import parse_overrides

HEIGHT, WIDTH = 120, 160
FIGURE = np.array([14, 34])
FRAME_RATE = 25
DETECT_EVERY = 5  # frames, as are the following
ENTER_EVERY = 25
CROSSING = 35
CYCLE = 500
MEMORY_TARGET, TIME_TARGET = 0.02, 0.10


@dataclass(frozen=True)
class Stretch:
    memory_mb: float
    frame_ms: float
    core_ms: float
    objects: float  # with a mask, in a frame
    ids: int


def scene() -> Iterator[tuple[Image, Floats]]:
    """Frames and detections. Figures cross the frame both ways, and every fifth vanishes midway."""
    random = np.random.default_rng(0)
    ground = cv2.resize(random.integers(70, 130, (15, 20, 3), np.uint8), (WIDTH, HEIGHT))
    tops = random.uniform(0, HEIGHT - FIGURE[1], CYCLE // ENTER_EVERY)
    for frame in count():
        image, rows = ground.astype(np.uint8), []
        for number, top in enumerate(tops):
            progress = (frame - number * ENTER_EVERY) % CYCLE / CROSSING
            if progress < (1 if number % 5 else 0.6):
                left = (progress if number % 2 else 1 - progress) * (WIDTH + FIGURE[0]) - FIGURE[0]
                box = np.array([left, top, left + FIGURE[0], top + FIGURE[1]])
                draw_figure(image, box, number)
                rows.append([*box.clip(0, [WIDTH, HEIGHT] * 2), 0.9, 0])
        yield image, np.array(rows)


def track(tracker: Tracker, frames: int) -> Iterator[tuple[float, int, int]]:
    """For each frame: the seconds in `step`, the objects with a mask, and the ids started."""
    for index, (image, rows) in enumerate(
        tqdm(islice(scene(), frames), total=frames, disable=None)
    ):
        started = perf_counter()
        result = tracker.step(image, index / FRAME_RATE, None if index % DETECT_EVERY else rows)
        seconds = perf_counter() - started
        masks = sum(patch.area > 0 for patch in result.patches or ())
        yield seconds, masks, sum(event.type == "start" for event in result.events)


def own_memory_mb() -> float:
    """Without the pages of libraries, which Linux takes back when idle and so could hide a leak."""
    memory = psutil.Process().memory_info()
    return float(memory.rss - getattr(memory, "shared", 0)) / 1e6


def measure(steps: Iterator[tuple[float, int, int]], frames: int) -> Stretch:
    totals = np.zeros(3)  # no list, which would itself take memory
    with Usage() as usage:
        for step in islice(steps, frames):
            totals += step
    seconds, masks, ids = totals.tolist()
    core_ms = 1000 * usage.cores * usage.seconds / frames
    return Stretch(own_memory_mb(), 1000 * seconds / frames, core_ms, masks / frames, int(ids))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--frames", type=int, default=100_000)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    length = max(arguments.frames // 20 // CYCLE, 1) * CYCLE
    stretches = arguments.frames // length
    if stretches < 3:
        parser.error(f"--frames must be at least {3 * CYCLE}")

    print(f"{'frames':>8}{'MB':>8}{'ms':>7}{'core-ms':>9}{'masks':>7}{'ids':>7}")
    measured: list[Stretch] = []
    with Tracker(detector="none", settings=parse_overrides(arguments.set)) as tracker:
        steps = track(tracker, stretches * length)
        for _ in range(stretches):
            measured.append(last := measure(steps, length))
            ids = sum(stretch.ids for stretch in measured)
            tqdm.write(
                f"{len(measured) * length:8}{last.memory_mb:8.1f}{last.frame_ms:7.2f}"
                f"{last.core_ms:9.2f}{last.objects:7.1f}{ids:7}"
            )

    warm = measured[1]  # the first stretch is the warm-up
    print(f"\n{stretches * length} frames, {ids} ids")
    met = [
        compare("memory, MB", warm.memory_mb, last.memory_mb, MEMORY_TARGET),
        compare("ms for a frame", warm.frame_ms, last.frame_ms, TIME_TARGET),
    ]
    sys.exit(0 if all(met) else 1)


def compare(name: str, warm: float, last: float, target: float) -> bool:
    change = last / warm - 1
    met = abs(change) <= target
    print(
        f"{name}: {warm:.2f} after warm-up, {last:.2f} at the end, {change:+.1%} "
        f"({'within' if met else 'NOT within'} {target:.0%})"
    )
    return met


if __name__ == "__main__":
    main()
