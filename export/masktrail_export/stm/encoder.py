"""The crop encoder that every head shares: ResNet-18 up to its third stage."""

from typing import NamedTuple

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from masktrail_export.stm.layers import conv, conv_relu, doubled

IMAGENET_MEAN = (123.675, 116.28, 103.53)  # RGB, 0 to 255
IMAGENET_STD = (58.395, 57.12, 57.375)
FINE, FUSED, COARSE, KEY = 32, 64, 96, 32


class Features(NamedTuple):
    fine: Tensor  # (N, FINE, H/4, W/4)
    fused: Tensor  # (N, FUSED, H/8, W/8)
    coarse: Tensor  # (N, COARSE, H/16, W/16)
    keys: Tensor  # (N, tokens, KEY), unit vectors, one for each cell of `fused`
    stages: tuple[Tensor, Tensor, Tensor]  # ResNet's own, at strides 4, 8 and 16


class Encoder(nn.Module):
    mean: Tensor
    scale: Tensor

    def __init__(self, pretrained: bool) -> None:
        super().__init__()
        self.resnet = timm.create_model(
            "resnet18.a1_in1k", pretrained, features_only=True, out_indices=(1, 2, 3)
        )
        stem = self.resnet.get_parameter("conv1.weight")
        stem.data = stem.data.flip(1)  # our crops are BGR
        self.register_buffer("mean", torch.tensor(IMAGENET_MEAN[::-1]).view(3, 1, 1))
        self.register_buffer("scale", 1 / torch.tensor(IMAGENET_STD[::-1]).view(3, 1, 1))
        # ResNet's pooling loses where in a cell an edge lies; the pixels still know.
        self.from_pixels = conv(3, FINE, 4, 4)
        self.from_stride_4 = conv(64, FINE, 1)
        self.from_stride_8 = conv(128, 96, 1)
        self.from_stride_16 = conv(256, 96, 1)
        self.fuse = conv_relu(96, FUSED)
        self.context = conv(256, COARSE, 1)
        self.key = nn.Conv2d(96, KEY, 3, padding=1)

    def forward(self, crops: Tensor) -> Features:
        """Crops are (N, 3, H, W), BGR from 0 to 255, with sides that 16 divides."""
        # On flat planes: ONNX Runtime would put the colours last, and broadcast in threes.
        pixels = ((crops.flatten(2) - self.mean[..., 0]) * self.scale[..., 0]).view_as(crops)
        at_4, at_8, at_16 = self.resnet(pixels)
        joined = torch.relu(self.from_stride_8(at_8) + doubled(self.from_stride_16(at_16)))
        return Features(
            fine=torch.relu(self.from_pixels(pixels) + self.from_stride_4(at_4)),
            fused=self.fuse(joined),
            coarse=self.context(at_16),
            keys=functional.normalize(self.key(joined).flatten(2).transpose(1, 2), dim=2),
            stages=(at_4, at_8, at_16),
        )
