"""Selector Net's two layers. Its ResNet-18 is the crop encoder, whose pass it shares."""

import torch
from torch import Tensor, nn

from masktrail.masks.selection import MEASURES
from masktrail_export.stm.memory import VERDICT


class SelectorNet(nn.Module):
    mean: Tensor
    scale: Tensor

    def __init__(self) -> None:
        super().__init__()
        width = 2 * (VERDICT + MEASURES)
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))
        self.forget = nn.Dropout(0.5)  # few videos are held out, and verdicts could name them
        self.layers = nn.Sequential(nn.Linear(width, 32), nn.ReLU(), nn.Linear(32, 2))

    def standardise(self, verdicts: Tensor, measures: Tensor) -> None:
        joined = torch.cat([verdicts.flatten(1), measures.flatten(1)], dim=1)
        self.mean, self.scale = joined.mean(dim=0), 1 / (joined.std(dim=0) + 0.02)
        self.scale[: 2 * VERDICT] *= 0.15

    def forward(self, verdicts: Tensor, measures: Tensor) -> Tensor:
        """(N, 2, VERDICT) and (N, 2, MEASURES) to each candidate's chance of being the better."""
        joined = torch.cat([verdicts.flatten(1), measures.flatten(1)], dim=1)
        looks, facts = ((joined - self.mean) * self.scale).split([2 * VERDICT, 2 * MEASURES], dim=1)
        scores: Tensor = self.layers(torch.cat([self.forget(looks), facts], dim=1)).softmax(dim=1)
        return scores
