"""Train the crop STM."""

from pathlib import Path

import torch
from torch import nn

from masktrail_export.data.clips import cut_clips, draw_starts
from masktrail_export.data.corpus import Corpus
from masktrail_export.fitting import fit
from masktrail_export.stm.model import CropStm, load_stm, save_weights
from masktrail_export.stm.unroll import Losses, clip_losses

FRAMES = 5
# Crop sizes in turn, each with the number of clips that keeps a GPU busy.
ROTA = ((64, 128), (256, 20), (128, 64), (192, 32), (96, 96), (256, 20))
CPU_SHRINK = 10
RATE, PRETRAINED_RATE = 1.5e-3, 3e-4
# Batch statistics differ by crop size, so the network must get used to their average.
FREEZE_STATISTICS_AT = 0.5


def train_stm(corpus: Corpus, work: Path, minutes: float, start: Path | None = None) -> None:
    """Leave `stm.safetensors` in `work`. Without `start`, begin from ImageNet's ResNet-18."""
    device = corpus.sightings.box.device
    on_gpu = device.type == "cuda"
    model = load_stm(start) if start else CropStm(pretrained=True)
    model = model.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    pretrained = list(model.encoder.resnet.parameters())
    fresh = [value for name, value in model.named_parameters() if ".resnet." not in name]
    groups = [{"params": pretrained, "lr": PRETRAINED_RATE}, {"params": fresh, "lr": RATE}]

    def variant_at(step: int, progress: float) -> tuple[int, int, bool]:
        return *ROTA[step % len(ROTA)], progress >= FREEZE_STATISTICS_AT

    def losses(variant: tuple[int, int, bool]) -> Losses:
        size, count, frozen = variant
        for module in model.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.training = not frozen
                module.momentum = 0.02
        starts = draw_starts(corpus.sightings, count if on_gpu else count // CPU_SHRINK, size)
        clips = cut_clips(corpus, starts, FRAMES, size)
        with torch.autocast(device.type, torch.bfloat16, enabled=on_gpu):
            return clip_losses(model, clips)

    trained = fit(model, groups, variant_at, losses, work / "stm.checkpoint", minutes)
    save_weights(trained, work / "stm.safetensors")
