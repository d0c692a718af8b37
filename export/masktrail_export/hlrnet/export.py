"""From a trained detector to a folder that `--detector` takes."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np
import torch
from safetensors.torch import save

from masktrail.atomic import write_atomically
from masktrail.backends.select import open_backend
from masktrail.detections import Detections
from masktrail.detectors.detr import network_input
from masktrail.detectors.hlrnet import CARD, GRAPH, Card, HlrNetDetector
from masktrail.detectors.settings import DetectorSettings
from masktrail.models.folder import WEIGHTS
from masktrail.sources.image_file import read_image
from masktrail_export.calibration import calibrate
from masktrail_export.graphs import export_graph
from masktrail_export.hlrnet.examples import Example, Examples
from masktrail_export.hlrnet.model import Detector
from masktrail_export.hlrnet.preview import draw_preview
from masktrail_export.hlrnet.scoring import Report, fit_line, judge

Item = TypeVar("Item")

SCORES, PREVIEW = "scores.json", "held-out.jpg"
_HEIGHT, _WIDTH = (32 * torch.export.Dim(name, min=2, max=256) for name in ("rows", "columns"))
_KEEP_FLOAT = ("predictor.", "cascade.")
_RANGE_IMAGES, _MOST_SCORED, _MOST_SHOWN = 12, 500, 4
_TRIAL_SLOPE = 0.5  # flat, so that the fit sees weak boxes too


def export_detector(model: Detector, examples: Examples, size: int, folder: Path) -> Report:
    """Write the graph, weights, INT8 ranges and card, and score them as the CPU runs them."""
    model = model.cpu().eval()
    images = [read_image(item.path) for item in _spread(examples.training, _RANGE_IMAGES)]
    inputs = [{"image": torch.from_numpy(network_input(image, size))} for image in images]
    blank = {"image": torch.zeros(1, 256, 320, 3, dtype=torch.uint8)}
    axes = {"image": {1: _HEIGHT, 2: _WIDTH}}
    export_graph(model, blank, ["boxes", "logits"], folder, GRAPH, axes)  # type: ignore[arg-type]
    weights = {name: tensor.contiguous() for name, tensor in model.state_dict().items()}
    write_atomically(folder / WEIGHTS, save(weights))
    calibrate(folder, GRAPH, inputs, _KEEP_FLOAT)
    report = _fit_scores(examples, size, folder)
    write_atomically(folder / SCORES, f"{report.model_dump_json(indent=2)}\n".encode())
    shown = _spread([item for item in examples.held_out if len(item.boxes)], _MOST_SHOWN)
    answers = [found[found.scores >= 0.5] for found in _detect(folder, shown)]
    picture = draw_preview(shown, answers, examples.labels)
    write_atomically(folder / PREVIEW, cv2.imencode(".jpg", picture)[1].tobytes())
    return report


def _fit_scores(examples: Examples, size: int, folder: Path) -> Report:
    """Write the card."""
    card = Card(labels=examples.labels, size=size, score_slope=_TRIAL_SLOPE, score_offset=0)
    held_out = _spread(examples.held_out, _MOST_SCORED)
    if not any(len(item.boxes) for item in held_out):  # boxes are that rare
        held_out = [item for item in examples.held_out if len(item.boxes)]
    _write_card(card, folder)
    verdicts = judge(held_out, _detect(folder, held_out), len(card.labels))
    scores = verdicts.scores.clip(max=1 - 1e-6)
    logits = np.log(scores / (1 - scores)) / _TRIAL_SLOPE
    slope, offset = fit_line(logits, verdicts.right)
    _write_card(card.model_copy(update={"score_slope": slope, "score_offset": offset}), folder)
    sure = verdicts.right[slope * logits + offset >= 0]
    return Report(
        images=len(held_out),
        boxes=verdicts.objects,
        ap=round(100 * verdicts.ap, 1),
        ap50=round(100 * verdicts.ap50, 1),
        precision=round(100 * sure.sum() / max(len(sure), 1), 1),
        recall=round(100 * sure.sum() / verdicts.objects, 1),
        ap50_by_class={
            card.labels[kind]: round(100 * ap, 1) for kind, ap in verdicts.ap50_by_class.items()
        },
    )


def _detect(folder: Path, examples: Sequence[Example]) -> list[Detections]:
    detector = HlrNetDetector(folder, DetectorSettings(), open_backend("cpu"), None)
    return [detector.detect(read_image(example.path)) for example in examples]


def _write_card(card: Card, folder: Path) -> None:
    write_atomically(folder / CARD, f"{card.model_dump_json(indent=2)}\n".encode())


def _spread(items: Sequence[Item], most: int) -> Sequence[Item]:
    return items[:: -(-len(items) // most)]
