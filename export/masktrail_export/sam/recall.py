"""Memory attention, over any set of cells. Tokens are (objects, cells, channels)."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from masktrail.masks.sam.entries import FEATURES, POINTER_ROWS
from masktrail_export.sam.codes import constant, rotary_code, sine_code

Rotation = tuple[Tensor, Tensor]

_OLDEST_POINTER = 15  # frames
_POINTER_BASE = 10_000.0


def among_themselves(layer: Any, x: Tensor, rotation: Rotation) -> Tensor:
    attention, normed = layer.self_attn, layer.layer_norm1(x)
    queries = _turned(attention.q_proj, normed, rotation, attention.scaling)
    shares = (queries @ _turned(attention.k_proj, normed, rotation).transpose(1, 2)).softmax(-1)
    weight, bias = _values_and_output(attention)
    return x + (shares @ functional.linear(normed, weight) + bias)


def recall(
    sam: Any, x: Tensor, cells: Tensor, side: Tensor, memory: Tensor, ages: Tensor
) -> Tensor:
    """`x` has been through the first layer's self-attention, which is the same for all objects."""
    values, places = memory[..., :FEATURES], memory[..., FEATURES : FEATURES + 2]
    keys = (values + _memory_codes(sam, places, side, ages)).flatten(1, 2)
    values, bias = values.flatten(1, 2), memory[..., -1].flatten(1)[:, None]
    # A pointer's place is 0, 0, which turns nothing.
    own, remembered = rotary_code(cells), rotary_code(places.flatten(1, 2))
    for index, layer in enumerate(sam.memory_attention.layers):
        if index:
            x = among_themselves(layer, x, own)
        attention = layer.cross_attn_image
        queries = _turned(attention.q_proj, layer.layer_norm2(x), own, attention.scaling)
        scores = queries @ _turned(attention.k_proj, keys, remembered).transpose(1, 2) + bias
        # The values are read before they are widened, at a quarter of the cost.
        x = x + functional.linear(scores.softmax(-1) @ values, *_values_and_output(attention))
        x = x + layer.linear2(layer.linear1(layer.layer_norm3(x)).relu())
    result: Tensor = sam.memory_attention.layer_norm(x)
    return result


def _memory_codes(sam: Any, places: Tensor, side: Tensor, ages: Tensor) -> Tensor:
    """An age is in frames, from 1. The first slot holds the entry that a prompt made."""
    table = sam.memory_temporal_positional_encoding[:, 0]
    first = (1 - torch.arange(ages.shape[1]).float()).relu()
    ranks = first * (len(table) - 1) + (1 - first) * (ages.clamp(1, len(table) - 1) - 1)
    of_cells = sine_code(places[:, :, POINTER_ROWS:], side[..., None, None], FEATURES)
    of_cells = of_cells + table[ranks.long()]

    half = sam.hidden_dim // 2
    rates = constant([_POINTER_BASE ** (-2 * (index // 2) / half) for index in range(half)])
    angles = (ages / _OLDEST_POINTER)[..., None] * rates
    waves = torch.cat([angles.sin(), angles.cos()], -1)
    of_pointers = sam.temporal_positional_encoding_projection_layer(waves)[:, :, None]
    return torch.cat([of_pointers.expand(-1, -1, POINTER_ROWS, -1), of_cells], dim=2)


def _turned(linear: Any, x: Tensor, rotation: Rotation, scale: float = 1.0) -> Tensor:
    """Project and rotate. Channels come out as all even ones, then all odd ones."""
    cos, sin = rotation
    even, odd = (
        functional.linear(x, linear.weight[start::2] * scale, linear.bias[start::2] * scale)
        for start in (0, 1)
    )
    return torch.cat([even * cos - odd * sin, odd * cos + even * sin], -1)


def _values_and_output(attention: Any) -> tuple[Tensor, Tensor]:
    """With one head, the two projections are one."""
    values, output = attention.v_proj, attention.o_proj
    return output.weight @ values.weight, output.bias + output.weight @ values.bias
