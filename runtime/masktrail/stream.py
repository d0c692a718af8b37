"""Track a whole source."""

import os
from collections.abc import Generator, Iterable, Mapping
from itertools import chain
from pathlib import Path

import numpy as np

from masktrail.arrays import Ints
from masktrail.config import Config, ConfigChoice, load_config
from masktrail.errors import InputError
from masktrail.result import Result
from masktrail.sources.id_image import read_id_image
from masktrail.sources.select import open_source
from masktrail.sources.source import Source
from masktrail.tracker import Tracker

NO_DETECTOR = "none"


def track(
    source: str | int | os.PathLike[str],
    config: ConfigChoice = "default",
    *,
    classes: Iterable[str] | None = None,
    detector: str | os.PathLike[str] | None = None,
    backend: str | None = None,
    settings: Mapping[str, object] | None = None,
    detections: str | os.PathLike[str] | None = None,
    first_mask: str | os.PathLike[str] | None = None,
    max_frames: int | None = None,
) -> Generator[Result]:
    """One result for each frame of a video, an image folder, a sequence folder or "demo".

    `detections` is a MOTChallenge file that takes the detector's place. `first_mask` is an id
    image of the first frame, whose objects are followed. The other options are `Tracker`'s.
    """
    detector = choose_detector(detector, has_detections=detections is not None)
    chosen = load_config(config, settings, classes=classes, detector=detector, backend=backend)
    frames = open_source(
        source, frame_rate=chosen.frame_rate, detections=detections, max_frames=max_frames
    )
    first_ids = None if first_mask is None else read_first_mask(Path(first_mask), frames)
    check_something_to_track(chosen, has_detections=bool(detections), has_mask=bool(first_mask))
    # Built here, so that a wrong call raises at once and not at the first frame.
    tracker = Tracker(chosen)

    def results() -> Generator[Result]:
        with tracker:
            yield from follow(tracker, frames, first_ids)

    return results()


def follow(tracker: Tracker, source: Source, first_ids: Ints | None = None) -> Generator[Result]:
    """Track a source afresh, starting with the objects of `first_ids`, an id map."""
    tracker.reset()
    frames = iter(source)
    first = next(frames)
    if first_ids is not None and first.image is not None:
        for object_id in np.unique(first_ids[first_ids > 0]).tolist():
            tracker.add(first.image, mask=first_ids == object_id, id=object_id)
    yield from tracker.run(chain([first], frames))


def read_first_mask(path: Path, source: Source) -> Ints:
    ids = read_id_image(path)
    if source.size is None:
        raise InputError(f"a first mask needs frames, and {source.name} has none")
    if ids.shape != source.size:
        raise InputError(
            f"{path} is {ids.shape[1]}x{ids.shape[0]}, "
            f"but the frames of {source.name} are {source.size[1]}x{source.size[0]}"
        )
    if not ids.any():
        raise InputError(f"{path} shows no object: all its pixels are 0")
    return ids


def choose_detector(
    detector: str | os.PathLike[str] | None, *, has_detections: bool
) -> str | os.PathLike[str] | None:
    """Given detections switch the detector off, so that it is neither fetched nor loaded."""
    if not has_detections:
        return detector
    if detector not in (None, NO_DETECTOR):
        raise InputError("given detections take the detector's place: name one or the other")
    return NO_DETECTOR


def check_something_to_track(
    config: Config, *, has_detections: bool = False, has_mask: bool = False
) -> None:
    if config.detector.name == NO_DETECTOR and not (has_detections or has_mask):
        raise InputError("with no detector, give detections or a first mask to track")
    if has_detections and config.classes and "person" not in config.classes:
        raise InputError(
            f"given detections all count as 'person', so the classes {', '.join(config.classes)} "
            "would leave nothing to track"
        )
