"""Train the association net on the states that it leads the tracker into.

Each round runs the tracker with the net of the round before (the first with plain IoU), records
what it meets, and trains on all that has been recorded.
"""

import logging
import math
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from safetensors.torch import load_file, save_file
from tqdm import tqdm

from masktrail.backends.onnx_runtime import OnnxRunner
from masktrail.models.folder import WEIGHTS, graph_file
from masktrail.models.join import join
from masktrail.tracking.matching import IouMatcher, Matcher
from masktrail.tracking.net_matcher import GRAPH, NetMatcher
from masktrail_export.association.episodes import boxes_episode, masks_episode
from masktrail_export.association.export import RECORDINGS, TRAINED, write_model_folder
from masktrail_export.association.losses import losses
from masktrail_export.association.model import AssociationNet
from masktrail_export.association.recorder import (
    Example,
    concatenate,
    load_examples,
    save_examples,
)
from masktrail_export.association.scenes import Scene, training_scenes

ROUNDS = ((15, 700), (40, 2000), (110, 10000))  # episodes of each kind, and training steps
_BATCH = 24  # keyframes
_RATE = 4e-3
_REAL_REPEATS = 10  # real runs are few beside the simulated ones

log = logging.getLogger(__name__)


def train_association(
    data: Path,
    work: Path,
    rounds: Sequence[tuple[int, int]] = ROUNDS,
    recordings: Sequence[Path] = (),
    left_out: Collection[str] = (),
    seed: int = 0,
) -> None:
    """Leave `association.safetensors` in `work`. Rounds that are finished there are not redone.

    `recordings` are files of `save_examples`, from real runs. Sequences named in `left_out` are
    not used.
    """
    scenes = [scene for scene in training_scenes(data) if scene.name not in left_out]
    examples = [example for path in recordings for example in load_examples(path)] * _REAL_REPEATS
    torch.manual_seed(seed)
    net = AssociationNet()
    for number, (episodes, steps) in enumerate(rounds):
        recording = work / RECORDINGS / f"{number}.npz"
        if not recording.is_file():
            matcher = _matcher(net, work / "association-draft") if number else IouMatcher(0.2)
            random = np.random.default_rng([seed, number, 0])
            save_examples(record(scenes, matcher, episodes, random), recording)
        examples += load_examples(recording)
        checkpoint = recording.with_suffix(".safetensors")
        if not checkpoint.is_file():
            fit(net, examples, steps, np.random.default_rng([seed, number, 1]))
            save_file(net.state_dict(), checkpoint)
        net.load_state_dict(load_file(checkpoint))
    save_file(net.state_dict(), work / TRAINED)


def record(
    scenes: Sequence[Scene], matcher: Matcher, episodes: int, random: Generator
) -> list[Example]:
    weights = np.sqrt([len(scene.shots) for scene in scenes])
    weights *= [1.5 if scene.too_good else 1 for scene in scenes]  # the streets are short
    examples = []
    for index in tqdm(random.choice(len(scenes), episodes, p=weights / weights.sum()), "episodes"):
        examples += boxes_episode(scenes[index], matcher, random)
        examples += masks_episode(scenes[index], matcher, random)
    return examples


def fit(net: AssociationNet, examples: Sequence[Example], steps: int, random: Generator) -> None:
    optimiser = torch.optim.AdamW(net.parameters(), weight_decay=0.05, fused=True)
    history = []
    for step in tqdm(range(steps), "association"):
        pace = min((step + 1) / 100, 0.5 + 0.5 * math.cos(math.pi * step / steps))
        optimiser.param_groups[0]["lr"] = _RATE * pace
        batch = [examples[index] for index in random.integers(len(examples), size=_BATCH)]
        terms = losses(net, concatenate(batch))
        values = torch.stack(list(terms.values()))
        optimiser.zero_grad()
        torch.autograd.backward(values.sum())
        torch.nn.utils.clip_grad_norm_(net.parameters(), 0.5, foreach=True)
        optimiser.step()
        history.append(values.detach())
    means = zip(terms, torch.stack(history[-300:]).mean(dim=0).tolist(), strict=True)
    log.info("association: %s", ", ".join(f"{name} {mean:.4f}" for name, mean in means))


def _matcher(net: AssociationNet, folder: Path) -> Matcher:
    if not graph_file(folder, GRAPH).is_file():
        write_model_folder(net, folder)
    save_file(net.state_dict(), folder / WEIGHTS)
    return NetMatcher(OnnxRunner(join(folder, GRAPH).SerializeToString()))
