"""Make the model folder of DETR-R50: its graph, its INT8 ranges and where its weights are."""

import logging
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from masktrail.arrays import Image
from masktrail.detectors.detr import DEFAULT_SIZE, GRAPH, network_input
from masktrail.errors import InputError
from masktrail.models.folder import MANIFEST, Manifest, weights_file
from masktrail.sources.image_file import read_image
from masktrail.sources.select import open_source
from masktrail_export.calibration import calibrate
from masktrail_export.detr_model import DEVIATION, MEAN, Detr
from masktrail_export.graphs import compare_graph, export_graph

CHECKPOINT = Manifest(
    repository="facebook/detr-resnet-50",
    file="model.safetensors",
    revision="1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    sha256="830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
)
KEEP_FLOAT = ("class_labels_classifier.", "bbox_predictor.")

logger = logging.getLogger(__name__)


def export_detr(folder: Path, data: Path) -> None:
    """`data` is the folder of public data sets; only its training parts are read."""
    images = [network_input(image, DEFAULT_SIZE) for image in _training_images(data)]
    if not images:
        raise InputError(f"{data} has nothing in coco/, clips/ or mot-train/ to calibrate on")
    samples = [{"image": torch.from_numpy(image)} for image in images]

    folder.mkdir(parents=True, exist_ok=True)
    (folder / MANIFEST).write_text(CHECKPOINT.model_dump_json(indent=2) + "\n")
    model = Detr()
    model.load_state_dict(load_file(weights_file(folder)))
    axes = {"image": {1: "height", 2: "width"}}
    export_graph(model, samples[0], ["probabilities", "boxes"], folder, GRAPH, axes)

    reference = ReferenceDetr()
    error = max(compare_graph(reference, samples[i], folder, GRAPH) for i in (0, -1))
    logger.info("DETR differs from transformers by %.1g", error)
    calibrate(folder, GRAPH, samples, KEEP_FLOAT)


class ReferenceDetr(nn.Module):
    """The DETR of transformers, with our graph's input and outputs."""

    def __init__(self) -> None:
        from transformers import AutoModelForObjectDetection  # takes seconds

        super().__init__()
        self.detr = AutoModelForObjectDetection.from_pretrained(
            CHECKPOINT.repository, revision=CHECKPOINT.revision
        )

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        pixels = (image / 255 - torch.tensor(MEAN)) / torch.tensor(DEVIATION)
        found = self.detr(pixel_values=pixels.permute(0, 3, 1, 2))
        return found.logits.softmax(dim=2), found.pred_boxes


def _training_images(data: Path) -> Iterator[Image]:
    yield from map(read_image, sorted(data.glob("coco/**/*.jpg"))[::8])
    for path in (*sorted(data.glob("clips/*.mp4")), *sorted(data.glob("mot-train/*/video.mp4"))):
        for frame in islice(open_source(path), 40, 41):
            assert frame.image is not None
            yield frame.image
