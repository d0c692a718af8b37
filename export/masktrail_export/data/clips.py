"""Short clips of crops, cut as the tracker would cut them if its boxes were a little off."""

from typing import NamedTuple

import torch
from torch import Tensor

from masktrail.crops import MARGIN_PIXELS, MARGIN_SHARE
from masktrail_export.data import spoil
from masktrail_export.data.chance import Chance
from masktrail_export.data.corpus import Corpus, Sightings
from masktrail_export.data.geometry import pixel_centres, smooth, tight_boxes


class Clips(NamedTuple):
    """Every field starts with (clips, frames). Boxes are in crop coordinates, -1 to 1."""

    crops: Tensor  # (3, size, size), BGR from 0 to 255
    masks: Tensor  # (1, size, size), what shows of the object
    others: Tensor  # (1, size, size), the other things
    expected: Tensor  # (4,), the box around which the crop was cut
    boxes: Tensor  # (4,), the whole object's
    visible: Tensor  # the share of the object that shows
    rows: Tensor  # in the corpus's sightings


def draw_starts(seen: Sightings, clips: int, size: int) -> Tensor:
    """Rows that start clips. Sorted, so that a clip's neighbour often shows a look-alike."""
    extent = (seen.box[:, 2:] - seen.box[:, :2]).prod(dim=1).sqrt()
    # Small objects have coarse labels, and the tracker gives them small crops anyway.
    suitable = (extent / (0.45 * size + 30)).clamp(max=1) ** 2
    crowds = 1 + seen.boxed * (size <= 96)
    return torch.multinomial(seen.weight * suitable * crowds, clips, True).sort().values


def cut_clips(
    corpus: Corpus,
    starts: Tensor,
    frames: int,
    size: int,
    stray: float = 0.04,
    dyes: Tensor | None = None,
) -> Clips:
    """`stray` is the chance that a crop misses its object altogether."""
    seen, chance = corpus.sightings, Chance(len(starts), starts.device)
    rows = _walk(seen, starts, frames, chance)
    still = (seen.length[starts] == 1)[:, None]
    boxed = (seen.boxed[starts] > 0)[:, None]

    # A still has to fake its motion; a labelled box must stay upright to stay true.
    unrest = torch.where(still, chance.uniform(0.3, 1.3, 1), chance.uniform(0, 0.6, 1)) * ~boxed
    turn = chance.normal(0.15, 1) * ~boxed + chance.coin(0.05, 1) * chance.normal(1.5, 1) * ~boxed
    turn = turn + chance.normal(0.1 * unrest, frames).cumsum(1)
    cos, sin, flip = turn.cos(), turn.sin(), chance.sign(1)
    width, height = (seen.box[rows][..., 2:] - seen.box[rows][..., :2]).unbind(2)
    sides = torch.stack([(width * cos).hypot(height * sin), (width * sin).hypot(height * cos)], 2)

    expected, miss = _expectation(sides, chance, stray)
    share = MARGIN_SHARE * chance.log_uniform(0.65, 1.5, 1, 1)
    half = expected / 2 + share * expected.prod(2, keepdim=True).sqrt() + MARGIN_PIXELS
    ticks = pixel_centres(size, starts.device)
    bend = chance.normal(0.035 * unrest[..., None, None, None], frames, 2, 5, 5).cumsum(1)
    bend = smooth(bend.flatten(0, 1), size).unflatten(0, (-1, frames))
    across = (ticks + bend[:, :, 0]) * _spread(half[..., 0]) + _spread(miss[..., 0])
    down = (ticks[:, None] + bend[:, :, 1]) * _spread(half[..., 1]) + _spread(miss[..., 1])
    centre = (seen.box[rows][..., :2] + seen.box[rows][..., 2:]) / 2
    x = _spread(centre[..., 0]) + _spread(flip * cos) * across - _spread(flip * sin) * down
    y = _spread(centre[..., 1]) + _spread(sin) * across + _spread(cos) * down
    dyes = spoil.draw_dyes(chance) if dyes is None else dyes
    scene = spoil.recoloured(corpus.cut(rows, x, y), chance, dyes)

    unhidden = scene[:, :, 3]
    labelled = torch.cat([(-sides / 2 - miss) / half, (sides / 2 - miss) / half], dim=2)
    boxes = torch.where(boxed[..., None], labelled.clamp(-1, 1), tight_boxes(unhidden > 0.5))
    reach = expected / 2 / half
    scene = spoil.rehoused(scene, chance, torch.where(still, 0.3, 0.2 * ~boxed)[:, 0])
    scene = spoil.crossed(scene, chance, reach[:, :1], odds=0.5 if size <= 128 else 0.35)
    scene = spoil.obstructed(scene, chance, odds=0.15)
    visible = scene[:, :, 3].sum((2, 3)) / unhidden.sum((2, 3)).clamp(min=0.01 * size * size)
    return Clips(
        crops=spoil.degraded(scene[:, :, :3], chance),
        masks=scene[:, :, 3:4].clamp(0, 1),
        others=scene[:, :, 4:],
        expected=torch.cat([-reach, reach], dim=2),
        boxes=boxes,
        visible=(visible * seen.visible[rows] * ~_astray(miss, sides)).clamp(0, 1),
        rows=rows,
    )


def _walk(seen: Sightings, starts: Tensor, frames: int, chance: Chance) -> Tensor:
    """The first frame stands for an old memory; the others follow each other closely."""
    first, length = seen.first[starts, None], seen.length[starts, None]
    steps = chance.uniform(0, 1, frames).square().mul(3).add(1).floor() * chance.sign(1)
    steps[:, 0] = 0
    steps[:, 1:2] += (chance.coin(0.6, 1) * chance.uniform(-0.6, 0.6, 1) * length).round()
    last = (length - 1).clamp(min=1)
    bounced = last - ((starts[:, None] - first + steps.cumsum(1).long()) % (2 * last) - last).abs()
    return first + torch.minimum(bounced, length - 1)


def _expectation(sides: Tensor, chance: Chance, stray: float) -> tuple[Tensor, Tensor]:
    """The size that the tracker expects, and by how much it misses the centre, in pixels."""
    frames = sides.shape[1]
    earlier = torch.cat([sides[:, :2], sides[:, 1:-1]], dim=1)
    later = (torch.arange(frames, device=sides.device) > 0)[:, None]
    doubt = torch.where(chance.coin(0.12, frames, 1) & later, 0.22, 0.05)
    expected = earlier * chance.normal(doubt, frames, 2).exp()
    jolt = torch.where(later, chance.log_uniform(0.02, 0.18, 1, 1), 0.025)
    miss = chance.normal(jolt, frames, 2) * sides.prod(2, keepdim=True).sqrt()
    miss = miss * (sides / sides.amax(2, keepdim=True)).flip(2).clamp(min=0.7)
    away = chance.sign(frames) * chance.uniform(1.5, 2.5, frames) * sides.amax(2)
    miss[..., 0] += away * chance.coin(stray, frames) * later[:, 0]
    return expected, miss


def _astray(miss: Tensor, sides: Tensor) -> Tensor:
    return miss[..., 0].abs() > 1.2 * sides.amax(2)


def _spread(values: Tensor) -> Tensor:
    return values[..., None, None]
