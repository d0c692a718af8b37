"""A training loop that fills a time budget and resumes where it was stopped."""

import logging
import math
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from tqdm import tqdm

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
) -> nn.Module:
    """Give the running average of the trained model.

    `variant_at` takes the step and the share of the budget spent, and names the kind of batch
    that `losses` is to draw. The terms of `losses` are added up, except those
    whose name starts with "iou" or "accuracy", which are only logged.
    """
    averaging = torch.optim.swa_utils.get_ema_multi_avg_fn(0.99)
    average = torch.optim.swa_utils.AveragedModel(model, multi_avg_fn=averaging)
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

    take_step = Replayed(descend) if on_gpu else descend
    step, spent, budget = 0, 0.0, minutes * 60
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location=device, weights_only=True)
        model.load_state_dict(saved["model"])
        average.load_state_dict(saved["average"])
        optimiser.load_state_dict(saved["optimiser"])
        step, spent = saved["step"], saved["spent"]
    torch.manual_seed(step)
    with tqdm(total=round(budget), initial=round(spent), desc=checkpoint.stem, unit="s") as bar:
        while spent < budget:
            origin, until = time.monotonic() - spent, min(spent + CHECKPOINT_SECONDS, budget)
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
                spent = time.monotonic() - origin
                bar.update(round(min(spent, budget)) - bar.n)
            means = zip(terms, torch.stack(history).mean(dim=0).tolist(), strict=True)
            log.info("step %d: %s", step, ", ".join(f"{name} {mean:.3f}" for name, mean in means))
            parts = {"model": model, "average": average}
            state = {name: part.state_dict() for name, part in parts.items()}
            progress = {"optimiser": optimiser.state_dict(), "step": step, "spent": spent}
            torch.save(state | progress, checkpoint.with_suffix(".partial"))
            checkpoint.with_suffix(".partial").replace(checkpoint)
    return average.module.eval()


def _descend(
    model: nn.Module, optimiser: torch.optim.Optimizer, terms: Mapping[str, Tensor]
) -> None:
    counted = [term for name, term in terms.items() if not name.startswith(("iou", "accuracy"))]
    optimiser.zero_grad()
    torch.autograd.backward(torch.stack(counted).sum())
    nn.utils.clip_grad_norm_(model.parameters(), 2.0)
    optimiser.step()
