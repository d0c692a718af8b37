"""The models that a tracker runs. None of them holds stream state."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from masktrail.arrays import Ints
from masktrail.backends.base import Backend
from masktrail.backends.select import open_backend
from masktrail.config import Config
from masktrail.cores import usable_cores
from masktrail.detectors.base import Detector
from masktrail.detectors.labels import COCO_LABELS, wanted_classes
from masktrail.detectors.select import is_light, open_detector
from masktrail.errors import InputError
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
    def load(cls, config: Config, *, live: bool = False) -> "Parts":
        threads = config.threads or _usual_threads(greedy=not live)
        for_detector = config.threads or _usual_threads(not live and not is_light(config.detector))
        backend = open_backend(config.backend, config.precision)
        detector = open_detector(config.detector, backend, config.classes, for_detector)
        labels = detector.labels if detector else config.labels or COCO_LABELS
        wanted = np.flatnonzero(wanted_classes(labels, config.classes))
        folder = config.models or SHIPPED
        propagator = _open_propagator(config, backend, threads)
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


def _open_propagator(config: Config, backend: Backend, threads: int) -> Propagator:
    if config.propagator.name == "stm":
        return CropStm(backend, (config.models or SHIPPED) / "stm", threads)
    if config.masks.selection in ("net", "both"):
        raise InputError(
            f"masks.selection can't be {config.masks.selection} with SAM 2.1, "
            "since Selector Net reads the crop STM's features"
        )
    from masktrail.masks.sam.origins import sam_folder
    from masktrail.masks.sam.propagator import Sam

    return Sam(backend, sam_folder(config.propagator.model), config.propagator, threads)


def _usual_threads(greedy: bool) -> int:
    """Half of the cores for the detector and half for the masks.

    On a file each may take a core that the other leaves, since no frame has a deadline. A live
    detector that does so delays frames, even at a low priority, and a light one gains nothing.
    """
    return min(max(usable_cores() // 2, 2 if greedy else 1), _MOST_THREADS)
