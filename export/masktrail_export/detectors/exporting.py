"""Write a detector's model folder, and prove it against the library that it comes from."""

import logging
import shutil
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

import cv2
import onnx
import torch
from safetensors.torch import save_file

from masktrail.arrays import Image
from masktrail.backends.select import open_backend
from masktrail.detectors.description import DESCRIPTION, GRAPH
from masktrail.detectors.detr import common_scores
from masktrail.detectors.exported import ExportedDetector
from masktrail.detectors.settings import DetectorSettings
from masktrail.detectors.suppression import inside_frame
from masktrail.errors import InputError, MasktrailError
from masktrail.models.folder import WEIGHTS, graph_file
from masktrail_export.detectors.agreement import Agreement, agreement, trial_frames
from masktrail_export.detectors.source import Source
from masktrail_export.graphs import export_graph

# Rounding can change which of two near-equal boxes a model picks.
_LEAST_MATCHED = 0.8
_LEAST_MASK_IOU = 0.9

logger = logging.getLogger(__name__)


def export_detector(source: Source, folder: Path) -> None:
    """The folder gets its files only once they have passed."""
    # At the network's own size, both sides get the very same pixels.
    resizing = source.description.resizing
    frames = [
        cast(Image, cv2.resize(frame, resizing.shape(*frame.shape[:2])[::-1]))
        for frame in trial_frames()
    ]
    with TemporaryDirectory() as draft:
        write_folder(source, Path(draft), frames[0])
        result = compare_with_library(source, Path(draft), frames)
        masks_differ = result.mask_iou is not None and result.mask_iou < _LEAST_MASK_IOU
        if result.share < _LEAST_MATCHED or masks_differ:
            raise MasktrailError(f"the export differs from its library: {result}")
        if result.objects:
            logger.info("Against its own library: %s", result)
        else:
            logger.warning("It sees nothing in the demo clip, so its boxes could not be compared")
        folder.mkdir(parents=True, exist_ok=True)
        # A folder counts as exported once it has its description.
        (folder / DESCRIPTION).unlink(missing_ok=True)
        for path in sorted(Path(draft).iterdir(), key=lambda path: path.name == DESCRIPTION):
            shutil.copyfile(path, folder / path.name)


def write_folder(source: Source, folder: Path, frame: Image) -> None:
    description = source.description
    example = {"image": torch.from_numpy(description.resizing.network_input(frame))}
    outputs = ["probabilities", "boxes", *(["masks"] if description.masks else [])]
    axes = {} if description.resizing.rule == "stretch" else {"image": {1: "height", 2: "width"}}
    try:
        export_graph(source.graph, example, outputs, folder, GRAPH, axes)
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InputError(f"PyTorch can't export {description.source}: {reason}") from error
    needed = {port.name for port in onnx.load(graph_file(folder, GRAPH)).graph.input}
    weights = source.graph.state_dict()
    # Copies, since safetensors refuses tensors that share memory.
    copies = {name: weights[name].contiguous().clone() for name in needed & weights.keys()}
    save_file(copies, folder / WEIGHTS)
    (folder / DESCRIPTION).write_text(description.model_dump_json(indent=2) + "\n", "utf-8")


def compare_with_library(source: Source, folder: Path, frames: list[Image]) -> Agreement:
    detector = ExportedDetector(folder, DetectorSettings(), open_backend("cpu", "fp32"), None)
    pairs = []
    for frame in frames:
        theirs = inside_frame(source.reference(frame), frame)
        if source.description.like_detr:
            theirs = replace(theirs, scores=common_scores(theirs.scores))
        pairs.append((detector.every_object(frame), theirs))
    return agreement(pairs)
