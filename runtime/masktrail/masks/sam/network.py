"""SAM 2.1's four graphs, run on windows. Windows of one shape make a batch."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import PIL.Image

from masktrail.arrays import Array, Floats, Image, Ints
from masktrail.backends.base import Backend, Bank, Runner
from masktrail.backends.select import GPU_BACKENDS
from masktrail.masks.sam.entries import entry_of, entry_shape, trimmed
from masktrail.masks.sam.windows import CELL, Window
from masktrail.models.store import load_graph

Maps = Mapping[str, Array]  # of one image pass, each (height, width, channels)

_PASSES_KEPT = 4  # a live stream's detector asks for one a few frames late
_BATCH_PIXELS_TO_A_CELL = 32
_CHANNELS = {"features": 256, "queries": 256, "middle": 64, "fine": 32}
_ACROSS_A_CELL = {"features": 1, "queries": 1, "middle": 2, "fine": 4}
_FOR_MEMORY, _FOR_PROMPTS = ("queries", "middle", "fine"), ("features", "middle", "fine")


class Guesses(NamedTuple):
    """Four masks of one object: the first for an unambiguous prompt, then three readings."""

    window: Window
    logits: Floats  # (4, height, width), over the window
    quality: Floats  # (4,)
    presence: float  # a logit
    pointers: Floats  # (4, 256)


class Network:
    def __init__(self, backend: Backend, folder: Path, size: int, threads: int) -> None:
        self.size, self.side = size, size // CELL
        self._backend, self.on_gpu = backend, backend.name in GPU_BACKENDS
        self._load = partial(load_graph, folder=folder, threads=threads)
        encode = self._load(backend, graph="encode", sizes={"size": size})
        self._propagate = self._load(backend, graph="propagate", reads_banks=True)
        self._segment = self._load(backend, graph="segment")
        self._memorise = self._load(backend, graph="memorise")
        encode.prepare({"image": (1, size, size, 3)})
        # Kept by content, so it is no stream's state, and a caller may reuse a frame's buffer.
        self._passes = lru_cache(_PASSES_KEPT)(partial(_image_pass, encode, size))

    @cached_property
    def _segment_on_host(self) -> Runner:
        """For points: each number of them would need an engine of its own."""
        return self._load(self._backend.host, graph="segment") if self.on_gpu else self._segment

    def prepare(self, slots: int) -> None:
        most, side = self._most((self.side, self.side)), self.side
        maps = {
            name: (most, *[side * n] * 2, _CHANNELS[name]) for name, n in _ACROSS_A_CELL.items()
        }
        shapes = maps | {
            "cells": (most, side, side, 2),
            "side": (most, 1),
            "memory": (most, slots, *entry_shape(side)),
            "ages": (most, slots),
            "points": (most, 2, 3),
            "masks": (most, 1, self.size, self.size),
        }
        for runner in (self._propagate, self._segment, self._memorise):
            runner.prepare({name: shapes[name] for name in runner.inputs})

    def encode(self, image: Image) -> Maps:
        return self._passes(network_input(image, self.size).tobytes())

    def propagate(
        self, maps: Maps, windows: list[Window], rows: Ints, bank: Bank, ages: Floats
    ) -> list[Guesses]:
        def inputs(which: list[int]) -> dict[str, Any]:
            memory = bank.read(rows[which], entry_shape(self.side)[0])
            return _views(maps, _FOR_MEMORY, [windows[index] for index in which]) | {
                "memory": memory if self.on_gpu else trimmed(np.asarray(memory)),
                "ages": np.tile(ages, (len(which), 1)),
            }

        return _guesses(windows, self._run(self._propagate, windows, inputs))

    def segment(self, maps: Maps, windows: list[Window], points: Floats) -> list[Guesses]:
        """`points` is (objects, points, 3): x and y from 0 to 1, and SAM's label."""

        def inputs(which: list[int]) -> dict[str, Any]:
            views = _views(maps, _FOR_PROMPTS, [windows[index] for index in which])
            return views | {"points": points[which].astype(np.float32)}

        runner = self._segment if points.shape[1] == 2 else self._segment_on_host
        return _guesses(windows, self._run(runner, windows, inputs))

    def memorise(
        self, maps: Maps, windows: list[Window], masks: Sequence[Array], pointers: Sequence[Floats]
    ) -> list[Floats]:
        """Entries, from masks of 0 to 255 that have the input's pixels over their windows."""

        def inputs(which: list[int]) -> dict[str, Any]:
            return {
                "features": np.stack([windows[index].of(maps["features"]) for index in which]),
                "masks": np.stack([masks[index] for index in which])[:, None],
            }

        features = [found["memory"] for found in self._run(self._memorise, windows, inputs)]
        return list(map(entry_of, pointers, features, windows))

    def _most(self, shape: tuple[int, int]) -> int:
        cells = self._backend.batch_pixels // _BATCH_PIXELS_TO_A_CELL
        return max(cells // (shape[0] * shape[1]), 1)

    def _run(
        self, runner: Runner, windows: list[Window], inputs: Callable[[list[int]], dict[str, Any]]
    ) -> list[dict[str, Array]]:
        """Each window's outputs. `inputs` makes a batch of the windows at these places."""
        alike = defaultdict(list)
        for index, window in enumerate(windows):
            alike[window.shape].append(index)
        batches = [
            which[start : start + self._most(shape)]
            for shape, which in alike.items()
            for start in range(0, len(which), self._most(shape))
        ]
        by_place = {
            index: {name: output[item] for name, output in found.items()}
            for which, found in zip(batches, runner.run_all(map(inputs, batches)), strict=True)
            for item, index in enumerate(which)
        }
        return [by_place[index] for index in range(len(windows))]


def network_input(image: Image, size: int) -> Array:
    """RGB, stretched to a square and smoothed as SAM's own processor does it."""
    rgb = PIL.Image.fromarray(cv2.cvtColor(image, cv2.COLOR_BGR2RGB))
    return np.asarray(rgb.resize((size, size), PIL.Image.Resampling.BILINEAR))


def _image_pass(encode: Runner, size: int, pixels: bytes) -> Maps:
    image = np.frombuffer(pixels, np.uint8).reshape(1, size, size, 3)
    return {name: batch[0] for name, batch in encode.run({"image": image}).items()}


def _views(maps: Maps, names: Sequence[str], windows: list[Window]) -> dict[str, Any]:
    return {name: np.stack([window.of(maps[name]) for window in windows]) for name in names} | {
        "cells": np.stack([window.cells for window in windows]),
        "side": np.array([[window.side] for window in windows], np.float32),
    }


def _guesses(windows: list[Window], outputs: list[dict[str, Array]]) -> list[Guesses]:
    return [
        Guesses(window, own["logits"], own["quality"], float(own["presence"]), own["pointers"])
        for window, own in zip(windows, outputs, strict=True)
    ]
