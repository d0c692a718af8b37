"""The small detector that `masktrail train detector` leaves in a folder."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic import Field, ValidationError

from masktrail.arrays import Image
from masktrail.backends.base import Backend
from masktrail.detections import Detections
from masktrail.detectors.base import LOWEST_SCORE
from masktrail.detectors.detr import network_input
from masktrail.detectors.labels import wanted_classes
from masktrail.detectors.settings import DetectorSettings
from masktrail.detectors.suppression import corners, inside_frame, without_duplicates
from masktrail.errors import InputError
from masktrail.models.store import load_graph
from masktrail.section import Section
from masktrail.sources.text import read_text

GRAPH = "hlrnet"
CARD = "hlrnet.json"


class Card(Section):
    """What a model folder says of its detector."""

    labels: tuple[str, ...] = Field(min_length=1)
    size: int = Field(ge=64, le=2048)  # the side of a square of the input's area
    spacing: int = Field(3, ge=1)
    max_overlap: float = Field(0.5, gt=0, le=1)
    # A line from the network's logit to that of the common score.
    score_slope: float = Field(gt=0)
    score_offset: float

    @classmethod
    def read(cls, folder: Path) -> "Card":
        try:
            return cls.model_validate_json(read_text(folder / CARD))
        except ValidationError as error:
            fault = error.errors()[0]
            place = "".join(f"{part}: " for part in fault["loc"])
            raise InputError(f"can't use {folder / CARD}: {place}{fault['msg']}") from None


class HlrNetDetector:
    def __init__(
        self,
        folder: Path,
        settings: DetectorSettings,
        backend: Backend,
        classes: Sequence[str] | None,
        threads: int = 1,
    ) -> None:
        self._card = card = Card.read(folder)
        self.labels: Sequence[str] = card.labels
        self.spacing = card.spacing
        self._wanted = wanted_classes(self.labels, classes)
        self._size = settings.size or card.size
        is_given = "max_overlap" in settings.model_fields_set
        self._max_overlap = settings.max_overlap if is_given else card.max_overlap
        self._runner = load_graph(backend, folder, GRAPH, threads=threads, int8=bool(settings.int8))
        port = self._runner.outputs.get("logits")
        if port is None or port.shape[-1] != len(self.labels):
            raise InputError(
                f"{folder / CARD} has {len(self.labels)} labels, "
                f"but its graph does not give logits for as many classes"
            )

    def detect(self, image: Image) -> Detections:
        pixels = network_input(image, self._size)
        outputs = self._runner.run({"image": pixels})
        zoom = np.divide(image.shape[1::-1], pixels.shape[2:0:-1])
        boxes, logits = corners(outputs["boxes"][0]) * np.tile(zoom, 2), outputs["logits"][0]
        odds = self._card.score_slope * logits.max(axis=1) + self._card.score_offset
        found = Detections(boxes, (1 + np.tanh(odds / 2)) / 2, logits.argmax(axis=1))
        found = found[self._wanted[found.classes] & (found.scores >= LOWEST_SCORE)]
        return without_duplicates(inside_frame(found, image), self._max_overlap)
