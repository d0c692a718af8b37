"""Position codes, from the places of cells. Places are (..., 2): x and y."""

import math

import numpy as np
import torch
from torch import Tensor

from masktrail.masks.propagator_settings import LARGEST_SIZE
from masktrail.masks.sam.windows import CELL

_BASE = 10_000.0
_TURNS = 64  # pairs of channels that turn with each axis
_ANGLES = np.arange(LARGEST_SIZE // CELL)[:, None] / _BASE ** (np.arange(_TURNS) / _TURNS)


def sine_code(cells: Tensor, side: Tensor, width: int) -> Tensor:
    """Of cells in a grid that is `side` cells wide: y's waves, then x's."""
    channels = np.arange(width // 2)
    rates = constant(2 * math.pi / _BASE ** (channels // 2 * 4 / width))
    phases = constant(channels % 2 * math.pi / 2)
    shares = (cells + 1) / side
    return torch.cat([shares[..., 1:] * rates + phases, shares[..., :1] * rates + phases], -1).sin()


def fourier_code(shares: Tensor, rates: Tensor) -> Tensor:
    """Of places from 0 to 1. It has no matrix product, which a GPU would round to FP16."""
    turns = (2 * shares - 1) * (2 * math.pi)
    angles = turns[..., :1] * rates[0] + turns[..., 1:] * rates[1]
    return torch.cat([angles.sin(), angles.cos()], -1)


def rotary_code(cells: Tensor) -> tuple[Tensor, Tensor]:
    """Cosines and sines, looked up in tables."""
    rows = cells.long()
    cos, sin = (constant(wave(_ANGLES))[rows] for wave in (np.cos, np.sin))
    return cos.flatten(-2), sin.flatten(-2)


def constant(values: np.typing.ArrayLike) -> Tensor:
    return torch.tensor(np.asarray(values).tolist(), dtype=torch.float32)
