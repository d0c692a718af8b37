"""From crop features and priors to a mask, the whole object's box and its visible share."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from masktrail_export.stm.encoder import COARSE, FINE, FUSED, Features
from masktrail_export.stm.layers import Residual, conv, conv_relu, doubled


class Decoded(NamedTuple):
    logits: Tensor  # (N, 1, H, W)
    middle: Tensor  # (N, FUSED, H/8, W/8), what the extent head reads


class Decoder(nn.Module):
    def __init__(self, priors: int, read_out: int) -> None:
        super().__init__()
        self.priors_4 = conv_relu(priors, FINE, 4, 4)
        self.priors_8 = conv_relu(FINE, 32, 2, 2)
        self.join = nn.Sequential(conv_relu(FUSED + 32 + read_out, FUSED), Residual(FUSED))
        self.down = conv(FUSED, COARSE, 3, 2)
        self.wide = nn.Sequential(Residual(COARSE), Residual(COARSE, 2), conv(COARSE, FUSED, 1))
        self.middle = Residual(FUSED)
        self.up = conv(FUSED, FINE, 1)
        self.sharp = nn.Sequential(conv_relu(3 * FINE, FINE, 1), Residual(FINE))
        self.pixels = nn.Conv2d(FINE, 16, 3, padding=1)

    def forward(self, features: Features, priors: Tensor, *read_out: Tensor) -> Decoded:
        """Priors are (N, priors, H, W), from 0 to 1."""
        priors = self.priors_4(priors)
        joined = self.join(torch.cat([features.fused, self.priors_8(priors), *read_out], dim=1))
        wide = self.wide(torch.relu(self.down(joined) + features.coarse))
        middle = self.middle(torch.relu(joined + doubled(wide)))
        sharp = self.sharp(torch.cat([doubled(self.up(middle)), features.fine, priors], dim=1))
        return Decoded(functional.pixel_shuffle(self.pixels(sharp), 4).float(), middle)


class ExtentHead(nn.Module):
    """Each cell votes for the four sides of the whole box, and for how much of the object shows."""

    def __init__(self) -> None:
        super().__init__()
        self.hidden = conv_relu(FUSED, 32)
        self.votes = nn.Conv2d(32, 10, 1)

    def forward(self, middle: Tensor) -> tuple[Tensor, Tensor]:
        """The box, (N, 4) from 0 to 1 across the crop, and the visible share's logit, (N,)."""
        hidden = self.hidden(middle).float()
        with torch.autocast(hidden.device.type, enabled=False):
            weights, values = self.votes(hidden).split(5, dim=1)
        weights = weights.flatten(2).softmax(dim=2)
        ones = torch.ones_like(values[:1, :1])
        x, y = ((ones.cumsum(axis) - 0.5) / ones.sum(axis, keepdim=True) for axis in (3, 2))
        sides = 0.1 * values[:, :4] + torch.cat([x, y, x, y], dim=1)
        voted = (weights * torch.cat([sides, values[:, 4:]], dim=1).flatten(2)).sum(dim=2)
        return voted[:, :4], voted[:, 4]
