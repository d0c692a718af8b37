"""The crop STM: an encoder, a memory, a decoder that propagates and one that starts from a box."""

from pathlib import Path

from safetensors.torch import load_file, save
from torch import Tensor, nn

from masktrail_export.stm.decoder import Decoder, ExtentHead
from masktrail_export.stm.encoder import Encoder, Features
from masktrail_export.stm.memory import VALUE, MemoryEncoder, MemoryReader


class CropStm(nn.Module):
    def __init__(self, pretrained: bool = False) -> None:
        super().__init__()
        self.encoder = Encoder(pretrained)
        self.reader = MemoryReader()
        self.decoder = Decoder(priors=3, read_out=VALUE)
        self.extent = ExtentHead()
        self.box_decoder = Decoder(priors=1, read_out=0)
        self.memory_encoder = MemoryEncoder()

    def propagate(
        self, features: Features, priors: Tensor, memory: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Mask logits, whole box and visible logit.

        The priors are the expected box, the object's last mask, and the other objects' last masks.
        """
        logits, middle = self.decoder(features, priors, self.reader(features, memory))
        box, visible = self.extent(middle)
        return logits, box, visible


def save_weights(model: nn.Module, path: Path) -> None:
    """Matrices and kernels are stored as float16, which halves the file and costs no accuracy."""
    weights = {
        name: (tensor.half() if tensor.ndim in (2, 4) else tensor).cpu().contiguous()
        for name, tensor in model.state_dict().items()
    }
    path.write_bytes(save(weights))


def load_stm(path: Path) -> CropStm:
    model = CropStm()
    model.load_state_dict(load_file(path))
    return model.eval()
