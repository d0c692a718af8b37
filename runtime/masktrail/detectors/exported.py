"""A detector that `masktrail export` made from a transformers model or from Mask R-CNN."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from masktrail.arrays import Floats, Image
from masktrail.backends.base import Backend
from masktrail.boxes import box_centres, box_sizes
from masktrail.detections import Detections
from masktrail.detectors.base import LOWEST_SCORE
from masktrail.detectors.description import GRAPH, Description
from masktrail.detectors.detr import common_scores
from masktrail.detectors.labels import wanted_classes
from masktrail.detectors.pasting import pasted
from masktrail.detectors.settings import DetectorSettings
from masktrail.detectors.suppression import inside_frame, without_duplicates, without_groups
from masktrail.errors import InputError
from masktrail.models.store import load_graph
from masktrail.patch import Patch


class ExportedDetector:
    spacing = 5

    def __init__(
        self,
        folder: Path,
        settings: DetectorSettings,
        backend: Backend,
        classes: Sequence[str] | None,
        threads: int = 1,
    ) -> None:
        self.description = Description.read(folder)
        self.labels: Sequence[str] = self.description.labels
        self._wanted = wanted_classes(self.labels, classes)
        self._resizing = self.description.resizing.at_size(settings.size)
        self._max_overlap = settings.max_overlap
        self._runner = load_graph(backend, folder, GRAPH, threads=threads)
        self._check_ports(folder)

    def detect(self, image: Image) -> Detections:
        found = self.every_object(image)
        found = without_duplicates(found, self._max_overlap)
        return without_groups(found) if self.description.like_detr else found

    def every_object(self, image: Image) -> Detections:
        """What the source library reports, with only the best class for each box."""
        outputs = self._runner.run({"image": self._resizing.network_input(image)})
        probabilities, frame = outputs["probabilities"][0], np.array([0, 0, *image.shape[1::-1]])
        scores, classes = probabilities.max(axis=1), probabilities.argmax(axis=1)
        if self.description.like_detr:
            scores = common_scores(scores)
        kept = np.flatnonzero(self._wanted[classes] & (scores >= LOWEST_SCORE))
        boxes = outputs["boxes"][0] * np.tile(frame[2:], 2)
        found = Detections(boxes, scores, classes)[kept]
        if self.description.masks:
            masks = (self._paste(outputs["masks"][0, index], boxes[index], frame) for index in kept)
            found = replace(found, masks=tuple(masks))
        return inside_frame(found, image)

    def _paste(self, field: Floats, box: Floats, frame: Floats) -> Patch:
        if self.description.masks == "frame":
            return pasted(field, frame, frame)
        # As torchvision does it: whole pixels, the last included.
        half = box_sizes(box) / 2 * len(field) / (len(field) - 2)
        centre = box_centres(box)
        window = np.concatenate([np.trunc(centre - half), np.trunc(centre + half) + 1])
        return pasted(field, window, frame)

    def _check_ports(self, folder: Path) -> None:
        shapes = {name: port.shape for name, port in self._runner.outputs.items()}
        expected = {"probabilities": (len(self.labels),), "boxes": (4,)}
        if (
            list(self._runner.inputs) != ["image"]
            or any(shapes.get(name, ())[2:] != last for name, last in expected.items())
            or (self.description.masks and len(shapes.get("masks", ())) != 4)
        ):
            masks = ", masks (1, objects, height, width)" if self.description.masks else ""
            raise InputError(
                f"the graph in {folder} does not fit its description: expected the input image and "
                f"the outputs probabilities (1, objects, {len(self.labels)}), "
                f"boxes (1, objects, 4){masks}; got {[*self._runner.inputs]} and {shapes}"
            )
