"""What the dense stage and each stage of the cascade are taught."""

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_convert, box_iou, generalized_box_iou_loss

from masktrail_export.hlrnet.backbone import STRIDES
from masktrail_export.hlrnet.model import ANCHOR_CELLS, CASCADE_IOUS, Dense, Detector
from masktrail_export.hlrnet.mosaic import Canvas

_LEVEL_REACH = 0.65  # octaves; above a half, an object between two levels is taught to both
_SPREAD = 0.16  # of the peak that marks an object, in box sides
_CORE = 0.2  # the least heat at which a cell learns the box
_PROPOSALS_AN_OBJECT, _JITTERS = 3, 3
_FAR_AWAY = (-1e4, -1e4, -9990.0, -9990.0)  # a box that matches nothing, so that no list is empty


def losses(model: Detector, canvas: Canvas) -> dict[str, Tensor]:
    device = next(model.parameters()).device
    boxes, unsure = (
        torch.tensor([*part.tolist(), _FAR_AWAY], device=device)
        for part in (canvas.boxes, canvas.unsure)
    )
    classes = torch.tensor([*canvas.classes.tolist(), 0], device=device)
    dense = model.dense(torch.from_numpy(canvas.pixels).to(device)[None])
    terms = _dense_losses(dense, boxes, classes, unsure)

    count = min(16 + _PROPOSALS_AN_OBJECT * len(boxes), len(dense.ranks))
    proposals = torch.cat([dense.boxes[dense.ranks.topk(count).indices], _jittered(boxes[:-1])])
    for refiner, least_iou in zip(model.cascade, CASCADE_IOUS, strict=True):
        given = _corners(proposals.detach())
        proposals, logits = refiner(dense.features, proposals.detach())
        overlaps, owners = box_iou(given, boxes).max(dim=1)
        good = overlaps >= least_iou
        targets = functional.one_hot(classes[owners], logits.shape[1]) * good[:, None]
        errors = functional.binary_cross_entropy_with_logits(
            logits, targets.float(), reduction="none"
        )
        counted = (overlaps >= CASCADE_IOUS[0]) | ~_inside(proposals[:, :2].detach(), unsure)
        misfits = generalized_box_iou_loss(_corners(proposals[good]), boxes[owners[good]])
        terms[f"cascade {least_iou}"] = 0.5 * errors[counted].sum() / len(
            given
        ) + misfits.sum() / good.sum().clamp(min=1)
    return terms


def _dense_losses(
    dense: Dense, boxes: Tensor, classes: Tensor, unsure: Tensor
) -> dict[str, Tensor]:
    heat, owners = _heat(dense.anchors, boxes).max(dim=1)
    core = heat >= _CORE
    targets = functional.one_hot(classes[owners], dense.logits.shape[1]) * heat[:, None]
    # Quality focal loss: the many cells that are already right count little.
    errors = functional.binary_cross_entropy_with_logits(dense.logits, targets, reduction="none")
    errors = (errors * (dense.logits.sigmoid() - targets) ** 2).sum(dim=1)
    counted = core | ~_inside(dense.anchors[:, :2], unsure)
    misfits = generalized_box_iou_loss(_corners(dense.boxes[core]), boxes[owners[core]])
    total = heat[core].sum().clamp(min=4)
    return {
        "peaks": 4 * (errors * counted).sum() / total,
        "boxes": 2 * misfits @ heat[core] / total,
    }


def _heat(anchors: Tensor, boxes: Tensor) -> Tensor:
    """(cells, objects): a peak of 1 at each object's centre, on the levels that suit its size."""
    centres, sizes = box_convert(boxes, "xyxy", "cxcywh").split(2, dim=1)
    sides = anchors[:, 2:3]
    lengths = sizes.prod(dim=1).sqrt().clamp(ANCHOR_CELLS * STRIDES[0], ANCHOR_CELLS * STRIDES[-1])
    suits = (lengths / sides).log2().abs() < _LEVEL_REACH
    spread = torch.maximum(_SPREAD * sizes, 0.4 * sides[..., None] / ANCHOR_CELLS)
    distances = ((anchors[:, None, :2] - centres) / spread).square().sum(dim=2)
    heat: Tensor = (-distances.clamp(max=40) / 2).exp() * suits
    return heat / heat.amax(dim=0).clamp(min=0.1)


def _jittered(boxes: Tensor) -> Tensor:
    """Boxes near the true ones, which the cascade can learn from before the dense stage has any."""
    centres, sizes = box_convert(boxes, "xyxy", "cxcywh").repeat(_JITTERS, 1).split(2, dim=1)
    shifts, growth = 0.1 * torch.randn_like(sizes), 0.16 * torch.randn_like(sizes)
    return torch.cat([centres + sizes * shifts, sizes * growth.exp()], dim=1)


def _inside(points: Tensor, boxes: Tensor) -> Tensor:
    within = (points[:, None] >= boxes[:, :2]) & (points[:, None] <= boxes[:, 2:])
    return within.all(dim=2).any(dim=1)


def _corners(boxes: Tensor) -> Tensor:
    corners: Tensor = box_convert(boxes, "cxcywh", "xyxy")
    return corners
