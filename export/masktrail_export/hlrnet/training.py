"""Train the detector for a given time."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import cast

import numpy as np
import torch

from masktrail_export.device import best_device
from masktrail_export.fitting import fit
from masktrail_export.hlrnet.examples import Examples
from masktrail_export.hlrnet.losses import losses
from masktrail_export.hlrnet.model import Detector
from masktrail_export.hlrnet.mosaic import Mosaics

_RATE = 3e-3
_CANVAS = {"cpu": 320, "cuda": 1024}  # a GPU's time goes into launching kernels


def train_network(
    examples: Examples,
    size: int,
    checkpoint: Path,
    minutes: float,
    *,
    parallel: bool = True,
    clock: Callable[[], float] = time.monotonic,
) -> Detector:
    device = best_device()
    torch.manual_seed(0)
    model = Detector(len(examples.labels), parallel).to(device)
    model.to(memory_format=torch.channels_last)
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 0.03  # one canvas says little about the statistics
    mosaics = Mosaics(examples.training, size, _CANVAS[device.type])
    trained = fit(
        model,
        [{"params": model.parameters(), "lr": _RATE}],
        lambda step, _: step,
        lambda step: losses(model, mosaics.draw(np.random.default_rng(step))),
        checkpoint,
        minutes,
        replay=False,
        clock=clock,
    )
    return cast(Detector, trained)
