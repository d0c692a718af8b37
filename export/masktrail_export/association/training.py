"""Train the association net on the states that it leads the tracker into.

Each round runs the tracker with the net of the round before (the first with plain IoU), records
what it meets, and trains on all that has been recorded. Further rounds then tune a copy of the
weights for streams with images.
"""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from safetensors.torch import load_file, save_file
from tqdm import tqdm

from masktrail.backends.onnx_runtime import OnnxRunner
from masktrail.models.folder import WEIGHTS, graph_file
from masktrail.models.join import join
from masktrail.tracking.features import TRACK_GAP
from masktrail.tracking.matching import IouMatcher, Matcher
from masktrail.tracking.net_matcher import GRAPH, NetMatcher
from masktrail_export.association.episodes import boxes_episode, hiding_episode, masks_episode
from masktrail_export.association.export import (
    IMAGE_RECORDINGS,
    RECORDINGS,
    TRAINED,
    TRAINED_FOR_IMAGES,
    write_model_folder,
)
from masktrail_export.association.losses import losses
from masktrail_export.association.model import AssociationNet
from masktrail_export.association.recorder import (
    Example,
    concatenate,
    load_examples,
    save_examples,
)
from masktrail_export.association.scenes import Scene, training_scenes
from masktrail_export.association.walkers import square

Rounds = Sequence[tuple[int, int]]  # episodes of each kind, and training steps

ROUNDS = ((15, 700), (40, 2000), (110, 10000))
IMAGE_ROUNDS = ((30, 1500), (100, 9000))
_SQUARES = 5  # for each labelled scene
_PLAIN_SHARE = 0.35  # of the keyframes on which nothing arrives; the others are all kept
_DRAFT = "association-draft"
_BATCH = 24  # keyframes
_RATE = 4e-3
_REAL_REPEATS = 10  # real runs are few beside the simulated ones

log = logging.getLogger(__name__)


def train_association(
    data: Path,
    work: Path,
    rounds: Rounds = ROUNDS,
    image_rounds: Rounds = IMAGE_ROUNDS,
    recordings: Sequence[Path] = (),
    seed: int = 0,
) -> None:
    """Leave both sets of weights in `work`. Rounds that are finished there are not redone.

    `recordings` are files of `save_examples`, from real runs with images.
    """
    scenes = training_scenes(data)
    torch.manual_seed(seed)
    net = AssociationNet()
    _train(net, work, RECORDINGS, rounds, partial(record, scenes), [], seed, IouMatcher(0.2))
    save_file(net.state_dict(), work / TRAINED)

    real = [example for path in recordings for example in load_examples(path)] * _REAL_REPEATS
    _train(net, work, IMAGE_RECORDINGS, image_rounds, partial(record_images, scenes), real, seed)
    save_file(net.state_dict(), work / TRAINED_FOR_IMAGES)


def _train(
    net: AssociationNet,
    work: Path,
    name: str,
    rounds: Rounds,
    run: Callable[[Matcher, int, Generator], list[Example]],
    examples: list[Example],
    seed: int,
    first_matcher: Matcher | None = None,
) -> None:
    for number, (episodes, steps) in enumerate(rounds):
        recording = work / name / f"{number}.npz"
        if not recording.is_file():
            matcher = (None if number else first_matcher) or _matcher(net, work / _DRAFT)
            random = np.random.default_rng([seed, number, 0])
            save_examples(run(matcher, episodes, random), recording)
        examples = examples + load_examples(recording)
        checkpoint = recording.with_suffix(".safetensors")
        if not checkpoint.is_file():
            fit(net, examples, steps, np.random.default_rng([seed, number, 1]))
            save_file(net.state_dict(), checkpoint)
        net.load_state_dict(load_file(checkpoint))


def record(
    scenes: Sequence[Scene], matcher: Matcher, episodes: int, random: Generator
) -> list[Example]:
    examples = []
    for scene in _draw(scenes, episodes, random, street_weight=1.5):
        examples += boxes_episode(scene, matcher, random)
        examples += masks_episode(scene, matcher, random)
    return examples


def record_images(
    scenes: Sequence[Scene], matcher: Matcher, episodes: int, random: Generator
) -> list[Example]:
    examples = []
    for scene in _draw(scenes, episodes, random, street_weight=4):
        examples += masks_episode(scene, matcher, random)
        for each in (scene, *(square(random) for _ in range(_SQUARES))):
            examples += hiding_episode(each, matcher, random)
    return [each for each in examples if _has_arrival(each) or random.random() < _PLAIN_SHARE]


def _has_arrival(example: Example) -> bool:
    """Whether an object enters or returns while there is a lost track that it might be."""
    tracks, found = example.pair_nodes
    lost = example.nodes[tracks, TRACK_GAP] > np.log(1.4)  # for over a second
    arrives = example.beliefs[found] > 0
    arrives |= np.isin(found, found[example.matches & lost])
    return bool(np.any(lost & arrives))


def _draw(
    scenes: Sequence[Scene], count: int, random: Generator, street_weight: float
) -> Iterator[Scene]:
    weights = np.sqrt([len(scene.shots) for scene in scenes])
    weights *= [street_weight if scene.too_good else 1 for scene in scenes]
    for index in tqdm(random.choice(len(scenes), count, p=weights / weights.sum()), "episodes"):
        yield scenes[index]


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
    runner = OnnxRunner(join(folder, GRAPH).SerializeToString())
    return NetMatcher(runner, runner)
