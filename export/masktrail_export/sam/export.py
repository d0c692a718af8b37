"""Make the model folder of one size of SAM 2.1: its graphs, their ranges, and its manifest."""

import logging
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from masktrail.masks.sam.entries import entry_shape
from masktrail.masks.sam.windows import CELL
from masktrail.models.folder import MANIFEST
from masktrail.sources.select import open_source
from masktrail.sources.source import Source
from masktrail_export.graphs import export_graph
from masktrail_export.sam.decoder import OUTPUTS
from masktrail_export.sam.graphs import Encode, Memorise, Propagate, Segment
from masktrail_export.sam.parity import compare_with_transformers
from masktrail_export.sam.ranges import find_ranges
from masktrail_export.sam.reference import CHECKPOINTS, load_sam

CHECKED_SIZE = 320  # not the example's, so that the check also shows the size to be free
VAN = np.array([650 / 768, 42 / 576, 724 / 768, 98 / 576])  # in the demo clip

_EXAMPLE_SIZE = 512

logger = logging.getLogger(__name__)


def export_sam(name: str, folder: Path, videos: Sequence[Source]) -> None:
    """The INT8 ranges are found on `videos`."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MANIFEST).write_text(CHECKPOINTS[name].model_dump_json(indent=2) + "\n")
    sam = load_sam(name, CHECKED_SIZE)
    export_encoder(sam, folder)
    export_window_graphs(sam, folder)
    images = [frame.image for frame in islice(open_source("demo"), 3) if frame.image is not None]
    error = compare_with_transformers(sam, folder, images, VAN)
    logger.info("SAM 2.1 %s differs from transformers by %.1g", name, error)
    # In the last stage, these layers' inputs have rare large values that depend on the scene.
    *_, third, last = sam.vision_encoder.backbone.stage_ends
    spiky = [
        f"vision_encoder.backbone.blocks.{n}.mlp.proj_out." for n in range(third + 1, last + 1)
    ]
    find_ranges(folder, videos, spiky)


def export_encoder(sam: Any, folder: Path) -> None:
    image = torch.zeros(1, _EXAMPLE_SIZE, _EXAMPLE_SIZE, 3, dtype=torch.uint8)
    axes = {"image": {1: "size", 2: "size"}}
    export_graph(Encode(sam), {"image": image}, Encode.OUTPUTS, folder, "encode", axes)


def export_window_graphs(sam: Any, folder: Path) -> None:
    def maps(across: int, channels: int) -> torch.Tensor:
        return torch.zeros(2, 5 * across, 7 * across, channels)

    views = {"middle": maps(2, 64), "fine": maps(4, 32), "cells": maps(1, 2)}
    views["side"] = torch.ones(2, 1)
    memory = {"memory": torch.zeros(2, 3, *entry_shape(3)), "ages": torch.ones(2, 3)}
    masks = torch.zeros(2, 1, 5 * CELL, 7 * CELL, dtype=torch.uint8)
    free = {
        "queries": {1: "height", 2: "width"},
        "features": {1: "height", 2: "width"},
        "cells": {1: "height", 2: "width"},
        "middle": {1: "middle_height", 2: "middle_width"},
        "fine": {1: "fine_height", 2: "fine_width"},
        "masks": {2: "mask_height", 3: "mask_width"},
        "memory": {1: "slots", 2: "rows"},
        "ages": {1: "slots"},
        "points": {1: "points"},
    }
    points = {"points": torch.ones(2, 3, 3)}
    for graph, module, inputs, outputs in (
        ("propagate", Propagate, {"queries": maps(1, 256), **views, **memory}, OUTPUTS),
        ("segment", Segment, {"features": maps(1, 256), **views, **points}, OUTPUTS),
        ("memorise", Memorise, {"features": maps(1, 256), "masks": masks}, Memorise.OUTPUTS),
    ):
        axes = {name: {0: "batch", **free.get(name, {})} for name in inputs}
        export_graph(module(sam), inputs, outputs, folder, graph, axes)
