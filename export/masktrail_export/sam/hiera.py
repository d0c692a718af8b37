"""The image encoder, for any size. Maps are (1, height, width, channels)."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

_FIRST_PADDED = 4  # times the first stage's width; the windows of narrower stages divide their maps


def pyramid(backbone: Any, pixels: Tensor) -> list[Tensor]:
    """Each stage's last map, from normalised (1, 3, size, size) pixels."""
    x = backbone.patch_embed.projection(pixels)
    side, tile = x.shape[2], backbone.pos_embed_window
    places = functional.interpolate(backbone.pos_embed, size=(side, side), mode="bicubic")
    repeats = side // tile.shape[2]
    x = (x + (places + tile.repeat(1, 1, repeats, repeats))).permute(0, 2, 3, 1)
    maps = []
    for index, block in enumerate(backbone.blocks):
        x = _block(block, x)
        if index in backbone.stage_ends:
            maps.append(x)
    return maps


def _block(block: Any, x: Tensor) -> Tensor:
    normed = block.layer_norm1(x)
    if block.query_stride:
        x = _pooled(block.proj(normed))
    x = x + _attention(block.attn, normed, block.window_size)
    wide = functional.gelu(block.mlp.proj_in(block.layer_norm2(x)))
    result: Tensor = x + block.mlp.proj_out(wide)
    return result


def _attention(layer: Any, x: Tensor, window: int) -> Tensor:
    """Windows are padded after the projections, which so spend nothing on the padding.

    A key's bias adds the same to all of a query's scores, so keys go without, and pad with zeros.
    The values' bias is added after the weighted mean, for the same reason.
    """
    heads, width = layer.num_attention_heads, layer.dim_out
    weights, biases = (
        [whole[part * width : (part + 1) * width] for part in range(3)]
        for whole in (layer.qkv.weight, layer.qkv.bias)
    )
    queries = functional.linear(x, weights[0] * layer.scale, biases[0] * layer.scale)
    keys, values = functional.linear(x, weights[1]), functional.linear(x, weights[2])
    count = (x.shape[1] + window - 1) // window if window else 1
    padded = window > 0 and layer.dim >= _FIRST_PADDED * layer.config.hidden_size
    window = asking = window or x.shape[1]
    if layer.query_stride:
        queries, asking = _pooled(queries), window // 2

    def split(grid: Tensor, size: int) -> Tensor:
        if padded:
            spare = count * size - grid.shape[1]
            grid = functional.pad(grid, (0, 0, 0, spare, 0, spare))
        parts = grid.reshape(count, size, count, size, heads, width // heads)
        return parts.permute(0, 2, 4, 1, 3, 5).reshape(-1, size * size, width // heads)

    scores = split(queries, asking) @ split(keys, window).transpose(1, 2)
    read = scores.softmax(-1) @ split(values, window)
    read = read.reshape(count, count, heads, asking, asking, -1).permute(0, 3, 1, 4, 2, 5)
    read = read.reshape(1, count * asking, count * asking, width)
    if padded:
        read = read[:, : queries.shape[1], : queries.shape[1]]
    bias = layer.proj.bias + layer.proj.weight @ biases[2]
    return functional.linear(read, layer.proj.weight, bias)


def _pooled(x: Tensor) -> Tensor:
    """The largest of each 2 x 2 cells, with the channels left last."""
    rows = torch.maximum(x[:, 0::2], x[:, 1::2])
    pairs = rows.reshape(1, rows.shape[1], -1, 2 * x.shape[3])
    return torch.maximum(*pairs.chunk(2, dim=3))
