"""The three graphs that the runtime runs. They share one checkpoint."""

from pathlib import Path

from safetensors.torch import load_file
from torch import Tensor, nn

from masktrail_export.stm.appearance import AppearanceHead
from masktrail_export.stm.model import CropStm, load_stm


class Graph(nn.Module):
    """Crops are (N, H, W, 3) and priors (N, priors, H, W), both uint8."""

    outputs: tuple[str, ...]

    def __init__(self, stm: CropStm, appearance: AppearanceHead) -> None:
        super().__init__()
        self.stm, self.appearance = stm, appearance


class Propagate(Graph):
    outputs = ("logits", "box", "visible", "entry", "verdict", "quality")

    def forward(self, crops: Tensor, priors: Tensor, memory: Tensor) -> tuple[Tensor, ...]:
        features = self.stm.encoder(_planar(crops))
        logits, box, visible = self.stm.propagate(features, priors.float(), memory)
        entry, verdict, quality = self.stm.memory_encoder(features, logits.sigmoid())
        return logits, box, visible.sigmoid(), entry, verdict, quality.sigmoid()


class Segment(Graph):
    outputs = ("logits", "appearance", "entry", "verdict", "quality")

    def forward(self, crops: Tensor, priors: Tensor) -> tuple[Tensor, ...]:
        crops = _planar(crops)
        features = self.stm.encoder(crops)
        logits = self.stm.box_decoder(features, priors.float()).logits
        mask = logits.sigmoid()
        entry, verdict, quality = self.stm.memory_encoder(features, mask)
        return logits, self.appearance(features, crops, mask), entry, verdict, quality.sigmoid()


class Memorise(Graph):
    outputs = ("entry", "verdict", "quality")

    def forward(self, crops: Tensor, priors: Tensor) -> tuple[Tensor, ...]:
        features = self.stm.encoder(_planar(crops))
        entry, verdict, quality = self.stm.memory_encoder(features, priors.float())
        return entry, verdict, quality.sigmoid()


GRAPHS: dict[str, type[Graph]] = {"propagate": Propagate, "segment": Segment, "memorise": Memorise}


def load_full(work: Path) -> Graph:
    appearance = AppearanceHead()
    appearance.load_state_dict(load_file(work / "appearance.safetensors"))
    return Graph(load_stm(work / "stm.safetensors"), appearance).eval()


def _planar(crops: Tensor) -> Tensor:
    return crops.float().permute(0, 3, 1, 2)
