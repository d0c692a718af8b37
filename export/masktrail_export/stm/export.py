"""Export the crop STM: graphs, weights and INT8 ranges, each checked on real frames."""

import logging
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from masktrail.crops import CROP_SIZES
from masktrail.masks.crop_stm import THIN, THIN_SIZES
from masktrail.models.folder import WEIGHTS
from masktrail_export.calibration import calibrate
from masktrail_export.data.chance import Chance
from masktrail_export.data.clips import cut_clips, draw_starts
from masktrail_export.data.corpus import Corpus
from masktrail_export.data.public import coco_footage, davis_footage
from masktrail_export.graphs import compare_graph, export_graph
from masktrail_export.stm.graphs import GRAPHS, Graph, Memorise, load_full
from masktrail_export.stm.model import save_weights
from masktrail_export.stm.thinning import load_thin
from masktrail_export.stm.unroll import detection_prior, propagation_priors

Inputs = dict[str, Tensor]

_HEIGHT, _WIDTH = (16 * torch.export.Dim(name, min=4, max=64) for name in ("rows", "columns"))
AXES: dict[str, dict[int, Any]] = {
    "crops": {0: "batch", 1: _HEIGHT, 2: _WIDTH},
    "priors": {0: "batch", 2: _HEIGHT, 3: _WIDTH},
    "memory": {0: "batch", 1: "slots", 2: "tokens"},
}
KEEP_FLOAT = ("stm.extent.votes", "stm.memory_encoder.quality", "appearance.embed")

log = logging.getLogger(__name__)


def export_stm(work: Path, data: Path, folder: Path) -> None:
    _export(load_full(work), list(GRAPHS), CROP_SIZES, data, folder)
    if (work / "thin.safetensors").exists():
        export_thin(work, data, folder)


def export_thin(work: Path, data: Path, folder: Path) -> None:
    _export(load_thin(work), ["propagate", "segment"], THIN_SIZES, data, folder / THIN)


def _export(
    model: Graph, graphs: list[str], sizes: Sequence[int], data: Path, folder: Path
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    save_weights(model, folder / WEIGHTS)

    footage = [*islice(davis_footage(data), 0, None, 5), *coco_footage(data)]
    corpus = Corpus(data, footage, torch.device("cpu"))
    torch.manual_seed(0)
    batches = list(_real_inputs(corpus, Memorise(model.stm, model.appearance).eval(), sizes))
    for name in graphs:
        module = GRAPHS[name](model.stm, model.appearance).eval()
        inputs = [batch[name] for batch in batches]
        export_graph(module, inputs[1], module.outputs, folder, name, AXES)
        error = max(compare_graph(module, batch, folder, name) for batch in inputs[: len(sizes)])
        log.info("%s differs from PyTorch by at most %.1g of an output's range", name, error)
        calibrate(folder, name, inputs, KEEP_FLOAT)


@torch.no_grad()
def _real_inputs(
    corpus: Corpus, memorise: Memorise, sizes: Sequence[int]
) -> Iterator[dict[str, Inputs]]:
    """A batch for each graph, at each crop size in turn."""
    for size in [*sizes] * 3:
        count = max(2**17 // size**2 // 2, 2)
        chance = Chance(count, torch.device("cpu"))
        clips = cut_clips(corpus, draw_starts(corpus.sightings, count, size), 3, size)
        crops, masks = clips.crops.permute(1, 0, 3, 4, 2).byte(), clips.masks.round().byte()
        crops = crops.contiguous()
        memory = torch.stack([memorise(crops[at], masks[:, at])[0] for at in (0, 1)], dim=1)
        priors = propagation_priors(clips, 2, clips.masks[:, 1], chance).byte().contiguous()
        yield {
            "propagate": {"crops": crops[2], "priors": priors, "memory": memory},
            "segment": {"crops": crops[0], "priors": detection_prior(clips, 0, chance).byte()},
            "memorise": {"crops": crops[0], "priors": masks[:, 0].contiguous()},
        }
