"""The mask decoder, on a window of cells. Maps are (objects, height, width, channels)."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from masktrail_export.sam.codes import fourier_code

Decoded = tuple[Tensor, Tensor, Tensor, Tensor]
OUTPUTS = ("logits", "quality", "presence", "pointers")


def decode(
    sam: Any, x: Tensor, shares: Tensor, prompts: Tensor, middle: Tensor, fine: Tensor
) -> Decoded:
    """Four masks for each object, with a quality and a pointer each, and the odds of its presence.

    `x` is (objects, cells, channels), and `shares` has those cells' middles, from 0 to 1.
    """
    decoder, two_way = sam.mask_decoder, sam.mask_decoder.transformer
    learned = [decoder.obj_score_token, decoder.iou_token, decoder.mask_tokens]
    outputs = torch.cat([embedding.weight for embedding in learned])
    tokens = asked = torch.cat([outputs.expand(x.shape[0], -1, -1), prompts], dim=1)
    places = fourier_code(shares, sam.shared_image_embedding.positional_embedding)
    x = x + sam.prompt_encoder.no_mask_embed.weight
    for layer in two_way.layers:
        if layer.skip_first_layer_pe:
            tokens = _attend(layer.self_attn, tokens, tokens, tokens)
        else:
            tokens = tokens + _attend(layer.self_attn, tokens + asked, tokens + asked, tokens)
        tokens, placed = layer.layer_norm1(tokens), x + places
        seen = _attend(layer.cross_attn_token_to_image, tokens + asked, placed, x)
        tokens = layer.layer_norm2(tokens + seen)
        tokens = layer.layer_norm3(tokens + layer.mlp(tokens))
        told = _attend(layer.cross_attn_image_to_token, placed, tokens + asked, tokens)
        x = layer.layer_norm4(x + told)
    seen = _attend(two_way.final_attn_token_to_image, tokens + asked, x + places, x)
    tokens = two_way.layer_norm_final_attn(tokens + seen)

    x = _doubled(decoder.upscale_conv1, x, middle)
    x = functional.gelu(channel_norm(decoder.upscale_layer_norm, x))
    x = functional.gelu(_doubled(decoder.upscale_conv2, x, fine))
    heads = decoder.output_hypernetworks_mlps
    filters = torch.stack([head(tokens[:, 2 + i]) for i, head in enumerate(heads)], dim=1)
    logits = filters @ x.flatten(1, 2).transpose(1, 2)
    return (
        logits.reshape(-1, len(heads), fine.shape[1], fine.shape[2]),
        decoder.iou_prediction_head(tokens[:, 1]),
        decoder.pred_obj_score_head(tokens[:, 0])[:, 0],
        sam.object_pointer_proj(tokens[:, 2 : 2 + len(heads)]),
    )


def channel_norm(norm: Any, x: Tensor) -> Tensor:
    return functional.layer_norm(x, norm.normalized_shape, norm.weight, norm.bias, norm.eps)


def _attend(layer: Any, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    def by_head(x: Tensor) -> Tensor:
        return torch.unflatten(x, 2, (layer.num_attention_heads, layer.head_dim)).transpose(1, 2)

    scores = by_head(layer.q_proj(queries)) @ by_head(layer.k_proj(keys)).transpose(2, 3)
    read = (scores * layer.scaling).softmax(-1) @ by_head(layer.v_proj(values))
    result: Tensor = layer.o_proj(read.transpose(1, 2).flatten(2))
    return result


def _doubled(deconvolution: Any, x: Tensor, skip: Tensor) -> Tensor:
    """A 2 x 2 deconvolution of stride 2 is a linear layer whose outputs are dealt out."""
    _, height, width, channels = skip.shape
    wide = x @ deconvolution.weight.permute(0, 2, 3, 1).flatten(1)
    dealt = wide.reshape(-1, width // 2, 2, 2 * channels).transpose(1, 2)
    result: Tensor = dealt.reshape(-1, height, width, channels) + deconvolution.bias + skip
    return result
