"""`detector.json`: what the runtime must know of an exported detector besides its graph.

The graph takes `image`, (1, height, width, 3) RGB floats up to 255, resized as described here.
It gives `probabilities`, (1, objects, labels), and `boxes`, (1, objects, 4) as corners from 0 to 1.
It may give `masks`, (1, objects, height, width), which are above zero on the object.
"""

from pathlib import Path
from typing import Annotated, Literal

import cv2
import numpy as np
import PIL.Image
from pydantic import Field, ValidationError

from masktrail.arrays import Array, Image
from masktrail.errors import InputError
from masktrail.section import Section

GRAPH = "detector"
DESCRIPTION = "detector.json"
SMALLEST_SIDE = 64  # of a network's view; a thinner frame is stretched

_Side = Annotated[int, Field(ge=SMALLEST_SIDE, le=8192)]


class Resizing(Section):
    """How the source library brings a frame to the network's size, down to its rounding."""

    # "stretch" to, or fit "within", a height and width; or go by the shortest and longest "edges".
    rule: Literal["stretch", "within", "edges", "edges-floored"]
    sides: tuple[_Side, _Side]
    antialias: bool

    def at_size(self, size: int | None) -> "Resizing":
        """With another shortest edge. The other rules serve graphs of a fixed size."""
        if size is None or not self.rule.startswith("edges"):
            return self
        return self.model_copy(update={"sides": (size, size * self.sides[1] // self.sides[0])})

    def shape(self, height: int, width: int) -> tuple[int, int]:
        first, second = self.sides
        short, long = sorted((height, width))
        if self.rule == "stretch":
            return first, second
        if self.rule == "edges":
            exact = second * short / long if long / short * first > second else first
            if round(exact) != short:
                short, long = round(exact), int(exact * long / short)
            shape = (short, long) if height <= width else (long, short)
        else:
            bounded = (height, width) if self.rule == "within" else (short, long)
            scale = min(first / bounded[0], second / bounded[1])
            shape = int(height * scale), int(width * scale)
        return max(shape[0], SMALLEST_SIDE), max(shape[1], SMALLEST_SIDE)

    def network_input(self, image: Image) -> Array:
        size = self.shape(*image.shape[:2])[::-1]
        if self.antialias:
            image = np.asarray(
                PIL.Image.fromarray(image).resize(size, PIL.Image.Resampling.BILINEAR)
            )
        # The libraries that don't smooth don't round either.
        return cv2.cvtColor(cv2.resize(image.astype(np.float32), size), cv2.COLOR_BGR2RGB)[None]


class Description(Section):
    source: str  # for people: what it was exported from
    labels: tuple[str, ...] = Field(min_length=1)
    resizing: Resizing
    # A mask spans the frame, or its own box and a border of one cell.
    masks: Literal["frame", "box"] | None = None
    # Trained against a "no object" class, as DETR is: its scores crowd near 1, and it boxes groups.
    like_detr: bool = False

    @classmethod
    def read(cls, folder: Path) -> "Description":
        path = folder / DESCRIPTION
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValidationError as error:
            fault = error.errors()[0]
            where = ".".join(map(str, fault["loc"])) or "its text"
            raise InputError(
                f"{path} is not as `masktrail export` writes it ({where}: {fault['msg']})"
            ) from None
