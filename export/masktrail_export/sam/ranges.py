"""SAM's INT8 ranges, from what its graphs are given while it follows things in some videos."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from masktrail.arrays import Array, Image
from masktrail.backends.onnx_runtime import OnnxBackend, OnnxRunner
from masktrail.crops import CROP_SIZES
from masktrail.masks.propagator import Search
from masktrail.masks.propagator_settings import PropagatorSettings
from masktrail.masks.sam.propagator import Sam
from masktrail.models.cache import name_of
from masktrail.sources.source import Source
from masktrail_export.calibration import calibrate

KEEP_FLOAT = {
    "encode": ("vision_encoder.backbone.patch_embed.", "vision_encoder.neck.", "mask_decoder."),
    "propagate": ("mask_decoder.", "object_pointer_proj.", "temporal_"),
    "memorise": ("memory_encoder.mask_downsampler.", "memory_encoder.projection."),
}
_PAIRS, _FRAMES_APART, _PAIRS_APART = 2, 3, 50  # of each video
_OBJECTS, _SLOTS = 3, 3

Batches = defaultdict[str, list[Mapping[str, Array]]]  # by graph


def find_ranges(folder: Path, videos: Sequence[Source], also_float: Sequence[str]) -> None:
    backend, random = _Recording(), np.random.default_rng(0)
    sam = Sam(backend, folder, PropagatorSettings(), threads=1)
    bank = backend.allocate(_OBJECTS, _SLOTS, sam.entry_shape(0))
    rows, sizes = np.arange(_OBJECTS), np.full(_OBJECTS, CROP_SIZES[0])
    for first, second in (pair for video in videos for pair in _pairs(video)):
        middles, halves = random.uniform(0.3, 0.7, (2, _OBJECTS, 2)) * [[[1]], [[0.4]]]
        boxes = np.hstack([middles - halves, middles + halves]) * np.tile(first.shape[1::-1], 2)
        for row, found in enumerate(sam.segment(first, boxes, sizes)):
            bank.write(row, list(range(_SLOTS)), found.entry)
        sam.propagate(second, Search(rows, sizes, boxes, boxes, {}, bank))
    for graph, keep_float in KEEP_FLOAT.items():
        calibrate(folder, graph, backend.batches[graph], [*keep_float, *also_float])


def _pairs(video: Source) -> Iterator[tuple[Image, Image]]:
    """Every other pair is turned and has its colours swapped, for more variety."""
    images = (frame.image for frame in video if frame.image is not None)
    for number in range(_PAIRS):
        pair = list(islice(images, 0, _FRAMES_APART + 1, _FRAMES_APART))
        if number % 2:
            pair = [np.ascontiguousarray(image.transpose(1, 0, 2)[..., ::-1]) for image in pair]
        if pair:
            yield pair[0], pair[-1]
        next(islice(images, _PAIRS_APART, None), None)


class _Recording(OnnxBackend):
    """It keeps what each graph is given."""

    def __init__(self) -> None:
        super().__init__("fp32")
        self.batches: Batches = defaultdict(list)

    def load(self, model: Path, threads: int = 1, *, reads_banks: bool = False) -> OnnxRunner:
        batches = self.batches[name_of(model)]

        class Recorder(OnnxRunner):
            def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
                batches.append(inputs)
                return super().run(inputs)

        # The cache expects the usual refusal of a file that it has yet to make.
        return Recorder(model, threads) if model.is_file() else super().load(model, threads)
