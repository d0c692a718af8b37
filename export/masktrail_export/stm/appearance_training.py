"""Train the appearance head on the frozen encoder, to tell objects apart."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from masktrail_export.data.chance import Chance
from masktrail_export.data.clips import cut_clips, draw_starts
from masktrail_export.data.corpus import Corpus, Sightings
from masktrail_export.data.spoil import draw_dyes
from masktrail_export.fitting import fit
from masktrail_export.stm.appearance import SELECTED, AppearanceHead
from masktrail_export.stm.model import load_stm, save_weights
from masktrail_export.stm.unroll import Losses, detection_prior

# An object's crop size changes over its life, so its two views may differ in size.
SIZE_PAIRS = ((64, 64), (64, 96), (96, 128), (64, 128), (128, 192), (96, 96))
PAIRS_ON_GPU, PAIRS_ON_CPU = 256, 32
TEMPERATURE = 0.1


def train_appearance(corpus: Corpus, work: Path, minutes: float) -> None:
    """Leave `appearance.safetensors` in `work`."""
    seen = corpus.sightings
    device = seen.box.device
    on_gpu = device.type == "cuda"
    stm, head = load_stm(work / "stm.safetensors").to(device), AppearanceHead()
    # Rebuilding the crop from the features keeps colour and pattern in them.
    rebuild = nn.Sequential(
        nn.ConvTranspose2d(3 * SELECTED, 32, 4, 2, 1), nn.ReLU(), nn.ConvTranspose2d(32, 3, 4, 4)
    )
    model = nn.ModuleDict({"head": head, "rebuild": rebuild}).to(device)

    def losses(sizes: tuple[int, int]) -> Losses:
        starts = draw_starts(seen, PAIRS_ON_GPU if on_gpu else PAIRS_ON_CPU, sizes[0])
        chance, vectors, errors, clear = Chance(len(starts), device), [], [], []
        dyes = draw_dyes(chance)
        for frame, size in enumerate(sizes):
            clips = cut_clips(corpus, starts, 2, size, stray=0, dyes=dyes)
            crops = clips.crops[:, frame].contiguous(memory_format=torch.channels_last)
            with torch.autocast(device.type, torch.bfloat16, enabled=on_gpu):
                with torch.no_grad():
                    features = stm.encoder(crops)
                    prior = detection_prior(clips, frame, chance)
                    mask = stm.box_decoder(features, prior).logits.sigmoid()
                levels = head.levels(features, crops)
                vectors.append(head.pool(levels, mask))
                errors.append(((rebuild(levels) - (crops / 64 - 2)).square() * mask).mean())
            clear.append(clips.visible[:, frame] > 0.35)
        contrast, accuracy = _contrast(vectors, _may_be_same(seen, starts), clear[0] & clear[1])
        return {"contrast": contrast, "rebuilding": errors[0] + errors[1], "accuracy": accuracy}

    groups = [{"params": list(model.parameters()), "lr": 3e-3}]
    trained = fit(
        model,
        groups,
        lambda step, _: SIZE_PAIRS[step % len(SIZE_PAIRS)],
        losses,
        work / "appearance.checkpoint",
        minutes,
    )
    save_weights(trained.get_submodule("head"), work / "appearance.safetensors")


def _may_be_same(seen: Sightings, rows: Tensor) -> Tensor:
    """Two stretches of one video may show the same object under two ids."""
    source, footage, first = (
        column[rows, None] == column[rows] for column in (seen.source, seen.footage, seen.first)
    )
    return first | (source & ~footage)


def _contrast(vectors: list[Tensor], may_be_same: Tensor, clear: Tensor) -> tuple[Tensor, Tensor]:
    """Each view must pick its partner from among the other objects."""
    partners = torch.arange(len(clear), device=clear.device)
    logits = vectors[0] @ vectors[1].T / TEMPERATURE
    logits = logits.masked_fill(may_be_same & (partners[:, None] != partners), -1e4)
    each = sum(functional.cross_entropy(x, partners, reduction="none") for x in (logits, logits.T))
    weights = clear / clear.sum().clamp(min=1)
    return (each * weights).sum() / 2, ((logits.argmax(dim=1) == partners) * weights).sum()
