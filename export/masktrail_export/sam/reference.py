"""transformers' SAM 2.1, which the graphs are made from and compared with."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import Sam2VideoConfig, Sam2VideoInferenceSession, Sam2VideoModel

from masktrail.arrays import Bools, Image
from masktrail.masks.sam.network import network_input
from masktrail.masks.sam.windows import CELL
from masktrail.models.folder import Manifest
from masktrail.telemetry import no_hub_telemetry
from masktrail_export.stm.encoder import IMAGENET_MEAN, IMAGENET_STD

_PINS = {  # revision and SHA-256
    "tiny": (
        "de431c4043854a71d8101e17995dfe596bf101a5",
        "48c14467e5cf9e51870511feb72c89688e82dd74523142c0538b663e193ac2a7",
    ),
    "small": (
        "ee5bba1d82bb8749febdf90f45e84b687142ba03",
        "0a4067b11ce1e23d5229203f11c718a823060d15a4b23fa2372a7d4b77cbbc60",
    ),
    "base-plus": (
        "b7320756a13354e7530a63935656d35b2f91a290",
        "2012733a0de5d03efd1bba550a2847c4551be9ef2e0d497c83074df66189f780",
    ),
    "large": (
        "665f8e2ad61cf5f53d65644ff27c8ee525124610",
        "dc407dce21301fd94abb395c5099b4f2c455fdc8a8f261ac3d0ea6d4cd197230",
    ),
}
CHECKPOINTS = {
    name: Manifest(
        repository=f"facebook/sam2.1-hiera-{name}",
        file="model.safetensors",
        revision=revision,
        sha256=sha256,
    )
    for name, (revision, sha256) in _PINS.items()
}


def load_sam(name: str, size: int) -> Any:
    """A Sam2VideoModel for square inputs of this size."""
    place, side = CHECKPOINTS[name], size // CELL
    with no_hub_telemetry():
        config: Any = Sam2VideoConfig.from_pretrained(place.repository, revision=place.revision)
        config.image_size = config.prompt_encoder_config.image_size = size
        config.vision_config.backbone_feature_sizes = [[side * n] * 2 for n in (4, 2, 1)]
        config.memory_attention_rope_feat_sizes = [side, side]
        sam: Any = Sam2VideoModel.from_pretrained(
            place.repository, revision=place.revision, config=config
        )
    return sam.eval()


class Stream:
    """transformers' own streaming inference. Prompt it, then give it every frame."""

    def __init__(self, sam: Any) -> None:
        self._sam, self._session = sam, Sam2VideoInferenceSession(dtype=torch.float32)

    def add_masks(self, masks: Sequence[Bools]) -> None:
        for mask in masks:
            self._session.add_mask_inputs(self._new_object(), 0, torch.from_numpy(mask)[None, None])

    def add_box(self, box: Sequence[float]) -> None:
        """In the pixels of the square input."""
        corners = torch.tensor(box).reshape(1, 1, 2, 2)
        prompt = {"point_coords": corners, "point_labels": torch.tensor([[[2, 3]]])}
        self._session.add_point_inputs(self._new_object(), 0, prompt)

    def step(self, image: Image) -> Tensor:
        """(objects, 1, height, width) logits, at a quarter of the input's size."""
        pixels = (
            network_input(image, self._sam.image_size) - np.array(IMAGENET_MEAN)
        ) / IMAGENET_STD
        frame = torch.from_numpy(pixels).float().permute(2, 0, 1)
        logits: Tensor = self._sam(self._session, frame=frame).pred_masks
        return logits

    def _new_object(self) -> int:
        object_id = len(self._session.obj_ids) + 1
        self._session.obj_with_new_inputs.append(object_id)
        return int(self._session.obj_id_to_idx(object_id))
