"""Settings: from a preset or a YAML file, then single overrides."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError, field_validator, model_validator

from masktrail.backends.base import Precision
from masktrail.detectors.settings import DetectorSettings
from masktrail.errors import InputError, did_you_mean
from masktrail.limits import MAX_SETTINGS_BYTES, check_file_size
from masktrail.live.settings import LiveSettings
from masktrail.masks.propagator_settings import PropagatorSettings
from masktrail.masks.settings import MaskSettings
from masktrail.outputs.settings import OutputSettings
from masktrail.region_settings import RegionSettings
from masktrail.section import Section
from masktrail.sources.clock import DEFAULT_FRAME_RATE
from masktrail.sources.live.secrets import redact
from masktrail.sources.live.settings import CameraSettings, FeedSettings
from masktrail.tracking.keyframes import KeyframeSettings
from masktrail.tracking.settings import TrackSettings
from masktrail.yaml_text import parse_yaml

# A wheel holds the presets inside the package; an editable install reads the checkout's.
_PACKAGE = Path(__file__).parent
PRESETS = (
    _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parents[1] / "configs"
)
_MOST_LABELS = 100_000


class Config(Section):
    backend: str = "auto"
    """What runs the networks: `auto`, `cpu`, `cuda` or `tensorrt`."""
    precision: Precision = "auto"
    """Of the networks. `auto` is `int8` on the CPU and `fp16` on a GPU."""
    classes: tuple[str, ...] | None = Field(None, min_length=1)
    """Track only these classes. With none, all that the detector knows."""
    labels: tuple[str, ...] | None = Field(None, min_length=1)
    """The class names of your own detections, by class number. With none, COCO's 80."""
    frame_rate: float = Field(DEFAULT_FRAME_RATE, gt=0)
    """Frames a second, to space frames that have no time."""
    models: Path | None = None
    """A folder of your own trained models, in place of the shipped ones."""
    threads: int | None = Field(None, ge=1, le=256)
    """For the detector, and as many for the masks. With none, it goes by the number of cores."""

    detector: DetectorSettings = DetectorSettings()
    keyframes: KeyframeSettings = KeyframeSettings()
    propagator: PropagatorSettings = PropagatorSettings()
    masks: MaskSettings = MaskSettings()
    tracks: TrackSettings = TrackSettings()
    regions: RegionSettings = RegionSettings()
    live: LiveSettings = LiveSettings()
    feed: FeedSettings = FeedSettings()
    outputs: OutputSettings = OutputSettings()
    cameras: tuple[CameraSettings, ...] = ()
    """The sources to track when the command names none."""

    @field_validator("classes", "labels", mode="before")
    @classmethod
    def _split_at_commas(cls, names: object) -> object:
        if isinstance(names, str):
            return [name.strip() for name in names.split(",") if name.strip()]
        if isinstance(names, Mapping):  # by class number, as many detectors have them
            if not all(isinstance(number, int) and 0 <= number < _MOST_LABELS for number in names):
                raise ValueError(f"expected names by class numbers from 0 to {_MOST_LABELS - 1}")
            return [names.get(number, str(number)) for number in range(max(names, default=-1) + 1)]
        return names

    @field_validator("cameras")
    @classmethod
    def _check_names(cls, cameras: tuple[CameraSettings, ...]) -> tuple[CameraSettings, ...]:
        for name, count in Counter(camera.name for camera in cameras).items():
            if count > 1:
                raise ValueError(f"{count} cameras are named {name}")
        return cameras

    @model_validator(mode="after")
    def _check_labels(self) -> "Config":
        if self.labels and self.detector.name != "none":
            raise ValueError(
                "labels name the classes of your own detections, so they need the detector none; "
                "to choose among a detector's classes, set classes"
            )
        return self


ConfigChoice = str | os.PathLike[str] | Config
Labels = Iterable[str] | Mapping[int, str]


def load_config(
    config: ConfigChoice = "default",
    overrides: Mapping[str, object] | None = None,
    *,
    classes: Iterable[str] | None = None,
    labels: Labels | None = None,
    detector: str | os.PathLike[str] | None = None,
    backend: str | None = None,
) -> Config:
    """A preset, YAML file or Config, with overrides by dotted key: {"tracks.lost_for": 2}.

    The keyword arguments are short forms of four overrides, and count last.
    """
    name = os.fspath(detector) if isinstance(detector, os.PathLike) else detector
    short_forms = {"classes": classes, "labels": labels, "detector.name": name, "backend": backend}
    if isinstance(config, Config):
        values = _by_key(config.model_dump(exclude_unset=True))
    else:
        path = _find_file(config)
        values = _by_key(_read_yaml(path), f"{path}: ")
    values |= _by_key(overrides or {})
    values |= {key: value for key, value in short_forms.items() if value is not None}
    try:
        return Config.model_validate(_nested(values))
    except ValidationError as error:
        fault = error.errors()[0]
        path_to_fault = ".".join(map(str, fault["loc"]))
        key = next((key for key in values if f"{path_to_fault}.".startswith(f"{key}.")), None)
        subject = f"bad {path_to_fault or 'settings'}"
        if key and key != "cameras":  # which may hold passwords
            subject = f"{key} can't be {redact(repr(values[key]))}"
        raise InputError(f"{subject}: {fault['msg'].removeprefix('Value error, ')}") from None


def parse_overrides(assignments: Iterable[str]) -> dict[str, object]:
    """From KEY=VALUE strings, whose values are YAML."""
    overrides = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(
                f"expected KEY=VALUE, such as precision=fp32, got {redact(assignment)!r}"
            )
        overrides[key.strip()] = parse_yaml(value, f"the value of {key}")
    return overrides


def _find_file(config: object) -> Path:
    if not isinstance(config, str | os.PathLike):
        raise InputError(
            f"config must be a preset, a path or a Config, got {type(config).__name__}"
        )
    presets = {path.stem: path for path in sorted(PRESETS.glob("*.yaml"))}
    if config in presets:
        return presets[str(config)]
    if Path(config).suffix or Path(config).exists():
        return Path(config)
    hint = did_you_mean(str(config), presets)
    raise InputError(f"unknown preset {str(config)!r} (presets: {', '.join(presets)}){hint}")


def _read_yaml(path: Path) -> Mapping[str, object]:
    try:
        with path.open("rb") as file:
            text = file.read(MAX_SETTINGS_BYTES + 1)
    except OSError as error:
        raise InputError(f"can't read the settings file {path}: {error.strerror}") from None
    check_file_size(len(text), path, MAX_SETTINGS_BYTES)
    content = parse_yaml(text, str(path))
    if not isinstance(content, dict | None):
        raise InputError(f"{path} must hold lines of 'key: value'")
    return content or {}


def _keys(section: type[Section] = Config, prefix: str = "") -> Iterator[str]:
    """The dotted key of every setting."""
    for name, field in section.model_fields.items():
        if isinstance(field.default, Section):
            yield from _keys(type(field.default), f"{prefix}{name}.")
        else:
            yield prefix + name


def _by_key(values: Mapping[str, object], origin: str = "", prefix: str = "") -> dict[str, object]:
    """Flatten sections into dotted keys, and refuse unknown ones."""
    known = list(_keys())
    flat: dict[str, object] = {}
    for name, value in values.items():
        key = f"{prefix}{name}"
        members = [member for member in known if member.startswith(f"{key}.")]
        if key in known:
            flat[key] = value
        elif members and isinstance(value, Mapping | None):
            flat |= _by_key(value or {}, origin, f"{key}.")
        elif members:
            raise InputError(f"{origin}{key} is a section; its settings are {', '.join(members)}")
        else:
            sections = {member.partition(".")[0] for member in known}
            elsewhere = [m for m in known if m.rpartition(".")[2] == key.rpartition(".")[2]]
            hint = did_you_mean(elsewhere[0] if elsewhere else key, [*known, *sections])
            raise InputError(f"{origin}unknown setting {redact(key)!r}{hint}")
    return flat


def _nested(values: Mapping[str, object]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for key, value in values.items():
        *sections, name = key.split(".")
        branch = tree
        for section in sections:
            branch = branch.setdefault(section, {})
        branch[name] = value
    return tree
