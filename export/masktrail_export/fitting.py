"""A training loop that fills a time budget and resumes where it was stopped."""

import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn
from tqdm import tqdm

from masktrail.atomic import write_atomically
from masktrail.errors import InputError
from masktrail_export.replay import Replayed, Variant

CHECKPOINT_SECONDS = 60
WARM_UP_STEPS = 150
AVERAGE_EVERY = 4

log = logging.getLogger(__name__)


def fit(
    model: nn.Module,
    groups: list[dict[str, Any]],
    variant_at: Callable[[int, float], Variant],
    losses: Callable[[Variant], Mapping[str, Tensor]],
    checkpoint: Path,
    minutes: float,
    *,
    replay: bool = True,
    clock: Callable[[], float] = time.monotonic,
) -> nn.Module:
    """Give the running average of the trained model.

    `variant_at` takes the step and the share of the budget spent, and names the kind of batch
    that `losses` is to draw. The terms of `losses` are added up, except those
    whose name starts with "iou" or "accuracy", which are only logged. Without `replay`, a GPU
    runs each step anew, so that batches may come from the host and differ in shape.
    """
    average = torch.optim.swa_utils.AveragedModel(model, multi_avg_fn=_blend)
    device = next(model.parameters()).device
    on_gpu = device.type == "cuda"
    torch.backends.cudnn.benchmark = True
    rates = [group["lr"] for group in groups]
    groups = [group | {"lr": torch.tensor(group["lr"], device=device)} for group in groups]
    optimiser = torch.optim.AdamW(groups, weight_decay=0.04, fused=True, capturable=on_gpu)

    def descend(variant: Variant) -> dict[str, Tensor]:
        terms = losses(variant)
        _descend(model, optimiser, terms)
        return {name: term.detach() for name, term in terms.items()}

    take_step = Replayed(descend) if on_gpu and replay else descend
    step, spent, budget = 0, 0.0, minutes * 60
    networks = nn.ModuleDict({"model": model, "average": average})
    if checkpoint.exists():
        step, spent = _restore(checkpoint, networks, optimiser)
    torch.manual_seed(step)
    with tqdm(total=round(budget), initial=round(spent), desc=checkpoint.stem, unit="s") as bar:
        while spent < budget:
            origin, until = clock() - spent, min(spent + CHECKPOINT_SECONDS, budget)
            history = []
            while spent < until:
                step += 1
                pace = min(step / WARM_UP_STEPS, 0.51 + 0.49 * math.cos(math.pi * spent / budget))
                for group, rate in zip(optimiser.param_groups, rates, strict=True):
                    group["lr"].fill_(rate * pace)
                terms = take_step(variant_at(step, spent / budget))
                if step % AVERAGE_EVERY == 1:
                    average.update_parameters(model)
                history.append(torch.stack(list(terms.values())).detach())
                spent = clock() - origin
                bar.update(round(min(spent, budget)) - bar.n)
            means = zip(terms, torch.stack(history).mean(dim=0).tolist(), strict=True)
            log.info("step %d: %s", step, ", ".join(f"{name} {mean:.3f}" for name, mean in means))
            _save(checkpoint, networks, optimiser, step, spent)
    return average.module.eval()


def _blend(averaged: Sequence[Tensor], current: Sequence[Tensor], count: Tensor | int) -> None:
    """The average looks back less far at first, or a short run would keep its random start."""
    torch._foreach_lerp_(list(averaged), list(current), max(9 / (10 + int(count)), 0.01))


def _save(
    path: Path, networks: nn.Module, optimiser: torch.optim.Optimizer, step: int, spent: float
) -> None:
    tensors = networks.state_dict() | {"step": torch.tensor(step), "spent": torch.tensor(spent)}
    for index, moments in optimiser.state_dict()["state"].items():
        tensors |= {f"optimiser.{index}.{name}": value for name, value in moments.items()}
    write_atomically(path, save({name: value.contiguous() for name, value in tensors.items()}))


def _restore(
    path: Path, networks: nn.Module, optimiser: torch.optim.Optimizer
) -> tuple[int, float]:
    """Give the step and the seconds spent."""
    parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]
    try:
        tensors = load_file(path)
        networks.load_state_dict({name: tensors[name] for name in networks.state_dict()})
        state: dict[int, dict[str, Tensor]] = {}
        for index, parameter in enumerate(parameters):
            if (key := f"optimiser.{index}.step") in tensors:
                state[index] = {"step": tensors[key]}
                for name in ("exp_avg", "exp_avg_sq"):
                    # The fused optimiser needs moments laid out in memory as their parameter is.
                    moment = tensors[f"optimiser.{index}.{name}"]
                    state[index][name] = torch.empty_like(parameter).copy_(moment)
        optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
        return int(tensors["step"]), float(tensors["spent"])
    except (SafetensorError, KeyError, RuntimeError):
        raise InputError(
            f"{path} is no checkpoint of this training; delete it to start afresh"
        ) from None


def _descend(
    model: nn.Module, optimiser: torch.optim.Optimizer, terms: Mapping[str, Tensor]
) -> None:
    counted = [term for name, term in terms.items() if not name.startswith(("iou", "accuracy"))]
    optimiser.zero_grad()
    torch.autograd.backward(torch.stack(counted).sum())
    nn.utils.clip_grad_norm_(model.parameters(), 2.0)
    optimiser.step()
