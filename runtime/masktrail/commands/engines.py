"""`masktrail export --engines`: build ahead of time what tracking would build on first use."""

import re
from collections.abc import Sequence

import numpy as np

from masktrail.commands.console import say
from masktrail.config import Config
from masktrail.errors import InputError
from masktrail.models.cache import cache_folder
from masktrail.tracker import Tracker

USUAL_FRAME_SIZES = ("1920x1080", "640x480")
_LONGEST_SIDE = 16384


def build_engines(config: Config, frame_sizes: Sequence[str]) -> None:
    """The detector needs an engine for each shape of frame. Those of the masks serve all."""
    shapes = [_frame_shape(size) for size in frame_sizes or USUAL_FRAME_SIZES]
    if config.backend not in ("auto", "tensorrt"):
        raise InputError(f"engines are for the tensorrt back end, not for {config.backend}")
    with Tracker(config, backend="tensorrt") as tracker:
        for shape in shapes:
            tracker.reset()
            tracker.step(np.zeros(shape, np.uint8))
    say(f"The engines are ready in {cache_folder()}")


def _frame_shape(size: str) -> tuple[int, int, int]:
    sides = re.fullmatch(r"([1-9]\d{0,4})x([1-9]\d{0,4})", size)
    if not sides or max(map(int, sides.groups())) > _LONGEST_SIDE:
        raise InputError(f"a frame size is WIDTHxHEIGHT, each up to {_LONGEST_SIDE}, got {size!r}")
    return int(sides[2]), int(sides[1]), 3
