"""What an exporter needs from the library that a detector comes from."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from masktrail.arrays import Image
from masktrail.detections import Detections
from masktrail.detectors.description import Description

LEAST_PROBABILITY = 0.05  # of what a library is asked to report


@dataclass(frozen=True)
class Source:
    graph: nn.Module  # with the input and outputs that `Description` lays down
    description: Description
    # The library's own answer, through its own resizing and post-processing.
    reference: Callable[[Image], Detections]


class Normalisation(nn.Module):
    """From (1, height, width, 3) grey levels to (1, 3, height, width), as the network wants it."""

    scale: Tensor
    shift: Tensor

    def __init__(self, factor: float, mean: list[float], deviation: list[float]) -> None:
        super().__init__()
        self.register_buffer("scale", factor / torch.tensor(deviation).reshape(-1, 1, 1))
        self.register_buffer(
            "shift", -(torch.tensor(mean) / torch.tensor(deviation))[:, None, None]
        )

    def forward(self, image: Tensor) -> Tensor:
        # The exporter fails on some reshapes of channels-last tensors.
        return image.permute(0, 3, 1, 2).contiguous() * self.scale + self.shift
