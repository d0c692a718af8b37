"""Compare a folder's graphs with transformers, over a box prompt and the frames after it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from masktrail.arrays import Floats, Image
from masktrail.backends.onnx_runtime import OnnxBackend
from masktrail.errors import MasktrailError
from masktrail.masks.candidate import EVEN_ODDS
from masktrail.masks.sam.entries import entry_shape
from masktrail.masks.sam.network import Network
from masktrail.masks.sam.readings import surest, unambiguous
from masktrail.masks.sam.windows import Window
from masktrail_export.sam.reference import Stream

_TOLERANCE = 0.01  # transformers rounds its memory to bfloat16


def compare_with_transformers(
    sam: Any, folder: Path, images: Sequence[Image], box: Floats
) -> float:
    """The largest error of a logit, as a share of the largest. `box` runs from 0 to 1."""
    stream = Stream(sam)
    stream.add_box((box * sam.image_size - 0.5).tolist())
    errors = []
    for image, own in zip(images, _follow(folder, sam.image_size, images, box), strict=True):
        theirs = stream.step(image)[0, 0].numpy()
        errors.append(float(np.abs(own - theirs).max() / np.abs(theirs).max()))
    if not np.max(errors) <= _TOLERANCE:
        raise MasktrailError(f"SAM's masks differ from transformers' by {np.max(errors):.2g}")
    return max(errors)


def _follow(folder: Path, size: int, images: Sequence[Image], box: Floats) -> Iterator[Floats]:
    """With SAM's own memory: whole frames, every one of them kept, at its true age."""
    backend = OnnxBackend("fp32")
    network = Network(backend, folder, size, threads=1)
    whole, entries = Window.whole(network.side), list[Floats]()
    for number, image in enumerate(images):
        maps = network.encode(image)
        if entries:
            bank = backend.allocate(1, number, entry_shape(network.side))
            for slot, entry in enumerate(entries):
                bank.write(0, [slot], entry)
            ages = np.arange(number, 0, -1, dtype=np.float32)
            reading = surest(*network.propagate(maps, [whole], np.zeros(1, int), bank, ages))
            mask = reading.soft_mask(whole)
        else:
            corners = np.column_stack([box.reshape(2, 2), [2, 3]])
            (guesses,) = network.segment(maps, [whole], corners[None])
            # transformers keeps the first pointer even where it takes another mask.
            reading = replace(unambiguous(guesses), pointer=guesses.pointers[0])
            mask = (reading.soft_mask(whole) > EVEN_ODDS) * np.uint8(255)
        entries += network.memorise(maps, [whole], [mask], [reading.pointer])
        yield reading.logits
