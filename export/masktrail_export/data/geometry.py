"""Boxes and warps in crop coordinates, which run from -1 to 1."""

import torch
from torch import Tensor
from torch.nn import functional


def pixel_centres(size: int, device: torch.device) -> Tensor:
    return (torch.arange(size, device=device) + 0.5) * (2 / size) - 1


def tight_boxes(masks: Tensor) -> Tensor:
    """(..., size, size) bool to (..., 4). An empty mask gives a box with negative sides."""
    size = masks.shape[-1]
    ticks = pixel_centres(size, masks.device)
    spans = torch.stack([masks.any(dim=-2), masks.any(dim=-1)], dim=-2)
    low, high = torch.where(spans, ticks, 1).amin(-1), torch.where(spans, ticks, -1).amax(-1)
    return torch.cat([low - 1 / size, high + 1 / size], dim=-1)


def filled(boxes: Tensor, size: int) -> Tensor:
    """(..., 4) to (..., 1, size, size): 1 where a pixel's centre is inside the box."""
    ticks = pixel_centres(size, boxes.device)
    inside = (ticks >= boxes[..., :2, None]) & (ticks < boxes[..., 2:, None])
    return (inside[..., :1, None, :] & inside[..., 1:, :, None]).float()


def moved(maps: Tensor, scale: Tensor, shift: Tensor, padding: str = "zeros") -> Tensor:
    """Maps (..., C, size, size) with what lay at p now at p * scale + shift, both (..., 2)."""
    ticks = pixel_centres(maps.shape[-1], maps.device)
    x, y = ((ticks - shift[..., None]) / scale[..., None]).unbind(-2)
    grid = torch.stack(torch.broadcast_tensors(x[..., None, :], y[..., None]), dim=-1)
    return functional.grid_sample(
        maps.flatten(0, -4), grid.flatten(0, -4), padding_mode=padding, align_corners=False
    ).reshape(maps.shape)


def smooth(noise: Tensor, size: int) -> Tensor:
    """Enlarge coarse noise, (N, C, h, w), to (N, C, size, size)."""
    return functional.interpolate(noise, size=(size, size), mode="bilinear", align_corners=True)
