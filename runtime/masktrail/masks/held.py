"""A mask that keeps its shape for a moment, and goes where its track is heading."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from masktrail.arrays import Array, Floats
from masktrail.masks.candidate import EVEN_ODDS
from masktrail.masks.flow import NOTHING, Flowed, Source
from masktrail.patch import Patch

_CLAIM = np.uint8(EVEN_ODDS + 24)  # weaker than the inside of a mask that was seen in this frame


@dataclass(kw_only=True)
class Held(Flowed):
    """No pixel was looked at, so it has no crop either, and tells its track nothing."""

    moved: Patch

    @classmethod
    def of(cls, last: Patch, way: Floats, size: tuple[int, int], source: Source) -> "Held | None":
        """None if the way leads out of a frame of this size."""
        x, y = last.x + round(way[0]), last.y + round(way[1])
        inside = last.mask[max(-y, 0) : max(size[0] - y, 0), max(-x, 0) : max(size[1] - x, 0)]
        moved = Patch.around(inside, max(x, 0), max(y, 0))
        if not moved.mask.size:
            return None
        return cls(
            origin="propagated",
            frame_size=size,
            window=NOTHING,
            crop=NOTHING,
            crop_mask=NOTHING,
            claims=NOTHING,
            box=NOTHING,
            confidence=source.confidence,
            quality=source.quality,
            entry=NOTHING,
            verdict=NOTHING,
            moved=moved,
        )

    @cached_property
    def placed(self) -> tuple[Patch, Array]:
        return self.moved, self.moved.mask * _CLAIM
