"""The detector: HLRNet, an FPN, a dense first stage, and a cascade over its best boxes.

It takes one image at a time. Boxes are centre and size, in the input's pixels.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from masktrail_export.hlrnet.backbone import STEM, STRIDES, Chain, HlrNet, Pyramid
from masktrail_export.stm.layers import conv, conv_relu, doubled

PROPOSALS = 100
CASCADE_IOUS = (0.5, 0.6, 0.7)
ANCHOR_CELLS = 5  # the side of the box that a cell starts from, in cells
_PYRAMID, _SAMPLED, _HIDDEN = 48, 16, 96
_GRID = 7
_CONTEXT = 1.4  # the grid's span, in box sides
_RARE = -4.0  # the logit that every class starts from


class Dense(NamedTuple):
    """A row for each cell of each level."""

    anchors: Tensor  # (cells, 4)
    boxes: Tensor  # (cells, 4)
    logits: Tensor  # (cells, classes)
    ranks: Tensor  # (cells,), the best logit, lowered where a neighbour's is higher
    features: Tensor  # (1, _SAMPLED, H/4, W/4), for the cascade


class Detector(nn.Module):
    def __init__(self, classes: int, parallel: bool = True) -> None:
        super().__init__()
        self.stages_used = len(CASCADE_IOUS)
        self.stem = nn.Sequential(conv_relu(3, STEM, 4, 4), conv_relu(STEM, STEM))
        self.backbone = HlrNet() if parallel else Chain()
        self.pyramid = Pyramid(_PYRAMID)
        self.predictor = nn.Conv2d(_PYRAMID, 4 + classes, 1)
        self.from_stem = conv(STEM, _SAMPLED, 1)
        self.from_pyramid = conv(_PYRAMID, _SAMPLED, 1)
        self.cascade = nn.ModuleList(Refiner(classes) for _ in CASCADE_IOUS)
        _start_quiet(self.predictor)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """From (1, H, W, 3) RGB bytes to boxes (1, PROPOSALS, 4) and their logits."""
        dense = self.dense(image)
        # The padding keeps the count fixed when a small image has fewer cells than that.
        ranks = torch.cat([dense.ranks, dense.ranks.new_full((PROPOSALS,), -1e4)])
        best = ranks.topk(PROPOSALS).indices
        table = torch.cat([dense.boxes, dense.logits], dim=1)
        table = torch.cat([table, table[:1].expand(PROPOSALS, -1)]).index_select(0, best)
        boxes, votes = table[:, :4], table[:, 4:]
        for refiner in list(self.cascade)[: self.stages_used]:
            boxes, logits = refiner(dense.features, boxes)
            votes = votes + logits
        return boxes[None], votes[None] / (self.stages_used + 1)

    def dense(self, image: Tensor) -> Dense:
        stem = self.stem(((image.float() - 128) / 64).permute(0, 3, 1, 2))
        levels = self.pyramid(self.backbone(stem))
        maps = [self.predictor(level) for level in levels]
        table = torch.cat([level.flatten(2) for level in maps], dim=2)[0].T
        anchors = torch.cat([_anchors(*pair) for pair in zip(maps, STRIDES, strict=True)])
        return Dense(
            anchors=anchors,
            boxes=_moved(anchors, table[:, :4]),
            logits=table[:, 4:],
            ranks=torch.cat([_ranks(level[:, 4:].detach()) for level in maps]),
            features=torch.relu(self.from_stem(stem) + doubled(self.from_pyramid(levels[0]))),
        )


class Refiner(nn.Module):
    """One stage of the cascade. A grid of samples stands in for RoI pooling."""

    grid: Tensor

    def __init__(self, classes: int) -> None:
        super().__init__()
        steps = torch.linspace(-_CONTEXT / 2, _CONTEXT / 2, _GRID)
        self.register_buffer("grid", torch.cartesian_prod(steps, steps))
        self.hidden = nn.Sequential(
            nn.Linear(_SAMPLED * _GRID**2, _HIDDEN), nn.LayerNorm(_HIDDEN), nn.ReLU()
        )
        self.predictor = nn.Linear(_HIDDEN, 4 + classes)
        _start_quiet(self.predictor)

    def forward(self, features: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """Better boxes, and logits that say which of the given ones were good."""
        points = boxes[:, None, :2] + boxes[:, None, 2:] * self.grid
        across, down = points.split(1, dim=2)
        height, width = features.shape[2:]
        grid = torch.cat([across / (2 * width), down / (2 * height)], dim=2) - 1
        samples = functional.grid_sample(features, grid[None], align_corners=False)
        table = self.predictor(self.hidden(samples[0].transpose(0, 1).flatten(1)))
        return _moved(boxes, 0.1 * table[:, :4]), table[:, 4:]


def _moved(boxes: Tensor, changes: Tensor) -> Tensor:
    centres, sizes = boxes[:, :2], boxes[:, 2:]
    growth = changes[:, 2:].clamp(-4, 4).exp()
    return torch.cat([centres + sizes * changes[:, :2], sizes * growth], dim=1)


def _anchors(level: Tensor, stride: int) -> Tensor:
    rows, columns = (torch.arange(side, device=level.device) + 0.5 for side in level.shape[2:])
    down, across = (part.flatten() for part in torch.meshgrid(rows, columns, indexing="ij"))
    sides = torch.full_like(down, ANCHOR_CELLS)
    return stride * torch.stack([across, down, sides, sides], dim=1)


def _ranks(logits: Tensor) -> Tensor:
    """Peaks come first, so that the cells of a few plain objects don't fill all proposals."""
    best = logits.amax(dim=1, keepdim=True)
    return (best - 4 * (functional.max_pool2d(best, 3, 1, 1) - best)).flatten()


def _start_quiet(predictor: nn.Conv2d | nn.Linear) -> None:
    assert predictor.bias is not None
    nn.init.normal_(predictor.weight, std=0.01)
    nn.init.zeros_(predictor.bias[:4])
    nn.init.constant_(predictor.bias[4:], _RARE)
