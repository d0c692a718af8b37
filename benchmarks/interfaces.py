"""One video through each interface and output, against the command that writes only boxes.

    python benchmarks/interfaces.py VIDEO [--detector yolov8n.onnx] [--max-frames 200] [--rounds 3]

The live view needs chromium on PATH and the playwright package. Its browser shares the cores.
"""

import argparse
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright

from masktrail import Result, Tracker, read_frames, track

OUTPUTS = {"mot": "a.txt", "jsonl": "a.jsonl", "mots": "a.txt", "masks": "a", "video": "a.mp4"}
CLASSES = "person"


class Case:
    def __init__(self, video: Path, detector: str, frames: int) -> None:
        self._video, self._detector, self._frames = video, detector, frames
        self._call = [sys.executable, "-m", "masktrail", "track", str(video), "--classes", CLASSES]
        self._call += ["--detector", detector, "--max-frames", str(frames)]

    def command(self, output: str, viewer: Callable[[str], object] | None = None) -> float:
        """The rate that the command itself reports."""
        with TemporaryDirectory() as scratch:
            call = [*self._call, f"--save-{output}", str(Path(scratch, OUTPUTS[output]))]
            call += ["--serve", "0"] if viewer else []
            with subprocess.Popen(call, stderr=subprocess.PIPE, text=True) as process:
                for line in process.stderr or ():
                    if viewer and (url := re.search(r"http://\S+", line)):
                        viewer(url[0])
                    if rate := re.search(r"([\d.]+) FPS \(", line):
                        process.terminate()
                        return float(rate[1])
        raise RuntimeError(f"{call} reported no rate")

    def live_view(self) -> float:
        with sync_playwright() as driver:
            browser = driver.chromium.launch(
                executable_path=shutil.which("chromium"), args=["--disable-gpu", "--disable-quic"]
            )
            return self.command("mot", browser.new_page().goto)

    def step_loop(self) -> float:
        with Tracker(classes=[CLASSES], detector=self._detector) as tracker:
            frames = islice(read_frames(self._video), self._frames)
            return _rate(tracker.step(*frame) for frame in frames)

    def track(self) -> float:
        results = track(self._video, classes=[CLASSES], detector=self._detector)
        with closing(results):
            return _rate(islice(results, self._frames))

    def seconds_to_first_result(self) -> float:
        started, call = time.perf_counter(), [*self._call, "--save-jsonl", "-"]
        with subprocess.Popen(call, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            assert process.stdout and process.stdout.readline()
            seconds = time.perf_counter() - started
            process.kill()
        return seconds


def _rate(results: Iterable[Result]) -> float:
    started = time.perf_counter()
    return sum(1 for _ in results) / (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("video", type=Path)
    parser.add_argument("--detector", default="detr")
    parser.add_argument("--max-frames", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=3, help="the figures are medians")
    arguments = parser.parse_args()
    case = Case(arguments.video, arguments.detector, arguments.max_frames)
    case.seconds_to_first_result()  # which warms the caches
    seconds = statistics.median(case.seconds_to_first_result() for _ in range(3))
    print(f"first result after {seconds:.2f} s")
    ways: dict[str, Callable[[], float]] = {
        f"--save-{output}": partial(case.command, output) for output in OUTPUTS
    }
    ways |= {"live view": case.live_view, "track()": case.track, "Tracker.step": case.step_loop}
    rounds = [[measure() for measure in ways.values()] for _ in range(arguments.rounds)]
    for index, name in enumerate(ways):
        rate = statistics.median(rates[index] for rates in rounds)
        share = statistics.median(rates[index] / rates[0] for rates in rounds)
        print(f"{name:14} {rate:5.1f} FPS {share:5.0%}")


if __name__ == "__main__":
    main()
