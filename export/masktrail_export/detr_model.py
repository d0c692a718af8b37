"""DETR-R50 for one unpadded image of any size, with tensors named as in its checkpoint."""

import math
from collections import OrderedDict

import timm
import torch
from torch import Tensor, nn

WIDTH, HEADS, HIDDEN, QUERIES, LAYERS, CLASSES = 256, 8, 2048, 100, 6, 91
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.q_proj = nn.Linear(WIDTH, WIDTH)
        self.k_proj = nn.Linear(WIDTH, WIDTH)
        self.v_proj = nn.Linear(WIDTH, WIDTH)
        self.out_proj = nn.Linear(WIDTH, WIDTH)

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """Each is (1, tokens, WIDTH)."""
        heads = (-1, HEADS, WIDTH // HEADS)
        queries = self.q_proj(queries).reshape(heads).transpose(0, 1)
        keys = self.k_proj(keys).reshape(heads).permute(1, 2, 0)
        values = self.v_proj(values).reshape(heads).transpose(0, 1)
        read = (queries * heads[2] ** -0.5 @ keys).softmax(dim=2) @ values
        mixed: Tensor = self.out_proj(read.transpose(0, 1).reshape(1, -1, WIDTH))
        return mixed


class Layer(nn.Module):
    """An encoder layer, and the first and last step of a decoder layer."""

    def __init__(self) -> None:
        super().__init__()
        self.self_attn = Attention()
        self.self_attn_layer_norm = nn.LayerNorm(WIDTH)
        self.fc1 = nn.Linear(WIDTH, HIDDEN)
        self.fc2 = nn.Linear(HIDDEN, WIDTH)
        self.final_layer_norm = nn.LayerNorm(WIDTH)

    def attend(self, tokens: Tensor, positions: Tensor) -> Tensor:
        placed = tokens + positions
        mixed: Tensor = self.self_attn_layer_norm(tokens + self.self_attn(placed, placed, tokens))
        return mixed

    def feed_forward(self, tokens: Tensor) -> Tensor:
        refined: Tensor = self.final_layer_norm(tokens + self.fc2(self.fc1(tokens).relu()))
        return refined


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(EncoderLayer() for _ in range(LAYERS))

    def forward(self, cells: Tensor, positions: Tensor) -> Tensor:
        for layer in self.layers:
            cells = layer(cells, positions)
        return cells


class EncoderLayer(Layer):
    def forward(self, cells: Tensor, positions: Tensor) -> Tensor:
        return self.feed_forward(self.attend(cells, positions))


class Decoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(DecoderLayer() for _ in range(LAYERS))
        self.layernorm = nn.LayerNorm(WIDTH)

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        objects = queries * 0
        for layer in self.layers:
            objects = layer(objects, queries, keys, values)
        normalised: Tensor = self.layernorm(objects)
        return normalised


class DecoderLayer(Layer):
    def __init__(self) -> None:
        super().__init__()
        self.encoder_attn = Attention()
        self.encoder_attn_layer_norm = nn.LayerNorm(WIDTH)

    def forward(self, objects: Tensor, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        objects = self.attend(objects, queries)
        seen = self.encoder_attn(objects + queries, keys, values)
        return self.feed_forward(self.encoder_attn_layer_norm(objects + seen))


class Body(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        resnet = timm.create_model("resnet50", num_classes=0, global_pool="")
        self.backbone = _named(conv_encoder=_named(model=resnet))
        self.input_projection = nn.Conv2d(2048, WIDTH, 1)
        self.query_position_embeddings = nn.Embedding(QUERIES, WIDTH)
        self.encoder = Encoder()
        self.decoder = Decoder()

    def forward(self, pixels: Tensor) -> Tensor:
        grid = self.input_projection(self.backbone(pixels)).permute(0, 2, 3, 1)
        positions = _position_codes(*grid.shape[1:3])
        cells = self.encoder(grid.reshape(1, -1, WIDTH), positions)
        queries = self.query_position_embeddings.weight[None]
        objects: Tensor = self.decoder(queries, cells + positions, cells)
        return objects


class BoxHead(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(WIDTH, width) for width in (WIDTH, WIDTH, 4))

    def forward(self, objects: Tensor) -> Tensor:
        first, second, last = self.layers
        return torch.sigmoid(last(second(first(objects).relu()).relu()))


class Detr(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = Body()
        self.class_labels_classifier = nn.Linear(WIDTH, CLASSES + 1)
        self.bbox_predictor = BoxHead()

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """From (1, H, W, 3) RGB uint8 to each query's class probabilities and box.

        Probabilities are (1, QUERIES, CLASSES + 1), by COCO category id, the last for "nothing".
        Boxes are (1, QUERIES, 4): centre and size, as shares of the image.
        """
        # Rows as flat vectors: broadcasting over an axis of three is many times slower.
        rows, width = image.flatten(2).float(), image.shape[2]
        mean, deviation = (255 * torch.tensor(rgb).repeat(width) for rgb in (MEAN, DEVIATION))
        pixels = ((rows - mean) / deviation).reshape(image.shape).permute(0, 3, 1, 2)
        objects = self.model(pixels)
        return self.class_labels_classifier(objects).softmax(dim=2), self.bbox_predictor(objects)


def _named(**modules: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(modules))


def _position_codes(height: int, width: int) -> Tensor:
    """(1, height * width, WIDTH): waves along y in the first half, along x in the second."""
    shape = (height, width, WIDTH // 2)
    codes = [_waves(height)[:, None].expand(shape), _waves(width)[None].expand(shape)]
    return torch.cat(codes, dim=2).reshape(1, -1, WIDTH)


def _waves(length: int) -> Tensor:
    turns = torch.arange(1, length + 1).float()
    periods = 10000 ** torch.linspace(0, 1, WIDTH // 4 + 1)[:-1]
    angles = (turns / turns[-1] * 2 * math.pi)[:, None] / periods
    return torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)
