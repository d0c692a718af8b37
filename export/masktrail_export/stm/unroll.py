"""Run the STM through clips on its own predictions, and score it."""

from collections import defaultdict

import torch
from torch import Tensor
from torch.nn import functional

from masktrail_export.data.chance import Chance
from masktrail_export.data.clips import Clips
from masktrail_export.data.geometry import filled, moved, smooth, tight_boxes
from masktrail_export.stm.encoder import Encoder, Features
from masktrail_export.stm.model import CropStm

Losses = dict[str, Tensor]


def clip_losses(model: CropStm, clips: Clips) -> Losses:
    """Named losses to add up. Names that start with "iou" are only for watching."""
    count, frames = clips.visible.shape
    chance = Chance(count, clips.crops.device)
    features = encode_frames(model.encoder, clips.crops)
    parts: dict[str, list[Tensor]] = defaultdict(list)

    def memorise(frame: int, mask: Tensor) -> Tensor:
        entry, _, quality = model.memory_encoder(features[frame], mask)
        achieved = hard_iou(mask, clips.masks[:, frame])
        parts["quality"].append(functional.binary_cross_entropy_with_logits(quality, achieved))
        return torch.as_tensor(entry)

    detected = {}
    for frame in (0, frames - 1):
        prior, truth = detection_prior(clips, frame, chance), clips.masks[:, frame]
        logits = model.box_decoder(features[frame], prior).logits
        findable = clips.visible[:, frame] > 0.3
        parts["from box"].append(0.6 * _mean(mask_loss(logits, truth), findable))
        parts["iou from box"].append(_mean(hard_iou(logits.sigmoid(), truth), findable))
        detected[frame] = logits.detach().sigmoid()

    passable = (hard_iou(detected[0], clips.masks[:, 0]) > 0.7) & chance.coin(0.4)
    mask = torch.where(passable[:, None, None, None], detected[0], clips.masks[:, 0].round())
    memory = [memorise(0, mask)]
    for frame in range(1, frames):
        priors, truth = (
            propagation_priors(clips, frame, mask.detach(), chance),
            clips.masks[:, frame],
        )
        logits, box, visible = model.propagate(features[frame], priors, torch.stack(memory, dim=1))
        shows, whole = clips.visible[:, frame], clips.boxes[:, frame]
        error = (box * 2 - 1 - whole).abs() / (whole[:, 2:] - whole[:, :2]).clamp(0.2).repeat(1, 2)
        parts["mask"].append(mask_loss(logits, truth).mean())
        parts["box"].append(2 * _mean(error.mean(dim=1), shows > 0.15))
        parts["visible"].append(0.5 * functional.binary_cross_entropy_with_logits(visible, shows))
        mask = logits.sigmoid()
        parts["iou"].append(_mean(hard_iou(mask, truth), shows > 0.3))
        if frame < frames - 1:
            memory.append(memorise(frame, mask))
    either = torch.where(chance.coin(0.6, 1, 1, 1), detected[frames - 1], mask.detach())
    memorise(frames - 1, torch.where(chance.coin(0.2, 1, 1, 1), _spoilt(either, chance), either))
    return {name: torch.stack(values).mean() for name, values in parts.items()}


def encode_frames(encoder: Encoder, crops: Tensor) -> list[Features]:
    """One pass for (clips, frames, 3, H, W); the features of each frame."""
    flat = crops.transpose(0, 1).flatten(0, 1).contiguous(memory_format=torch.channels_last)
    *maps, stages = encoder(flat)
    by_frame = zip(*(part.split(len(crops)) for part in (*maps, *stages)), strict=True)
    return [Features._make([*parts[:4], parts[4:]]) for parts in by_frame]


def detection_prior(clips: Clips, frame: int, chance: Chance) -> Tensor:
    """A box as a detector gives it: a little off, around the whole object or what shows."""
    shown = tight_boxes(clips.masks[:, frame, 0] > 0.5)
    box = torch.where(chance.coin(0.5, 1), shown, clips.boxes[:, frame])
    error = chance.normal(chance.log_uniform(0.01, 0.08, 1), 4)
    return filled(box + error * (box[:, 2:] - box[:, :2]).repeat(1, 2), clips.crops.shape[-1])


def hard_iou(first: Tensor, second: Tensor) -> Tensor:
    first, second = first > 0.5, second > 0.5
    return (first & second).sum((1, 2, 3)) / (first | second).sum((1, 2, 3)).clamp(min=1)


def propagation_priors(clips: Clips, frame: int, last_mask: Tensor, chance: Chance) -> Tensor:
    """The last frame's masks, moved as the object's box is expected to move."""
    expected, was = clips.expected[:, frame], clips.boxes[:, frame - 1]
    was = torch.where(clips.visible[:, frame - 1, None] > 0.1, was, clips.expected[:, frame - 1])
    scale = (expected[:, 2:] * 2 / (was[:, 2:] - was[:, :2]).clamp(0.1)).clamp(0.6, 1.6)
    others = clips.others[:, frame - 1] * chance.coin(0.65, 1, 1, 1)
    # The tracker's masks get confused: one takes part of its neighbour, or loses part to it.
    swapped = _blobs(chance, last_mask.shape[-1]) * chance.coin(0.12, 1, 1, 1)
    own = torch.lerp(last_mask, clips.others[:, frame - 1], swapped)
    others = torch.lerp(others, last_mask, swapped)
    own = torch.where(chance.coin(0.1, 1, 1, 1), _spoilt(own, chance), own)
    own = own * chance.coin(0.92, 1, 1, 1)
    masks = torch.cat([own, others * (own <= 0.5)], dim=1)
    masks = moved(masks, scale, -(was[:, :2] + was[:, 2:]) / 2 * scale) > 0.5
    # A track that has shrunk to a part of its object must grow back.
    shrunk = chance.coin(0.15, 1)
    inset = shrunk * chance.coin(0.5, 4) * chance.uniform(0.2, 0.9, 4)
    box = filled(expected * (1 - inset), last_mask.shape[-1])
    own = masks[:, :1] * torch.maximum(box, 1 - shrunk[..., None, None].float())
    priors = torch.cat([box, own, masks[:, 1:]], dim=1)
    return priors.contiguous(memory_format=torch.channels_last)


def _blobs(chance: Chance, size: int) -> Tensor:
    return (smooth(chance.normal(1, 1, 4, 4), size) > 0.3).float()


def _spoilt(mask: Tensor, chance: Chance) -> Tensor:
    """With a piece missing, or a piece of its surroundings added."""
    piece = _blobs(chance, mask.shape[-1])
    beside = moved(mask, chance.log_uniform(0.9, 1.3, 2), chance.normal(0.25, 2))
    return torch.where(chance.coin(0.5, 1, 1, 1), mask * (1 - piece), mask.maximum(beside * piece))


def mask_loss(logits: Tensor, truth: Tensor) -> Tensor:
    """Cross-entropy, stressed along the outline, plus soft IoU; one value for each clip."""
    outline = functional.avg_pool2d(truth, 5, 1, 2).sub(truth).abs().gt(0.05)
    entropy = functional.binary_cross_entropy_with_logits(logits, truth, reduction="none")
    mask, slack = logits.sigmoid(), 0.005 * truth[0].numel()
    shared = (mask * truth).sum((1, 2, 3))
    iou = (shared + slack) / ((mask + truth).sum((1, 2, 3)) - shared + slack)
    return 2 * (entropy * (1 + outline)).mean((1, 2, 3)) + 1 - iou


def _mean(values: Tensor, where: Tensor) -> Tensor:
    return (values * where).sum() / where.sum().clamp(min=1)
