"""Random tensors on the training device."""

import math

import torch
from torch import Tensor


class Chance:
    """Draws of shape (clips, *shape)."""

    def __init__(self, clips: int, device: torch.device) -> None:
        self.clips, self.device = clips, device

    def uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return torch.empty((self.clips, *shape), device=self.device).uniform_(low, high)

    def log_uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return self.uniform(math.log(low), math.log(high), *shape).exp()

    def normal(self, spread: float | Tensor, *shape: int) -> Tensor:
        return torch.randn((self.clips, *shape), device=self.device) * spread

    def coin(self, odds: float | Tensor, *shape: int) -> Tensor:
        return self.uniform(0, 1, *shape) < odds

    def sign(self, *shape: int) -> Tensor:
        return self.coin(0.5, *shape) * 2.0 - 1
