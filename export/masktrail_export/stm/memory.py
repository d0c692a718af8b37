"""Writing a crop and its mask to memory, and reading them back."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from masktrail_export.stm.encoder import FUSED, KEY, Features
from masktrail_export.stm.layers import Residual, conv_relu

VALUE, VERDICT = 32, 64


class Memorised(NamedTuple):
    entry: Tensor  # (N, tokens, KEY + VALUE)
    verdict: Tensor  # (N, VERDICT), how the mask fits the crop; Selector Net compares two
    quality: Tensor  # (N,), the logit of the mask's IoU with the truth


class MemoryEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.mask = conv_relu(1, 32, 8, 8)
        self.join = conv_relu(FUSED + 32, 64)
        self.value = nn.Conv2d(64, VALUE, 1)
        self.judge = nn.Sequential(conv_relu(64, VERDICT, 3, 2), Residual(VERDICT))
        self.quality = nn.Sequential(nn.Linear(VERDICT, 64), nn.ReLU(), nn.Linear(64, 1))

    def forward(self, features: Features, mask: Tensor) -> Memorised:
        """The mask is (N, 1, H, W), from 0 to 1."""
        joined = self.join(torch.cat([features.fused, self.mask(mask)], dim=1))
        values = self.value(joined).flatten(2).transpose(1, 2)
        verdict = self.judge(joined).mean(dim=(2, 3))
        entry = torch.cat([features.keys.to(values.dtype), values], dim=2)
        return Memorised(entry, verdict, self.quality(verdict)[:, 0].float())


class MemoryReader(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.log_sharpness = nn.Parameter(torch.tensor([3.0]))

    def forward(self, features: Features, memory: Tensor) -> Tensor:
        """Memory is (N, slots, tokens, KEY + VALUE); the read-out (N, VALUE, H/8, W/8)."""
        keys, values = memory.flatten(1, 2).split([KEY, VALUE], dim=2)
        queries = (features.keys * self.log_sharpness.exp()).to(keys.dtype)
        if self.training:  # the fused kernel saves memory, but must stay out of exported graphs
            q, k, v = (part[:, None].contiguous() for part in (queries, keys, values))
            read = functional.scaled_dot_product_attention(q, k, v, scale=1.0)[:, 0]
        else:
            read = (queries @ keys.transpose(1, 2)).softmax(dim=2) @ values
        return read.transpose(1, 2).reshape(-1, VALUE, *features.fused.shape[2:])
