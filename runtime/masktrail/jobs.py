"""What is to be tracked: each source with its settings and files, checked before any work."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from masktrail.arrays import Ints
from masktrail.config import Config
from masktrail.errors import InputError
from masktrail.outputs.recordable import Recordable
from masktrail.outputs.targets import PLACEHOLDER, check_writable, path_for
from masktrail.region_settings import RegionSettings
from masktrail.sources.first_mask import read_first_mask
from masktrail.sources.live.address import live_address
from masktrail.sources.live.settings import CameraSettings
from masktrail.sources.select import check_max_frames, open_source, source_name
from masktrail.sources.source import Source

NO_DETECTOR = "none"

SourceChoice = str | int | os.PathLike[str]
FileChoice = str | os.PathLike[str] | None


@dataclass(frozen=True)
class Job:
    name: str
    address: SourceChoice = field(repr=False)  # it may hold a password
    config: Config
    file: Source | None  # None for a camera or a stream
    detections: Path | None
    first_ids: Ints | None
    state: Path | None
    max_frames: int | None

    @property
    def is_live(self) -> bool:
        return self.file is None or self.config.feed.replay

    @property
    def paths(self) -> Sequence[Path]:
        return self.file.paths if self.file else ()

    @property
    def recordable(self) -> Recordable:
        return self if self.is_live or not self.file else self.file


def plan_jobs(
    sources: Sequence[SourceChoice],
    config: Config,
    *,
    detections: FileChoice = None,
    first_mask: FileChoice = None,
    state: FileChoice = None,
    max_frames: int | None = None,
) -> list[Job]:
    """A job for each source, or else for each camera of the settings, which sources may name."""
    check_max_frames(max_frames)
    by_name = {camera.name: camera for camera in config.cameras}
    named = [_resolve(source, by_name, config) for source in sources or list(by_name)]
    if not named:
        raise InputError('name a source, such as "demo", or list cameras in the settings file')
    names = [name for name, _, _ in named]
    states = _for_each(names, state, "--state")
    if state and len(set(states)) < len(states):
        raise InputError(f"two sources have the same name, so both would use {state}")
    files = zip(
        _for_each(names, detections, "--detections"),
        _for_each(names, first_mask, "--first-mask"),
        states,
        strict=True,
    )
    return [_plan(*source, *own, max_frames) for source, own in zip(named, files, strict=True)]


def choose_detector(detector: FileChoice, *, has_detections: bool) -> FileChoice:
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
    label = config.labels[0] if config.labels else "person"
    if has_detections and config.classes and label not in config.classes:
        raise InputError(
            f"given detections all count as {label!r}, so the classes {', '.join(config.classes)} "
            "would leave nothing to track"
        )


def _resolve(
    source: SourceChoice, cameras: dict[str, CameraSettings], config: Config
) -> tuple[str, SourceChoice, Config]:
    camera = cameras.get(source) if isinstance(source, str) else None
    if camera is None:
        return source_name(source), source, config
    regions = RegionSettings(
        watch=camera.watch or config.regions.watch, ignore=camera.ignore + config.regions.ignore
    )
    own = {"feed": camera.feed_settings(config.feed), "regions": regions}
    return camera.name, camera.address(), config.model_copy(update=own)


def _for_each(names: list[str], pattern: FileChoice, option: str) -> list[Path | None]:
    if pattern and len(names) > 1 and PLACEHOLDER not in str(pattern):
        raise InputError(f"each source needs its own file: put {PLACEHOLDER} in {option}")
    return [path_for(name, Path(pattern)) if pattern else None for name in names]


def _plan(
    name: str,
    address: SourceChoice,
    config: Config,
    detections: Path | None,
    first_mask: Path | None,
    state: Path | None,
    max_frames: int | None,
) -> Job:
    file = None
    if live_address(address) is None:
        file = open_source(
            address, frame_rate=config.frame_rate, detections=detections, max_frames=max_frames
        )
        file = replace(file, name=name)
    elif detections:
        raise InputError(f"a detections file can't go with a live source, such as {name}")
    if state:
        check_writable(state, file.paths if file else ())
    first_ids = _first_ids(first_mask, file) if first_mask else None
    return Job(name, address, config, file, detections, first_ids, state, max_frames)


def _first_ids(path: Path, file: Source | None) -> Ints:
    ids = read_first_mask(path)
    if file and file.size is None:
        raise InputError(f"a first mask needs frames, and {file.name} has none")
    if file and file.size and ids.shape != file.size:
        raise InputError(
            f"{path} is {ids.shape[1]}x{ids.shape[0]}, "
            f"but the frames of {file.name} are {file.size[1]}x{file.size[0]}"
        )
    if not ids.any():
        raise InputError(f"{path} shows no object: all its pixels are 0")
    return ids
