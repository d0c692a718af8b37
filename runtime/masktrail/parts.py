"""The models that a tracker runs. None of them holds stream state."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial

import numpy as np

from masktrail.arrays import Ints
from masktrail.backends.base import Backend
from masktrail.backends.select import open_backend
from masktrail.config import Config
from masktrail.cores import CAN_GIVE_WAY, usable_cores
from masktrail.detectors.base import Detector
from masktrail.detectors.labels import COCO_LABELS, wanted_classes
from masktrail.detectors.select import open_detector
from masktrail.masks.crop_stm import CropStm
from masktrail.masks.propagator import Propagator
from masktrail.masks.selection import Selector, open_selector
from masktrail.models.store import SHIPPED
from masktrail.tracking.matchers import open_matcher
from masktrail.tracking.matching import Matcher

_MOST_THREADS = 4  # the networks are too small for more


@dataclass(frozen=True)
class Parts:
    backend: Backend
    detector: Detector | None
    propagator: Propagator
    selector: Selector
    matcher: Matcher
    labels: Sequence[str]
    wanted: Ints | None  # the classes to track; None for all

    @classmethod
    def load(cls, config: Config, detecting: Executor | None = None) -> "Parts":
        """`detecting` is where a live run's detector works. Its threads give way to the masks'."""
        threads = config.threads or _usual_threads(live=detecting is not None)
        backend = open_backend(config.backend, config.precision)
        load_detector = partial(open_detector, config.detector, backend, config.classes)
        if detecting and CAN_GIVE_WAY:
            # Loaded there, its own threads inherit the priority, and so may use any idle core.
            detector = detecting.submit(
                load_detector, config.threads or _usual_threads(False)
            ).result()
        else:
            detector = load_detector(threads)
        labels = detector.labels if detector else COCO_LABELS
        wanted = np.flatnonzero(wanted_classes(labels, config.classes))
        folder = config.models or SHIPPED
        propagator = CropStm(backend, folder / "stm", threads)
        propagator.prepare(config.masks.memory_slots)
        return cls(
            backend=backend,
            detector=detector,
            propagator=propagator,
            selector=open_selector(config.masks.selection, backend, folder),
            matcher=open_matcher(config.tracks, backend, config.models),
            labels=labels,
            wanted=wanted if config.classes else None,
        )


def _usual_threads(live: bool) -> int:
    """Half of the cores for the detector and half for the masks.

    On a file each may take a core that the other leaves, since no frame has a deadline.
    """
    return min(max(usable_cores() // 2, 1 if live else 2), _MOST_THREADS)
