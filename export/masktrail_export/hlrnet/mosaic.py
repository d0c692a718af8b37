"""Training images: tiles cut around objects and from anywhere, side by side on one canvas.

Most of a frame is background that is learnt at once, so tiles teach more for the same work.
On one canvas they see no more padding than a frame does.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import cast

import cv2
import numpy as np

from masktrail.arrays import Floats, Image, Ints
from masktrail.boxes import box_areas, box_centres, box_sizes
from masktrail.detectors.detr import network_input
from masktrail.sources.image_file import read_image
from masktrail_export.hlrnet.examples import Example

_SIZES = 192, 512  # the range of `suitable_size`
_SMALL_OBJECT = 36  # pixels, the side of a square of its area
_CACHE_BYTES = 2 << 30
_ON_OBJECTS = 0.7  # share of the tiles
_ZOOM, _STRETCH = 0.25, 0.08  # as logarithms
_LEAST_SHOWN = 0.4  # share of a box; with less in its tile it is unsure


@dataclass(frozen=True)
class Canvas:
    pixels: Image  # RGB
    boxes: Floats
    classes: Ints
    unsure: Floats


def suitable_size(examples: Sequence[Example]) -> int:
    """The least input size at which the smaller objects are still plain to see."""
    shares = np.concatenate([box_areas(item.boxes) / np.prod(item.size) for item in examples])
    size = _SMALL_OBJECT / np.sqrt(np.quantile(shares, 0.25))
    return int(np.clip(32 * round(size / 32), *_SIZES))


class Mosaics:
    def __init__(self, examples: Sequence[Example], size: int, side: int) -> None:
        """`size` is the network's input size, and `side` the canvas's."""
        self._examples, self._size, self._side = examples, size, side
        self._view = lru_cache(_CACHE_BYTES // (3 * size**2))(self._read)
        counts = [len(item.boxes) for item in examples]
        self._owners = np.repeat(np.arange(len(examples)), counts)
        self._rows = np.concatenate([np.arange(count) for count in counts])
        classes = np.concatenate([item.classes for item in examples])
        self._odds = np.cumsum(np.bincount(classes)[classes] ** -0.5)  # rare classes come more
        lengths = [
            box_sizes(item.boxes).max(axis=1) * size / np.sqrt(np.prod(item.size))
            for item in examples
        ]
        roomy = max(1.2 * np.quantile(np.concatenate(lengths), 0.9), 96)
        self._across = max(int(side / roomy), 1)

    def draw(self, random: np.random.Generator) -> Canvas:
        edges = np.linspace(0, self._side, self._across + 1).astype(int)
        pixels = np.empty((self._side, self._side, 3), np.uint8)
        boxes, classes, unsure = [], [], []
        for row, column in np.ndindex(self._across, self._across):
            (left, right), (top, bottom) = edges[column : column + 2], edges[row : row + 2]
            tile = self._tile(np.array([right - left, bottom - top]), random)
            pixels[top:bottom, left:right] = tile.pixels
            corner = np.array([left, top, left, top])
            boxes.append(tile.boxes + corner)
            classes.append(tile.classes)
            unsure.append(tile.unsure + corner)
        return Canvas(pixels, np.vstack(boxes), np.concatenate(classes), np.vstack(unsure))

    def _read(self, index: int) -> Canvas:
        """An example as the network would see it."""
        example = self._examples[index]
        pixels = network_input(read_image(example.path), self._size)[0]
        zoom = np.tile(np.divide(pixels.shape[1::-1], example.size), 2)
        return Canvas(pixels, example.boxes * zoom, example.classes, example.unsure * zoom)

    def _tile(self, shape: Ints, random: np.random.Generator) -> Canvas:
        zoom = np.exp(random.uniform(-_ZOOM, _ZOOM) + random.uniform(-_STRETCH, _STRETCH, 2))
        span = shape / zoom
        if random.random() < _ON_OBJECTS:
            pick = np.searchsorted(self._odds, random.uniform(0, self._odds[-1]))
            view = self._view(int(self._owners[pick]))
            centre = box_centres(view.boxes[self._rows[pick]]) + random.uniform(-0.3, 0.3, 2) * span
        else:
            view = self._view(int(random.integers(len(self._examples))))
            centre = random.random(2) * view.pixels.shape[1::-1]
        slack = view.pixels.shape[1::-1] - span
        origin = np.clip(centre - span / 2, np.minimum(slack, 0), np.maximum(slack, 0))
        shift = -origin * zoom
        if random.random() < 0.5:
            zoom[0], shift[0] = -zoom[0], shape[0] - shift[0]
        # OpenCV counts from the middle of a pixel, boxes from its corner.
        warp = np.column_stack([np.diag(zoom), shift + (zoom - 1) / 2])
        pixels = cv2.warpAffine(view.pixels, warp, shape.tolist(), borderValue=(128, 128, 128))

        points = np.vstack([view.boxes, view.unsure]).reshape(-1, 2, 2) * zoom + shift
        whole = np.sort(points, axis=1).reshape(-1, 4)
        cut = whole.clip(0, np.tile(shape, 2))
        shown = box_areas(cut) / box_areas(whole)
        sure = (shown >= _LEAST_SHOWN) & (np.arange(len(cut)) < len(view.boxes))
        classes = view.classes[sure[: len(view.boxes)]]
        recoloured = _recoloured(cast(Image, pixels), random)
        return Canvas(recoloured, cut[sure], classes, cut[~sure & (shown > 0.1)])


def _recoloured(pixels: Image, random: np.random.Generator) -> Image:
    """Other light and a little other colour. Hues stay, since they may tell classes apart."""
    saturation, gain = random.uniform(0.4, 1.4), np.exp(random.uniform(-0.4, 0.3))
    mixing = saturation * np.eye(3) + (1 - saturation) / 3 + random.normal(0, 0.03, (3, 3))
    offset = np.full(3, random.uniform(-25, 25))
    return cast(Image, cv2.transform(pixels, np.column_stack([gain * mixing, offset])))
