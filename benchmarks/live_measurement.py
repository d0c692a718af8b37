"""A frame's number as a bar code, read from a tracker's results. The peer's process uses it too."""

import json
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

BITS, SIDE = 12, 16  # the bars are squares in the top left corner
WARM_UP_SECONDS = 3.0


class Seen(NamedTuple):
    number: int
    at: float  # by `time.monotonic`, which all processes of a machine share


def draw_number(image: NDArray[np.uint8], number: int) -> None:
    bits = number >> np.arange(BITS) & 1
    image[:SIDE, : BITS * SIDE] = 255 * bits.repeat(SIDE)[:, None]


def note(image: NDArray[np.uint8] | None) -> Seen:
    """The number of this result's frame, and the present time."""
    now = time.monotonic()
    assert image is not None
    bits = image[SIDE // 2, SIDE // 2 : BITS * SIDE : SIDE, 1] > 127
    return Seen(int(bits @ (1 << np.arange(BITS))), now)


def watch(images: Iterable[NDArray[np.uint8] | None], seconds: float) -> list[Seen]:
    """Consume a live run for this long, after its warm-up."""
    seen: list[Seen] = []
    for image in images:
        seen.append(note(image))
        if seen[-1].at > seen[0].at + WARM_UP_SECONDS + seconds:
            break
    return [each for each in seen if each.at > seen[0].at + WARM_UP_SECONDS]


def save(seen: list[Seen], path: str) -> None:
    Path(path).write_text(json.dumps(seen))


def load(path: Path) -> list[Seen]:
    return [Seen(*each) for each in json.loads(path.read_text())]
