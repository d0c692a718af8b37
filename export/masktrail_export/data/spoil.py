"""What makes a clip hard: other light, other backgrounds, crossings, blur and noise.

A scene is (clips, frames, 5, size, size): B, G, R, the object's mask, the other things' mask.
"""

import torch
from torch import Tensor
from torch.nn import functional

from masktrail_export.data.chance import Chance
from masktrail_export.data.geometry import moved, pixel_centres, smooth


def draw_dyes(chance: Chance) -> Tensor:
    """(clips, 3, 3) mixes of colour channels. A dyed object is as good as another object."""
    identity = torch.eye(3, device=chance.device)
    shuffled = identity[chance.uniform(0, 1, 3).argsort()]
    mix = torch.lerp(identity, shuffled, chance.coin(0.4, 1, 1) * chance.uniform(0.3, 1, 1, 1))
    saturation = chance.log_uniform(0.5, 1.5, 1, 1) * chance.coin(0.95, 1, 1)
    gain = (chance.normal(0.15, 1, 1) + chance.normal(0.05, 3, 1)).exp()
    return ((mix - 1 / 3) * saturation + 1 / 3) * gain


def recoloured(scene: Tensor, chance: Chance, dyes: Tensor) -> Tensor:
    frames = scene.shape[1]
    light = (chance.normal(0.08, frames, 1) + chance.normal(0.015, frames, 3)).exp()
    colours = torch.einsum("nij,ntjhw->ntihw", dyes, scene[:, :, :3]) * light[..., None, None]
    colours = colours.clamp(1e-4, 1) ** chance.log_uniform(0.78, 1.28, 1, 1, 1, 1)
    return torch.cat([colours, scene[:, :, 3:]], dim=2)


def rehoused(scene: Tensor, chance: Chance, odds: Tensor) -> Tensor:
    """Put some objects before another clip's background, which slides past."""
    shift = chance.sign(1, 2) * chance.uniform(0.5, 1, 1, 2) + _drift(scene, chance, 0.1)
    behind = moved(scene.roll(scene.shape[0] // 2, 0), torch.ones_like(shift), shift, "reflection")
    alpha = scene[:, :, 3:4]
    colours = torch.lerp(behind[:, :, :3], scene[:, :, :3], alpha)
    changed = torch.cat([colours, alpha, torch.zeros_like(alpha)], dim=2)
    return torch.where(chance.coin(odds)[:, None, None, None, None], changed, scene)


def crossed(scene: Tensor, chance: Chance, reach: Tensor, odds: float) -> Tensor:
    """Let another clip's object, or a twin of this one, pass in front or behind.

    `reach`, (clips, 1, 2), is the half size of the object.
    """
    frames = scene.shape[1]
    twin = scene.flip(1, 4)
    tint = chance.normal(0.2, 1, 3, 1, 1).exp()
    twin = torch.cat([(twin[:, :, :3] * tint).clamp(0, 1), twin[:, :, 3:]], dim=2)
    passer = torch.where(chance.coin(0.25, 1, 1, 1, 1), twin, scene.roll(1, 0))
    heading = chance.normal(0.35, 1) + chance.coin(0.15, 1) * chance.uniform(0, 3.14, 1)
    course = torch.stack([heading.cos(), heading.sin()], dim=2) * chance.sign(1, 1)
    steps = torch.arange(frames, device=scene.device) - chance.uniform(1.5, frames + 0.5, 1)
    path = steps[..., None] * chance.uniform(0.25, 1.1, 1, 1) * course + chance.normal(0.25, 1, 2)
    scale = chance.log_uniform(0.7, 1.35, 1, 1) * chance.log_uniform(0.85, 1.15, 1, 2)
    passer = moved(passer[:, :, :4], scale.expand_as(path), path * reach)
    behind = chance.coin(0.35, 1, 1, 1, 1) * scene[:, :, 3:4]
    alpha = passer[:, :, 3:] * chance.coin(odds, 1, 1, 1, 1) * (1 - behind)
    return _covered(scene, passer[:, :, :3], alpha, is_thing=True)


def obstructed(scene: Tensor, chance: Chance, odds: float) -> Tensor:
    """Put poles or foliage in front."""
    size = scene.shape[-1]
    ticks = pixel_centres(size, scene.device)
    slant = ticks + ticks[:, None] * chance.normal(0.25, 1, 1, 1)
    poles = (slant * chance.log_uniform(2, 12, 1, 1, 1) + chance.uniform(0, 6.3, 1, 1, 1)).sin()
    leaves = smooth(chance.normal(0.7, 1, 5, 5), size) + smooth(chance.normal(0.4, 1, 17, 17), size)
    field = torch.where(chance.coin(0.6, 1, 1, 1), poles, leaves)
    alpha = ((field - chance.uniform(0.4, 0.9, 1, 1, 1)) * 20).clamp(0, 1)
    cover = torch.cat([scene.roll(3, 0)[:, 0, :3].roll(size // 2, 3), alpha], dim=1)
    shift = _drift(scene, chance, 0.15)
    cover = cover[:, None].expand(-1, scene.shape[1], -1, -1, -1)
    cover = moved(cover, torch.ones_like(shift), shift, "reflection")
    alpha = cover[:, :, 3:] * chance.coin(odds, 1, 1, 1, 1)
    return _covered(scene, cover[:, :, :3], alpha, is_thing=False)


def degraded(colours: Tensor, chance: Chance) -> Tensor:
    """Blur and noise for (clips, frames, 3, size, size); gives values from 0 to 255."""
    flat = colours.flatten(0, 1)
    for kernel, odds in (((3, 3), 0.4), ((1, 5), 0.15)):
        padding = (kernel[0] // 2, kernel[1] // 2)
        blurred = functional.avg_pool2d(flat, kernel, 1, padding, count_include_pad=False)
        amount = chance.coin(odds, 1) * chance.uniform(0.3, 1, colours.shape[1])
        flat = torch.lerp(flat, blurred, amount.view(-1, 1, 1, 1))
    noise = torch.randn_like(colours) * chance.log_uniform(0.002, 0.025, 1, 1, 1, 1)
    return (flat.reshape(colours.shape) + noise).clamp(0, 1) * 255


def _drift(scene: Tensor, chance: Chance, speed: float) -> Tensor:
    return chance.normal(speed, 1, 2) * torch.arange(scene.shape[1], device=scene.device)[:, None]


def _covered(scene: Tensor, colours: Tensor, alpha: Tensor, is_thing: bool) -> Tensor:
    own = scene[:, :, 3:4]
    # A track never starts on an object that is mostly hidden.
    hides_start = (alpha[:, 0] * own[:, 0]).sum((1, 2, 3)) > 0.4 * own[:, 0].sum((1, 2, 3))
    alpha[:, 0] *= ~hides_start[:, None, None, None]
    masks = torch.zeros_like(own), torch.full_like(own, is_thing)
    return torch.lerp(scene, torch.cat([colours, *masks], dim=2), alpha)
