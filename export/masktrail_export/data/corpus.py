"""All training footage in a few flat tensors, so that a GPU can cut clips by itself."""

from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from masktrail.boxes import box_areas
from masktrail.patch import Patch
from masktrail_export.data.footage import Footage

# How much of a batch each kind of footage fills: its whole objects, and its other regions.
SHARES = {
    "davis": (0.22, 0.0),
    "coco": (0.30, 0.0),
    "boxes": (0.10, 0.0),
    "teacher-video": (0.20, 0.10),
    "teacher-still": (0.0, 0.08),
}
SMALLEST_AREA = 200


class Sightings(NamedTuple):
    """One row for each object in each frame. An object's rows are consecutive."""

    offset: Tensor  # of the frame's first pixel
    height: Tensor
    width: Tensor
    id: Tensor
    things: Tensor
    first: Tensor  # the object's first row
    length: Tensor  # and its number of rows
    source: Tensor  # numbers the videos and images
    footage: Tensor
    boxed: Tensor  # whether the box was labelled, not taken from the mask
    box: Tensor  # (rows, 4)
    visible: Tensor
    weight: Tensor  # the chance of starting a clip


class Corpus:
    def __init__(self, data: Path, footage: Sequence[Footage], device: torch.device) -> None:
        offsets = np.cumsum([0, *(item.ids.size for item in footage)])
        self._pixels = torch.empty((int(offsets[-1]), 4), dtype=torch.uint8, device=device)

        def load(number: int) -> list[np.ndarray]:
            item = footage[number]
            pixels = self._pixels[offsets[number] : offsets[number + 1]]
            pixels[:, :3] = torch.from_numpy(np.stack(item.images(data))).view(-1, 3).to(device)
            pixels[:, 3] = torch.from_numpy(item.ids).flatten().to(device)
            return list(_histories(item))

        with ThreadPoolExecutor() as pool:
            histories = list(pool.map(load, range(len(footage))))
        self.sightings = _tabulate(footage, histories, offsets, device)

    def cut(self, rows: Tensor, x: Tensor, y: Tensor) -> Tensor:
        """Sample frames at pixel positions, (..., H, W), bilinearly and black outside.

        Gives (..., 5, H, W): B, G and R from 0 to 1, the object's mask, the other things' mask.
        """
        seen = self.sightings
        offset, height, width, object_id, things = (
            column[rows][..., None, None]
            for column in (seen.offset, seen.height, seen.width, seen.id, seen.things)
        )
        left, top = (x - 0.5).floor(), (y - 0.5).floor()
        packed = self._pixels.view(torch.int32)
        result = x.new_zeros((*x.shape, 5))
        for column in (left, left + 1):
            across = (1 - (x - 0.5 - column).abs()) * ((column >= 0) & (column < width))
            for row in (top, top + 1):
                weight = across * (1 - (y - 0.5 - row).abs()) * ((row >= 0) & (row < height))
                index = (offset + (row * width + column).long()).clamp(0, len(packed) - 1)
                pixel = packed[index].view(torch.uint8)
                label = pixel[..., 3]
                own = label == object_id
                masks = torch.stack([own, ~own & (label > 0) & (label <= things)], dim=-1)
                result.addcmul_(torch.cat([pixel[..., :3], masks], dim=-1), weight[..., None])
        result[..., :3] /= 255
        return result.movedim(-1, -3)


def load_footage(folder: Path, held_out: bool) -> list[Footage]:
    footage = map(Footage.load, sorted(folder.glob("*.npz")))
    return [item for item in footage if item.held_out == held_out]


def _histories(footage: Footage) -> Iterator[np.ndarray]:
    """For each object, rows of id, frame, x1, y1, x2, y2, visible share and mask area."""
    for object_id in range(1, int(footage.ids.max()) + 1):
        rows: list[list[float]] = []
        for frame, ids in enumerate(footage.ids):
            patch = Patch.around(ids == object_id)
            if footage.boxes is not None:
                if footage.boxes[frame, object_id].any():
                    rows.append([object_id, frame, *footage.boxes[frame, object_id], patch.area])
            elif patch.area >= SMALLEST_AREA / 4:
                rows.append([object_id, frame, *patch.box, 1, patch.area])
        if rows:
            yield np.array(rows)


def _tabulate(
    footage: Sequence[Footage],
    histories: list[list[np.ndarray]],
    offsets: np.ndarray,
    device: torch.device,
) -> Sightings:
    sources = sorted({item.source for item in footage})
    per_source = Counter(item.source for item in footage)
    tables, weights, groups, first = [], [], [], 0
    for number, (item, objects) in enumerate(zip(footage, histories, strict=True)):
        _, height, width = item.ids.shape
        for history in objects:
            ids, frames, visible, area = history[:, [0, 1, 6, 7]].T
            offset = offsets[number] + frames * height * width
            place = (first, len(history), sources.index(item.source), number)
            columns = (offset, height, width, ids, item.things, *place, item.boxes is not None)
            tables.append(np.column_stack([*np.broadcast_arrays(*columns), history[:, 2:7]]))
            # Objects count alike however long they stay, and a long video little more than a short.
            clear = (area >= SMALLEST_AREA) & (area > 0.08 * box_areas(history[:, 2:6]))
            weights.append(clear * (visible > 0.5) / len(history) / per_source[item.source] ** 0.7)
            groups += [(list(SHARES).index(item.kind), int(ids[0] > item.things))] * len(history)
            first += len(history)
    table, weight = torch.from_numpy(np.vstack(tables)).to(device), np.concatenate(weights)
    for kind, shares in enumerate(SHARES.values()):
        for is_region, share in enumerate(shares):
            group = (np.array(groups) == (kind, is_region)).all(axis=1)
            weight[group] *= share / max(weight[group].sum(), 1e-9)
    whole, real = table[:, :10].long().unbind(1), table[:, 10:].float()
    return Sightings._make([*whole, real[:, :4], real[:, 4], real.new_tensor(weight)])
