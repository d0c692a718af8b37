"""HLRNet: parallel branches of falling resolution that keep exchanging features."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from masktrail_export.stm.layers import Residual, conv, conv_relu, doubled

STRIDES = (8, 16, 32)
WIDTHS = (48, 80, 112)
STEM = 32


class HlrNet(nn.Module):
    """Each stage adds a branch of half the resolution, and keeps the earlier ones running."""

    def __init__(self) -> None:
        super().__init__()
        self.descents = _descents()
        counts = range(1, len(WIDTHS) + 1)
        self.stages = nn.ModuleList(Stage(WIDTHS[:count]) for count in counts)

    def forward(self, stem: Tensor) -> list[Tensor]:
        branches: list[Tensor] = []
        for descend, stage in zip(self.descents, self.stages, strict=True):
            branches = stage([*branches, descend(branches[-1] if branches else stem)])
        return branches


class Stage(nn.Module):
    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(map(Residual, widths))
        self.links = nn.ModuleDict(
            {
                f"{source}_to_{target}": _link(widths[source], widths[target], target - source)
                for source in range(len(widths))
                for target in range(len(widths))
                if source != target
            }
        )

    def forward(self, branches: list[Tensor]) -> list[Tensor]:
        own = [block(branch) for block, branch in zip(self.blocks, branches, strict=True)]
        mixed = []
        for target, total in enumerate(own):
            for source, branch in enumerate(own):
                if source != target:
                    total = total + self.links[f"{source}_to_{target}"](branch)
            mixed.append(torch.relu(total) if len(own) > 1 else total)
        return mixed


class Chain(nn.Module):
    """The same blocks one after another, as in a ResNet. It shows what the branches add."""

    def __init__(self) -> None:
        super().__init__()
        self.stages = nn.ModuleList(
            nn.Sequential(descend, *(Residual(width) for _ in WIDTHS[level:]))
            for level, (descend, width) in enumerate(zip(_descents(), WIDTHS, strict=True))
        )

    def forward(self, stem: Tensor) -> list[Tensor]:
        levels = [stem]
        for stage in self.stages:
            levels.append(stage(levels[-1]))
        return levels[1:]


class Pyramid(nn.Module):
    """The FPN: each level gets what the coarser ones know."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(conv(inputs, width, 1) for inputs in WIDTHS)
        self.outputs = nn.ModuleList(conv_relu(width, width) for _ in WIDTHS)

    def forward(self, branches: list[Tensor]) -> list[Tensor]:
        levels = [lateral(branch) for lateral, branch in zip(self.laterals, branches, strict=True)]
        for level in reversed(range(len(levels) - 1)):
            levels[level] = levels[level] + doubled(levels[level + 1])
        return [output(level) for output, level in zip(self.outputs, levels, strict=True)]


def _descents() -> nn.ModuleList:
    return nn.ModuleList(conv_relu(*widths, stride=2) for widths in pairwise((STEM, *WIDTHS)))


def _link(inputs: int, outputs: int, levels_down: int) -> nn.Module:
    """The convolution always runs at the coarser of the two resolutions."""
    factor, project = 2 ** abs(levels_down), conv(inputs, outputs, 1)
    nn.init.constant_(project.get_parameter("1.weight"), 0.3)  # a branch starts mostly itself
    if levels_down > 0:
        return nn.Sequential(nn.MaxPool2d(factor), project)
    return nn.Sequential(project, nn.Upsample(scale_factor=float(factor)))
