"""Objects added by hand, until the next frame shows whether it is the image that they were on."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np

from masktrail.arrays import Floats, Image
from masktrail.masks.candidate import Candidate
from masktrail.masks.propagator import Propagator
from masktrail.patch import Patch
from masktrail.record import Record


@dataclass(frozen=True)
class Prompt:
    box: Floats
    mask: Patch | None
    size: int  # of the crop

    def candidate(self, image: Image, propagator: Propagator) -> Candidate:
        if self.mask is None:
            (found,) = propagator.segment(image, self.box[None], np.array([self.size]))
            return replace(found, confidence=1.0)
        pixels = np.zeros(image.shape[:2], bool)
        pixels[self.mask.window] = self.mask.mask
        return propagator.adopt(image, pixels, self.size)


class Prompts:
    def __init__(self) -> None:
        self._image_digest = ""
        self._by_row: dict[int, Prompt] = {}

    def add(self, row: int, image: Image, prompt: Prompt) -> None:
        digest = _digest(image)
        earlier = self._by_row if digest == self._image_digest else {}
        self._image_digest, self._by_row = digest, earlier | {row: prompt}

    def take(self, image: Image) -> dict[int, Prompt]:
        """Those that were given on this very image. All are then forgotten."""
        prompts, self._by_row = self._by_row, {}
        return prompts if prompts and _digest(image) == self._image_digest else {}

    def dump(self) -> Record:
        by_row = {
            str(row): vars(prompt) | {"mask": prompt.mask and dict(vars(prompt.mask))}
            for row, prompt in self._by_row.items()
        }
        return {"image": self._image_digest, "by_row": by_row}

    def restore(self, saved: Record) -> None:
        self._image_digest = saved["image"]
        self._by_row = {
            int(row): Prompt(own["box"], own["mask"] and Patch(**own["mask"]), own["size"])
            for row, own in saved["by_row"].items()
        }


def _digest(image: Image) -> str:
    return hashlib.sha256(image.data).hexdigest()
