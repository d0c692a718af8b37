"""Train Selector Net on videos that the STM has never seen, and export it."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from tqdm import tqdm

from masktrail.arrays import Bools
from masktrail.backends.select import open_backend
from masktrail.detectors.detr import DetrDetector
from masktrail.detectors.settings import DetectorSettings
from masktrail.masks.selection import GRAPH, Pair
from masktrail.models.folder import WEIGHTS
from masktrail.patch import Patch
from masktrail.tracker import Tracker
from masktrail_export.data.corpus import load_footage
from masktrail_export.data.footage import Footage, length_and_rate
from masktrail_export.graphs import compare_graph, export_graph
from masktrail_export.selector.model import SelectorNet
from masktrail_export.selector.pairs import Examples, Shot, joined, objects_of, record_pairs

PAIRS, TRAINED = "selector-pairs.npz", "selector.safetensors"
# Keyframe spacing, the share of choices that go to the detected mask, and crop detail.
RUNS = ((2, 0.15, 0.6), (3, 0.6, 0.45), (2, 0.6, 0.3), (3, 0.15, 0.6))
STEPS = 600

log = logging.getLogger(__name__)


def train_selector(data: Path, work: Path, models: Path) -> None:
    """Leave `selector.safetensors` in `work`. `models` holds the other exported models."""
    if not (work / PAIRS).exists():
        np.savez(work / PAIRS, allow_pickle=False, **_collect(data, work, models))
    save_file(fit_selector(dict(np.load(work / PAIRS))).state_dict(), work / TRAINED)


def fit_selector(examples: Examples) -> SelectorNet:
    verdicts, measures, ious = (
        torch.from_numpy(examples[name]).float() for name in ("verdicts", "measures", "ious")
    )
    torch.manual_seed(0)
    net = SelectorNet()
    net.standardise(verdicts, measures)
    labels = torch.eye(2)[ious.argmax(dim=1)]
    stakes = (ious[:, 0] - ious[:, 1]).abs().clamp(max=0.15)  # a near tie teaches little
    optimiser = torch.optim.AdamW(net.parameters(), 3e-3, weight_decay=1.0)
    for _ in range(STEPS):
        errors = (net(verdicts, measures) - labels).square().sum(dim=1)
        optimiser.zero_grad()
        torch.autograd.backward((errors * stakes).sum() / stakes.sum())
        optimiser.step()
    log.info("selector: trained on %d pairs", len(labels))
    return net.eval()


def export_selector(work: Path, folder: Path) -> None:
    net = SelectorNet()
    net.load_state_dict(load_file(work / TRAINED))
    with np.load(work / PAIRS) as examples:
        inputs = {name: torch.from_numpy(examples[name]) for name in ("verdicts", "measures")}
    export_graph(net, inputs, ["scores"], folder, GRAPH, {name: {0: "pairs"} for name in inputs})
    save_file(net.state_dict(), folder / WEIGHTS)
    compare_graph(net, inputs, folder, GRAPH)


def _collect(data: Path, work: Path, models: Path) -> Examples:
    random, examples = np.random.default_rng(0), []
    for shots in tqdm(_held_out_shots(data, load_footage(work / "labels", held_out=True)), "pairs"):
        for direction, (every, share, detail) in zip((1, -1, -1, 1), RUNS, strict=True):

            def choose(pairs: Sequence[Pair], share: float = share) -> Bools:
                return random.random(len(pairs)) < share

            settings = {"models": models, "masks.selection": "area", "masks.detail": detail}
            played = [
                replace(
                    shot,
                    time=direction * shot.time,
                    detections=None if n % every else shot.detections,
                )
                for n, shot in enumerate(shots[::direction])
            ]
            with Tracker(detector="none", settings=settings) as tracker:
                examples += record_pairs(tracker, played, choose)
    return joined(examples)


def _held_out_shots(data: Path, footage: list[Footage]) -> Iterator[list[Shot]]:
    """Each video with the teacher's masks as the truth; where DAVIS has the truth, as rivals."""
    detector = DetrDetector(DetectorSettings(), open_backend("cpu"), None, threads=2)
    davis = {item.source: item.ids for item in footage if item.kind == "davis"}
    videos: dict[str, list[Shot]] = defaultdict(list)
    for item in footage:
        if item.kind == "davis":
            continue
        rate = length_and_rate(data / item.source)[1]
        for number, image, ids in zip(item.frames, item.images(data), item.ids, strict=True):
            taught = objects_of(ids * (ids <= item.things))
            true = objects_of(davis[item.source][number]) if item.source in davis else []
            rivals = [mask for mask in taught if _is_among(mask, true)]
            # DAVIS makes one object of a rider and a bike; the detector makes two.
            truth = [mask for mask in true if _is_among(mask, rivals)]
            truth += [mask for mask in taught if not _is_among(mask, true)]
            seen = detector.detect(image)
            rows = np.column_stack([seen.boxes, seen.scores, seen.classes])
            videos[item.source].append(Shot(image, number / rate, rows, truth, rivals))
    yield from videos.values()


def _is_among(mask: Patch, others: list[Patch]) -> bool:
    return any(mask.iou(other) > 0.75 for other in others)
