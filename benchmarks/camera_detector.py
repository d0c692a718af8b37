"""Train a detector on the first half of a sequence, with no labels, and track the second half.

    OMP_NUM_THREADS=1 python benchmarks/camera_detector.py DATA/mot/PETS09-S2L1 runs/camera

Budgets count CPU time, so that a busy machine matters little. Run it again to resume.
With `--branch-minutes`, two more networks are trained for that long: with and without HLRNet's
parallel branches. The weights have seen a measuring set, so they must not be shipped.
"""

import argparse
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from safetensors.torch import load_file

from masktrail import Tracker
from masktrail.arrays import Floats
from masktrail.commands.console import show_log_messages
from masktrail.detections import Detections
from masktrail.detectors.hlrnet import Card
from masktrail.detectors.labels import COCO_LABELS
from masktrail.evaluation.mot import LABELS, score_mot, table_of
from masktrail.frame import Frame
from masktrail.models.folder import WEIGHTS
from masktrail.sources.mot_table import FRAME, HEIGHT, LEFT, SCORE, read_mot_table
from masktrail.sources.select import open_source
from masktrail_export.hlrnet.examples import Example
from masktrail_export.hlrnet.export import SCORES, export_detector
from masktrail_export.hlrnet.job import Job
from masktrail_export.hlrnet.model import Detector
from masktrail_export.hlrnet.pipeline import train_detector
from masktrail_export.hlrnet.scoring import Report, judge
from masktrail_export.hlrnet.teaching import taught_examples
from masktrail_export.hlrnet.training import train_network

CLASSES = ["person"]
SCORED_EVERY = 8  # frames, for the detector alone


class SecondHalf:
    def __init__(self, sequence: Path) -> None:
        self._source = open_source(sequence)
        self.start = (self._source.length or 0) // 2
        labels = read_mot_table(sequence / LABELS)
        labels[:, FRAME] -= self.start
        self._labels = labels[labels[:, FRAME] >= 1]

    def __iter__(self) -> Iterator[Frame]:
        for frame in islice(self._source, self.start, None):
            yield replace(frame, index=frame.index - self.start)

    def tracking_scores(self, rows: Floats) -> dict[str, float]:
        with TemporaryDirectory() as scratch:
            folder = Path(scratch, self._source.name)
            (folder / LABELS).parent.mkdir(parents=True)
            np.savetxt(folder / LABELS, self._labels, "%.10g", ",")
            return dict(score_mot({folder: rows}).pooled)

    def example(self, frame: Frame) -> Example:
        rows = self._labels[self._labels[:, FRAME] == frame.index + 1]
        starts, sides = np.hsplit(rows[:, LEFT : HEIGHT + 1], 2)
        boxes, counted = np.hstack([starts, starts + sides]) - 1, rows[:, SCORE] > 0
        return Example(
            Path(), (0, 0), boxes[counted], np.zeros(counted.sum(), int), boxes[~counted]
        )


def train_variants(job: Job, branch_minutes: float | None) -> dict[str, Path]:
    if not (job.out / SCORES).exists():
        train_detector(job, time.process_time)
    examples, size = taught_examples(job.frames, COCO_LABELS, CLASSES), Card.read(job.out).size
    folders = {"camera": job.out, "no cascade": job.out.with_name("no-cascade")}
    if not (folders["no cascade"] / SCORES).exists():
        model = Detector(len(CLASSES))
        model.load_state_dict(load_file(job.out / WEIGHTS))
        model.stages_used = 0
        export_detector(model, examples, size, folders["no cascade"])
    for name in ("parallel", "chain") if branch_minutes else ():
        folder = folders[name] = job.out.with_name(name)
        if branch_minutes and not (folder / SCORES).exists():
            model = train_network(
                examples,
                size,
                folder.with_suffix(".checkpoint"),
                branch_minutes,
                parallel=name == "parallel",
                clock=time.process_time,
            )
            export_detector(model, examples, size, folder)
    return folders


def measure(name: str, tracker: Tracker, half: SecondHalf, saved: Path) -> str:
    """Tracks are saved, and taken from there the next time."""
    if not saved.exists():
        np.save(saved, table_of(tracker.run(half)))
    scores = half.tracking_scores(np.load(saved))
    figures = "  ".join(f"{key} {scores[key]:4.1f}" for key in ("HOTA", "DetA", "AssA", "IDF1"))
    return f"{name:12} every {tracker.keyframe_spacing}  {figures}  switches {scores['IDSW']}"


def compare_detectors(trackers: dict[str, Tracker], half: SecondHalf) -> Iterator[str]:
    """They take turns on each frame, so that all meet the same load."""
    frames = list(islice(half, 0, None, SCORED_EVERY))
    answers: dict[str, list[Detections]] = {name: [] for name in trackers}
    seconds: dict[str, list[float]] = {name: [] for name in trackers}
    for frame in frames:
        for name, tracker in trackers.items():
            assert tracker.parts.detector and frame.image is not None
            start = time.thread_time()
            answers[name].append(tracker.parts.detector.detect(frame.image))
            seconds[name].append(time.thread_time() - start)
    for name in trackers:
        verdicts = judge([*map(half.example, frames)], answers[name], len(CLASSES))
        cost = 1000 * np.median(seconds[name])
        yield f"{name:12} AP {verdicts.ap:5.1%}  AP50 {verdicts.ap50:5.1%}  {cost:5.1f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sequence", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--minutes", type=float, default=15)
    parser.add_argument("--branch-minutes", type=float)
    options = parser.parse_args()
    show_log_messages()
    half, out = SecondHalf(options.sequence), options.out
    job = Job([options.sequence], out / "camera", options.minutes, CLASSES, max_frames=half.start)
    folders = train_variants(job, options.branch_minutes)
    for name, folder in folders.items():
        report = Report.model_validate_json((folder / SCORES).read_bytes())
        print(f"{name:12} against the teacher: AP {report.ap}  AP50 {report.ap50}")

    def tracker_of(folder: Path | None, every: int | None = None) -> Tracker:
        settings = {"threads": 1, "keyframes.every": every}
        return Tracker(classes=CLASSES, detector=folder, backend="cpu", settings=settings)

    trackers = {name: tracker_of(folder) for name, folder in ({"default": None} | folders).items()}
    print(*compare_detectors(trackers, half), sep="\n", flush=True)
    trackers["as seldom"] = tracker_of(job.out, trackers["default"].keyframe_spacing)
    for name, tracker in trackers.items():
        with tracker:
            print(measure(name, tracker, half, out / f"{name}.npy"), flush=True)


if __name__ == "__main__":
    main()
