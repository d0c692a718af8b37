"""A frame at a glance: enough to tell whether the scene stands still, moves or was cut."""

from dataclasses import dataclass

import cv2
import numpy as np

from masktrail.arrays import Array, Image

_THUMBNAIL_AREA = 240 * 160
_NOISE = 12  # grey levels
_STRAY_PIXELS = 2
_COARSE = (24, 16)  # cells, in which a cut shows and motion does not
_CUT_CHANGE, _CUT_LIKENESS = 15, 0.3  # mean grey levels, and correlation


@dataclass(frozen=True)
class Glance:
    thumbnail: Array
    scale: int  # frame pixels to one of the thumbnail's
    before: Array | None  # the last frame's thumbnail, if it is of the same shot
    cut: bool

    @classmethod
    def at(cls, image: Image, last: Array | None) -> "Glance":
        # Skipping pixels and then averaging four is much cheaper than averaging all.
        step = max(round((image[..., 0].size / _THUMBNAIL_AREA) ** 0.5 / 2), 1)
        green = image[step // 2 :: step, step // 2 :: step, 1]
        green = green if green.size else image[:1, :1, 1]
        size = max(green.shape[1] // 2, 1), max(green.shape[0] // 2, 1)
        green = np.ascontiguousarray(green[: 2 * size[1], : 2 * size[0]])
        thumbnail = cv2.resize(green, size, interpolation=cv2.INTER_AREA)
        if last is None or last.shape != thumbnail.shape:
            return cls(thumbnail, 2 * step, None, cut=False)
        cut = _is_cut(last, thumbnail)
        return cls(thumbnail, 2 * step, None if cut else last, cut)

    def looks_like(self, other: Array | None) -> bool:
        """Whether nothing at all has moved since the frame of that thumbnail."""
        if other is None or other.shape != self.thumbnail.shape:
            return False
        changed = np.count_nonzero(cv2.absdiff(other, self.thumbnail) > _NOISE)
        return int(changed) <= _STRAY_PIXELS


def _is_cut(last: Array, thumbnail: Array) -> bool:
    """A change of light keeps the pattern, and so is none."""
    if cv2.norm(last, thumbnail, cv2.NORM_L1) < _CUT_CHANGE * last.size:
        return False
    first, second = (
        cv2.resize(v, _COARSE, interpolation=cv2.INTER_AREA) for v in (last, thumbnail)
    )
    return bool(cv2.matchTemplate(first, second, cv2.TM_CCOEFF_NORMED).item() < _CUT_LIKENESS)
