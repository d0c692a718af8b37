"""A thin copy of the crop STM for small crops, taught by the full one.

It keeps the full one's memory entries, so an object may pass from one to the other.
"""

import copy
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from masktrail_export.data.chance import Chance
from masktrail_export.data.clips import cut_clips, draw_starts
from masktrail_export.data.corpus import Corpus
from masktrail_export.fitting import fit
from masktrail_export.stm.encoder import KEY, Features
from masktrail_export.stm.graphs import Graph, load_full
from masktrail_export.stm.memory import Memorised
from masktrail_export.stm.model import save_weights
from masktrail_export.stm.unroll import (
    Losses,
    detection_prior,
    encode_frames,
    hard_iou,
    mask_loss,
    propagation_priors,
)

INNER_WIDTHS = {"layer1": 32, "layer2": 96, "layer3": 128}
ROTA = ((64, 12), (64, 12), (64, 12), (64, 12), (96, 6))  # crop sizes, each with its clips
RATE = 1.2e-3
FREEZE_STATISTICS_AT = 0.6
# A new lesson costs as much as learning from one, so each is given several times.
REPEATS, LESSONS_KEPT = 4, 150


class Segmented(NamedTuple):
    logits: Tensor
    appearance: Tensor
    memorised: Memorised


class Propagated(NamedTuple):
    logits: Tensor
    box: Tensor
    visible: Tensor
    memorised: Memorised


class Lesson(NamedTuple):
    """Two frames of each clip: one to segment from a box, and a later one to propagate to."""

    crops: Tensor
    truths: Tensor
    priors: tuple[Tensor, Tensor]
    between: Tensor  # the full model's entry of a frame between the two
    features: Sequence[tuple[Tensor, ...]]
    segmented: Segmented
    propagated: Propagated


def thinned(full: Graph) -> Graph:
    """Each stage keeps its first block, with the inner channels that count most."""
    thin = copy.deepcopy(full)
    resnet: Any = thin.stm.encoder.resnet
    resnet.conv1.weight = nn.Parameter(resnet.conv1.weight[..., 1:-1, 1:-1].clone())
    resnet.conv1.kernel_size, resnet.conv1.padding = (5, 5), (2, 2)
    for stage, width in INNER_WIDTHS.items():
        del resnet[stage][1:]
        block = resnet[stage][0]
        usual = functional.softplus(block.bn1.bias / block.bn1.weight.abs()) * block.bn1.weight
        kept = (usual.abs() * block.conv2.weight.norm(dim=(2, 3)).norm(dim=0)).topk(width).indices
        norm = nn.BatchNorm2d(width)
        norm.load_state_dict(
            {k: v[kept] if v.ndim else v for k, v in block.bn1.state_dict().items()}
        )
        block.conv1.weight, block.bn1 = nn.Parameter(block.conv1.weight[kept]), norm
        block.conv2.weight = nn.Parameter(block.conv2.weight[:, kept])
    del thin.stm.decoder.wide[0], thin.stm.box_decoder.wide[0]
    return thin


def load_thin(work: Path) -> Graph:
    model = thinned(load_full(work))
    model.load_state_dict(load_file(work / "thin.safetensors"))
    return model.eval()


def train_thin(corpus: Corpus, work: Path, minutes: float) -> None:
    """Leave `thin.safetensors` in `work`."""
    form: Any = {"device": corpus.sightings.box.device, "memory_format": torch.channels_last}
    full = load_full(work)
    thin, full = thinned(full).to(**form).train(), full.to(**form)
    lessons: dict[int, deque[Lesson]] = {size: deque(maxlen=LESSONS_KEPT) for size, _ in ROTA}

    def variant_at(step: int, progress: float) -> tuple[int, int, bool]:
        return *ROTA[step % len(ROTA)], progress >= FREEZE_STATISTICS_AT

    def losses(variant: tuple[int, int, bool]) -> Losses:
        size, count, frozen = variant
        for module in thin.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.training, module.momentum = not frozen, 0.02
        known = lessons[size]
        if len(known) < 2 * REPEATS or not torch.randint(REPEATS, ()):
            known.append(_new_lesson(full, corpus, size, count))
        return _losses(thin, known[int(torch.randint(len(known), ()))])

    groups = [{"params": list(thin.parameters()), "lr": RATE}]
    trained = fit(thin, groups, variant_at, losses, work / "thin.checkpoint", minutes, replay=False)
    save_weights(trained, work / "thin.safetensors")


@torch.no_grad()
def _new_lesson(full: Graph, corpus: Corpus, size: int, count: int) -> Lesson:
    clips = cut_clips(corpus, draw_starts(corpus.sightings, count, size), 3, size)
    chance = Chance(count, clips.crops.device)
    first, second, last = encode_frames(full.stm.encoder, clips.crops)
    last_mask = clips.masks[:, 1].round()
    priors = detection_prior(clips, 0, chance), propagation_priors(clips, 2, last_mask, chance)
    segmented = _segment(full, first, clips.crops[:, 0], priors[0])
    between = full.stm.memory_encoder(second, last_mask).entry
    propagated = _propagate(full, last, priors[1], [segmented.memorised.entry, between])
    crops, truths, features = clips.crops[:, ::2], clips.masks[:, ::2], [first[:3], last[:3]]
    return Lesson(crops, truths, priors, between, features, segmented, propagated)


def _segment(model: Graph, features: Features, crops: Tensor, prior: Tensor) -> Segmented:
    logits = model.stm.box_decoder(features, prior).logits
    mask = logits.detach().sigmoid()
    appearance = model.appearance(features, crops, mask)
    return Segmented(logits, appearance, model.stm.memory_encoder(features, mask))


def _propagate(
    model: Graph, features: Features, priors: Tensor, memory: list[Tensor]
) -> Propagated:
    logits, box, visible = model.stm.propagate(features, priors, torch.stack(memory, dim=1))
    memorised = model.stm.memory_encoder(features, logits.detach().sigmoid())
    return Propagated(logits, box, visible, memorised)


def _losses(thin: Graph, lesson: Lesson) -> Losses:
    features = encode_frames(thin.stm.encoder, lesson.crops)
    segmented = _segment(thin, features[0], lesson.crops[:, 0], lesson.priors[0])
    memory = [segmented.memorised.entry, lesson.between]
    own, taught = _propagate(thin, features[1], lesson.priors[1], memory), lesson.propagated
    shows = taught.visible.sigmoid()
    losses = {
        "appearance": 0.7 * _unexplained(segmented.appearance, lesson.segmented.appearance),
        "box": 5 * ((own.box - taught.box).abs().mean(dim=1) * shows).mean(),
        "visible": 0.3 * functional.binary_cross_entropy_with_logits(own.visible, shows),
    }
    pairs: list[tuple[Segmented | Propagated, ...]] = [(segmented, lesson.segmented), (own, taught)]
    for frame, (mine, wanted) in enumerate(pairs):
        truth = lesson.truths[:, frame]
        errors = torch.stack(list(map(_unexplained, features[frame][:3], lesson.features[frame])))
        losses |= {
            f"features {frame}": 0.1 * errors.sum(),
            f"mask {frame}": mask_loss(mine.logits, (wanted.logits.sigmoid() + truth) / 2).mean(),
            f"memory {frame}": _memory_loss(mine.memorised, wanted.memorised),
            f"iou {frame}": hard_iou(mine.logits.sigmoid(), truth).mean(),
            f"iou {frame} when full": hard_iou(wanted.logits.sigmoid(), truth).mean(),
        }
    return losses


def _memory_loss(own: Memorised, taught: Memorised) -> Tensor:
    return (
        0.35 * _unexplained(own.entry[..., :KEY], taught.entry[..., :KEY])
        + 0.2 * _unexplained(own.entry[..., KEY:], taught.entry[..., KEY:])
        + 0.05 * _unexplained(own.verdict, taught.verdict)
        + 0.5 * functional.binary_cross_entropy_with_logits(own.quality, taught.quality.sigmoid())
    )


def _unexplained(own: Tensor, taught: Tensor) -> Tensor:
    return functional.mse_loss(own, taught) / taught.var()
