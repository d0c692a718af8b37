"""torchvision's Mask R-CNN with every size fixed, and no operator that a GPU back end lacks.

Its layers are used as they are. RoIAlign becomes one grid sampling of all levels, and suppression
becomes matrix products. Rows that torchvision would drop stay, with a score of zero.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import box_area

from masktrail_export.detectors.source import Normalisation

_ABSENT = -1e4  # the logit of a row that stands for nothing
_CANDIDATES = 1000  # pairs of a box and a class that go into the last suppression
_ROUNDS = 24  # of suppression; it is exact for chains of overlapping boxes up to this length
_STRIDES = (4, 8, 16, 32)


class MaskRcnnGraph(nn.Module):
    def __init__(self, model: Any, used: list[int]) -> None:
        """`used` are the classes to report."""
        super().__init__()
        self.model, self.used = model, used
        transform = model.transform
        self.normalisation = Normalisation(1 / 255, transform.image_mean, transform.image_std)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        _, height, width, _ = image.shape
        padded = [(side + 31) // 32 * 32 for side in (width, height)]
        margins = 0, padded[0] - width, 0, padded[1] - height
        pixels = functional.pad(self.normalisation(image), margins)
        levels = list(self.model.backbone(pixels).values())
        limits = _pair(width, height).repeat(2)
        pyramid = _Pyramid(levels[: len(_STRIDES)])

        proposals, present = self._propose(levels, _pair(*padded), limits)
        boxes, scores, classes = self._classify(pyramid, proposals, present, limits)
        chosen = (classes[:, None] == torch.arange(self._class_count)).float()
        heads = self.model.roi_heads
        logits = heads.mask_predictor(heads.mask_head(pyramid.align(boxes, heads.mask_roi_pool)))
        masks = (logits[:, 1:] * chosen[:, :, None, None]).sum(dim=1).sigmoid()
        probabilities = (chosen * scores[:, None])[:, [index - 1 for index in self.used]]
        masks = functional.pad(masks, (1, 1, 1, 1)) - 0.5
        return probabilities[None], (boxes / limits)[None], masks[None]

    @property
    def _class_count(self) -> int:
        """Here classes are numbered without the background, which is torchvision's 0."""
        return int(self.model.roi_heads.box_predictor.cls_score.out_features) - 1

    def _propose(
        self, levels: list[Tensor], padded: Tensor, limits: Tensor
    ) -> tuple[Tensor, Tensor]:
        rpn, best_rows = self.model.rpn, []
        most, shapes = rpn.pre_nms_top_n(), rpn.anchor_generator.cell_anchors
        for logits, deltas, cell_anchors in zip(*rpn.head(levels), shapes, strict=True):
            best_rows.append(_best_anchors(logits, deltas, cell_anchors, padded, most))
        logits, deltas, anchors = torch.cat(best_rows).split([1, 4, 4], dim=1)
        boxes = _decoded(rpn.box_coder, deltas, anchors, limits)
        by_level = boxes.reshape(len(levels), most, 4)
        kept = _survivors(_overlap(by_level, rpn.nms_thresh), _has_size(by_level, rpn.min_size))
        logits = torch.where(kept.flatten(), logits.flatten(), _ABSENT)
        logits, best = logits.topk(rpn.post_nms_top_n())
        return boxes[best], logits > _ABSENT

    def _classify(
        self, pyramid: "_Pyramid", proposals: Tensor, present: Tensor, limits: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        heads, count = self.model.roi_heads, self._class_count
        features = heads.box_head(pyramid.align(proposals, heads.box_roi_pool))
        logits, deltas = heads.box_predictor(features)
        scores = (logits.softmax(dim=1)[:, 1:] * present[:, None]).flatten()
        scores, best = scores.topk(min(_CANDIDATES, len(scores)))
        owners, classes = _divided(best, torch.tensor(count))
        deltas = deltas[:, 4:].reshape(-1, 4)[best]
        boxes = _decoded(heads.box_coder, deltas, proposals[owners], limits)
        rivals = _overlap(boxes, heads.nms_thresh) & (classes[:, None] == classes)
        kept = _survivors(rivals, _has_size(boxes, 1e-2) & (scores > heads.score_thresh))
        scores, best = (scores * kept).topk(heads.detections_per_img)
        return boxes[best], scores, classes[best]


class _Pyramid:
    """The levels one below the other in one map, so that each box samples just its own."""

    def __init__(self, levels: list[Tensor]) -> None:
        width = levels[0].shape[3]
        self._map = torch.cat([functional.pad(x, (0, width - x.shape[3])) for x in levels], dim=2)
        self._sizes = torch.stack([_pair(level.shape[3], level.shape[2]) for level in levels])
        tops = self._sizes[:, 1].cumsum(0) - self._sizes[:, 1]
        self._corners = torch.stack([torch.zeros_like(tops), tops], dim=1)

    def align(self, boxes: Tensor, pool: Any) -> Tensor:
        """(boxes, channels, side, side), as the MultiScaleRoIAlign `pool` gives."""
        side, samples = pool.output_size[0], pool.sampling_ratio
        # The canonical size goes to the third level, and each doubling to the next.
        doublings = torch.tensor([0.5, 1, 2]) * pool.canonical_scale * 2**-1e-6
        level = (box_area(boxes).sqrt()[:, None] >= doublings).float().sum(dim=1).long()
        boxes = boxes / torch.tensor(_STRIDES, dtype=torch.float32)[level, None]
        ticks = (torch.arange(side * samples) + 0.5) / (side * samples)
        points = boxes[:, :2, None] + (boxes[:, 2:] - boxes[:, :2]).clamp(min=1)[..., None] * ticks
        sizes, whole = self._sizes[level, :, None], _pair(self._map.shape[3], self._map.shape[2])
        placed = torch.minimum(points, sizes - 1) + self._corners[level, :, None]
        grid = torch.where(points > sizes, -2.0, (2 * placed + 1) / whole[:, None] - 1)
        grid = torch.stack(torch.broadcast_tensors(grid[:, 0, None], grid[:, 1, :, None]), dim=3)
        sampled = functional.grid_sample(self._map, grid.flatten(0, 1)[None], align_corners=False)
        pooled = functional.avg_pool2d(sampled, samples)
        return pooled.reshape(-1, len(boxes), side, side).transpose(0, 1)


def _pair(x: int, y: int) -> Tensor:
    """Of sizes that are free in the graph."""
    return torch.stack([torch.scalar_tensor(x), torch.scalar_tensor(y)])


def _best_anchors(
    logits: Tensor, deltas: Tensor, cell_anchors: Tensor, padded: Tensor, most: int
) -> Tensor:
    """(most, 9) of one level: the logit, the deltas and the anchor."""
    cells = _pair(logits.shape[3], logits.shape[2])
    # A small level may have fewer anchors than are asked for.
    logits = torch.cat([logits.permute(0, 2, 3, 1).flatten(), torch.full([most], _ABSENT)])
    deltas = torch.cat([deltas.permute(0, 2, 3, 1).reshape(-1, 4), torch.zeros(most, 4)])
    logits, best = logits.topk(most)
    cell, kind = _divided(best, torch.tensor(len(cell_anchors)))
    y, x = _divided(cell, cells[0].long())
    shifts = torch.stack([x, y], dim=1) * (padded / cells).floor()
    return torch.cat([logits[:, None], deltas[best], shifts.repeat(1, 2) + cell_anchors[kind]], 1)


def _divided(numbers: Tensor, divisor: Tensor) -> tuple[Tensor, Tensor]:
    quotients = torch.div(numbers, divisor, rounding_mode="trunc")
    return quotients, numbers - quotients * divisor


def _decoded(coder: Any, deltas: Tensor, boxes: Tensor, limits: Tensor) -> Tensor:
    return torch.minimum(coder.decode_single(deltas, boxes).clamp(min=0), limits)


def _has_size(boxes: Tensor, least: float) -> Tensor:
    return (boxes[..., 2:] - boxes[..., :2]).amin(dim=-1) >= least


def _overlap(boxes: Tensor, threshold: float) -> Tensor:
    """For (..., N, 4), which pairs have a higher IoU: (..., N, N)."""
    one, other = boxes[..., None, :].unbind(dim=-1), boxes[..., None, :, :].unbind(dim=-1)
    across, down = (
        (torch.minimum(one[i + 2], other[i + 2]) - torch.maximum(one[i], other[i])).relu()
        for i in (0, 1)
    )
    shared, areas = across * down, (one[2] - one[0]) * (one[3] - one[1])
    overlapping: Tensor = shared > threshold * (areas + areas.mT - shared)
    return overlapping


def _survivors(rivals: Tensor, valid: Tensor) -> Tensor:
    """Greedy suppression of boxes that are sorted best first: one stays if no survivor beats it."""
    order = torch.arange(valid.shape[-1]).float()
    beats = (rivals & (order[:, None] < order)).float()
    kept = allowed = valid.float()[..., None, :]
    for _ in range(_ROUNDS):
        kept = (allowed - kept @ beats).relu()
    return kept[..., 0, :] > 0
