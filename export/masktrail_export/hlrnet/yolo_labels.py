"""Labels in YOLO's format: a text file for each image, with boxes or outlines."""

import logging
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

import numpy as np
import yaml
from pydantic import BaseModel, NonNegativeInt, ValidationError

from masktrail.arrays import Floats
from masktrail.detectors.suppression import corners
from masktrail.errors import InputError
from masktrail.sources.images import IMAGE_ENDINGS
from masktrail.sources.text import read_text
from masktrail_export.hlrnet.examples import Example, Examples
from masktrail_export.hlrnet.labelled import example_of, misfits, read_header, split

_DESCRIPTIONS = ("data.yaml", "data.yml", "dataset.yaml", "dataset.yml")
_NAME_FILES = ("classes.txt", "labels/classes.txt", "images/classes.txt", "obj.names")
_MOST_CLASSES = 2000
_EXPECTED = "expected a class, then centre x, centre y, width and height, or an outline's points"

log = logging.getLogger(__name__)


class _Description(BaseModel):
    """A data.yaml. Its other keys, such as `download`, are never looked at."""

    names: list[str] | dict[NonNegativeInt, str]
    path: str | None = None
    train: str | list[str] | None = None
    val: str | list[str] | None = None
    kpt_shape: object = None


def find_yolo(path: Path) -> Path | None:
    """The data.yaml that this path stands for, or else the folder if it has YOLO's labels."""
    if not path.is_dir():
        return path if path.suffix.lower() in (".yaml", ".yml") else None
    for name in _DESCRIPTIONS:
        if (path / name).is_file():
            return path / name
    has_folder = (path / "labels").is_dir() or any(path.glob("*/labels"))
    return path if has_folder or any(_label_file(image) for image in _images(path)) else None


def read_yolo(path: Path) -> Examples:
    names, training, held_out = _from_folder(path) if path.is_dir() else _from_description(path)
    images = training + held_out
    bare = [image for image in images if not _label_file(image)]
    if len(bare) == len(images):
        raise InputError(
            f"{path} leads to no image with labels; "
            "expected labels/NAME.txt for images/NAME.jpg, or the two side by side"
        )
    if bare:
        log.warning(
            "%d of %d images have no label file and count as empty, such as %s",
            *(len(bare), len(images), bare[0]),
        )
    parts = [[_example(image, names) for image in part] for part in (training, held_out)]
    count = 1 + max(int(item.classes.max(initial=0)) for part in parts for item in part)
    return split([names.get(index, str(index)) for index in range(max(count, len(names)))], *parts)


def _from_folder(folder: Path) -> tuple[dict[int, str], list[Path], list[Path]]:
    files = [folder / name for name in _NAME_FILES if (folder / name).is_file()]
    lines = read_text(files[0]).strip().splitlines() if files else []
    if not files:
        log.warning("%s has no data.yaml or classes.txt, so classes are named by number", folder)
    training: list[Path] = []
    held_out: list[Path] = []
    for image in _images(folder):
        parts = set(image.relative_to(folder).parts)
        if "test" not in parts:
            (held_out if parts & {"val", "valid"} else training).append(image)
    names = dict(enumerate(line.strip() for line in lines))
    return (names, training, held_out) if training else (names, held_out, [])


def _from_description(path: Path) -> tuple[dict[int, str], list[Path], list[Path]]:
    try:
        # Every value stays text, so that classes may be called "no" or "01".
        data = _Description.model_validate(yaml.load(read_text(path), yaml.BaseLoader))
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    except ValidationError:
        raise InputError(f"{path}: expected the classes under `names`, and paths") from None
    if data.kpt_shape:  # its rows would pass for outlines
        raise InputError(f"{path} describes key points; expected boxes or outlines")
    names = data.names if isinstance(data.names, dict) else dict(enumerate(data.names))
    if not data.train:
        return names, [*_images(path.parent)], []
    val = data.val if data.val not in ("null", "~") else None
    training, held_out = (
        [image for entry in entries for image in _listed(_locate(path, data.path, entry))]
        for entries in (_as_list(data.train), _as_list(val))
    )
    return names, training, held_out


def _as_list(entries: str | list[str] | None) -> list[str]:
    return entries if isinstance(entries, list) else [entries] if entries else []


def _locate(listing: Path, root: str | None, entry: str) -> Path:
    """Data sets move, and Roboflow's paths start with a "../" too many: the longest tail counts."""
    parts = Path(PureWindowsPath(root or "", entry).as_posix()).parts
    for start in range(len(parts) or 1):
        if (found := listing.parent.joinpath(*parts[start:])).exists():
            return found
    raise InputError(f"{listing} names {entry!r}, which is not in {listing.parent / (root or '')}")


def _listed(path: Path) -> list[Path]:
    """The images in a folder, or those that a text file names."""
    if path.is_dir():
        return [*_images(path)]
    lines = (line.strip() for line in read_text(path).splitlines())
    return [_locate(path, None, line) for line in lines if line]


def _images(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "__MACOSX")):
            continue
        if path.is_dir():
            yield from _images(path)
        elif path.suffix.lower() in IMAGE_ENDINGS:
            yield path


def _label_file(image: Path) -> Path | None:
    parts = [*image.absolute().with_suffix(".txt").parts]
    places = [Path(*parts)]
    if "images" in parts:
        parts[len(parts) - 1 - parts[::-1].index("images")] = "labels"
        places.insert(0, Path(*parts))
    return next((place for place in places if place.is_file()), None)


def _example(image: Path, names: dict[int, str]) -> Example:
    size, file = read_header(image)[0], _label_file(image)
    classes, boxes = [], []
    for number, line in enumerate(read_text(file).splitlines() if file else [], 1):
        if line.strip():
            try:
                kind, box = _parse_line(line, names)
            except InputError as fault:
                raise InputError(f"{file}, line {number}: {fault}") from None
            classes.append(kind)
            boxes.append(box)
    pixels = np.reshape(boxes, (-1, 4)) * (size * 2)
    return example_of(image, size, pixels, np.array(classes, int), np.zeros(len(boxes), bool))


def _parse_line(line: str, names: dict[int, str]) -> tuple[int, Floats]:
    """The class, and the box's corners as shares of the image."""
    try:
        kind, *values = map(float, line.split())
    except ValueError:
        raise InputError(f"{line.strip()[:60]!r} is not a row of numbers; {_EXPECTED}") from None
    if kind not in (names or range(_MOST_CLASSES)):
        last = max(names, default=_MOST_CLASSES - 1)
        raise InputError(f"there is no class {kind:g}; expected a whole number from 0 to {last}")
    if len(values) in (4, 5):  # a fifth is the score of a model that made the label
        box = corners(np.array([values[:4]]))
    elif len(values) >= 6 and len(values) % 2 == 0:
        points = np.reshape(values, (-1, 2))
        box = np.hstack([points.min(axis=0), points.max(axis=0)])[None]
    else:
        raise InputError(f"it has {len(values) + 1} numbers; {_EXPECTED}")
    if misfits(box, (1, 1)).any():
        raise InputError(
            f"{line.strip()[:60]!r} does not fit the image; "
            "expected shares of its width and height, from 0 to 1"
        )
    return int(kind), box[0]
