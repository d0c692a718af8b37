"""The feature extractor for association: a head that turns an object's crop into a unit vector."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from masktrail_export.stm.encoder import Features
from masktrail_export.stm.layers import conv, conv_relu, doubled

WIDTH, SELECTED, EMBEDDING = 64, 48, 128


class NonLocal(nn.Module):
    """Every cell attends to every other."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Conv2d(width, 3 * 32, 1)
        self.restore = conv(32, width, 1)

    def forward(self, features: Tensor) -> Tensor:
        queries, keys, values = self.project(features).flatten(2).split(32, dim=1)
        weights = (keys.transpose(1, 2) @ queries * 32**-0.5).softmax(dim=1)
        gathered = (values @ weights).reshape(-1, 32, *features.shape[2:])
        return torch.relu(features + self.restore(gathered))


class AppearanceHead(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.deep = nn.Sequential(conv_relu(256, WIDTH, 1), NonLocal(WIDTH))
        self.middle = conv(128, WIDTH, 1)
        self.shallow = conv(64, WIDTH, 2, 2)
        self.colours = nn.Sequential(conv_relu(3, 32, 4, 4), conv_relu(32, SELECTED, 2, 2))
        self.select = nn.ModuleList(conv_relu(WIDTH, SELECTED, 1) for _ in range(2))
        self.embed = nn.Linear(3 * 3 * SELECTED, EMBEDDING)

    def levels(self, features: Features, crops: Tensor) -> Tensor:
        """(N, 3 * SELECTED, H/8, W/8). Each level is fused into the next shallower one."""
        at_4, at_8, at_16 = features.stages
        middle = torch.relu(self.middle(at_8) + doubled(self.deep(at_16)))
        shallow = torch.relu(self.shallow(at_4) + middle)
        selected = self.select[0](middle), self.select[1](shallow)
        return torch.cat([*selected, self.colours(crops * (1 / 64) - 2)], dim=1)

    def pool(self, levels: Tensor, mask: Tensor) -> Tensor:
        """Under the mask alone, so that no occluder leaks in; top, middle and bottom apart."""
        weights = functional.avg_pool2d(mask, 8) ** 2
        ones = torch.ones_like(weights[:1, :, :, :1])
        down = (ones.cumsum(2) - 0.5) / ones.sum(2, keepdim=True)
        bands = torch.cat([(-(((down - at) * 8) ** 2)).exp() for at in (0.3, 0.5, 0.7)], dim=1)
        weights = (weights * (bands + 0.01)).flatten(2)
        pooled = weights / (weights.sum(dim=2, keepdim=True) + 1e-4) @ levels.flatten(2).mT
        return functional.normalize(self.embed(pooled.flatten(1)).float(), dim=1)

    def forward(self, features: Features, crops: Tensor, mask: Tensor) -> Tensor:
        return self.pool(self.levels(features, crops), mask)
