"""The four graphs. All but `Encode` take a window of the frame's cells for each object.

`cells` is (objects, height, width, 2), the x and y of each cell, and `side` is (objects, 1), the
number of cells across the whole frame.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from masktrail_export.sam.codes import constant, fourier_code, rotary_code, sine_code
from masktrail_export.sam.decoder import Decoded, channel_norm, decode
from masktrail_export.sam.hiera import pyramid
from masktrail_export.sam.recall import among_themselves, recall
from masktrail_export.stm.encoder import IMAGENET_MEAN, IMAGENET_STD

_POSITION_WEIGHT = 0.1


class Graph(nn.Module):
    """It holds all of a Sam2VideoModel's layers, under the names that the checkpoint has."""

    def __init__(self, sam: Any) -> None:
        super().__init__()
        for name, part in (*sam.named_children(), *sam.named_parameters(recurse=False)):
            setattr(self, name, part)
        self.hidden_dim = sam.hidden_dim

    @property
    def sam(self) -> Any:
        return self


class Encode(Graph):
    OUTPUTS = ("features", "queries", "middle", "fine")

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """From (1, size, size, 3) RGB bytes, maps with 1, 1, 2 and 4 places across a cell."""
        sam, decoder = self.sam, self.sam.mask_decoder
        pixels = (image.float() - constant(IMAGENET_MEAN)) / constant(IMAGENET_STD)
        fine, middle, third, last = pyramid(sam.vision_encoder.backbone, pixels.permute(0, 3, 1, 2))
        neck, side = sam.vision_encoder.neck.convs, third.shape[1]
        top = _pointwise(last, neck[0]).permute(0, 3, 1, 2)
        top = functional.interpolate(top, scale_factor=2.0).permute(0, 2, 3, 1)
        features = _pointwise(third, neck[1]) + top

        ticks = torch.arange(side).float()
        cells = torch.stack([ticks.expand(side, side), ticks[:, None].expand(side, side)], dim=-1)
        cells = cells.reshape(1, -1, 2)
        places = _POSITION_WEIGHT * sine_code(cells, ticks[-1] + 1, sam.hidden_dim)
        first_layer = sam.memory_attention.layers[0]
        queries = among_themselves(first_layer, features.flatten(1, 2) + places, rotary_code(cells))
        return (
            features,
            queries.reshape(features.shape),
            _pointwise(middle, neck[2], decoder.conv_s1),
            _pointwise(fine, neck[3], decoder.conv_s0),
        )


class Propagate(Graph):
    def forward(
        self,
        queries: Tensor,
        middle: Tensor,
        fine: Tensor,
        cells: Tensor,
        side: Tensor,
        memory: Tensor,
        ages: Tensor,
    ) -> Decoded:
        cells = cells.flatten(1, 2)
        x = recall(self.sam, queries.flatten(1, 2), cells, side, memory, ages)
        nothing = self.sam.prompt_encoder.not_a_point_embed.weight.expand(x.shape[0], 2, -1)
        return decode(self.sam, x, (cells + 0.5) / side[..., None], nothing, middle, fine)


class Segment(Graph):
    def forward(
        self,
        features: Tensor,
        middle: Tensor,
        fine: Tensor,
        cells: Tensor,
        side: Tensor,
        points: Tensor,
    ) -> Decoded:
        """`points` is (objects, points, 3): x and y from 0 to 1, and SAM's label."""
        sam, encoder = self.sam, self.sam.prompt_encoder
        prompts = fourier_code(points[..., :2], encoder.shared_embedding.positional_embedding)
        prompts = prompts + encoder.point_embed(points[..., 2].long())
        nothing = encoder.not_a_point_embed.weight.expand(points.shape[0], 1, -1)
        x = features.flatten(1, 2) + sam.no_memory_embedding
        shares = (cells.flatten(1, 2) + 0.5) / side[..., None]
        return decode(sam, x, shares, torch.cat([prompts, nothing], dim=1), middle, fine)


class Memorise(Graph):
    OUTPUTS = ("memory",)

    def forward(self, features: Tensor, masks: Tensor) -> Tensor:
        """`masks` is (objects, 1, pixels down, pixels across), from 0 to 255."""
        encoder = self.sam.memory_encoder
        x = masks.float() * (20 / 255) - 10
        for layer in encoder.mask_downsampler.layers:
            grid = channel_norm(layer.layer_norm, layer.conv(x).permute(0, 2, 3, 1))
            grid = functional.gelu(grid)
            x = grid.permute(0, 3, 1, 2)
        x = _pointwise(grid, encoder.mask_downsampler.final_conv)
        x = x + _pointwise(features, encoder.feature_projection)
        for block in encoder.memory_fuser.layers:
            mixed = block.depthwise_conv(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
            wide = functional.gelu(block.pointwise_conv1(channel_norm(block.layer_norm, mixed)))
            x = x + block.scale * block.pointwise_conv2(wide)
        return _pointwise(x, encoder.projection)


def _pointwise(x: Tensor, first: Any, second: Any = None) -> Tensor:
    """One 1 x 1 convolution, or two as one, on a map whose channels are last."""
    weight, bias = first.weight.flatten(1), first.bias
    if second:
        after = second.weight.flatten(1)
        weight, bias = after @ weight, second.bias + after @ bias
    return functional.linear(x, weight, bias)
