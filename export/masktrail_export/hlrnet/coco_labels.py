"""Labels in COCO's JSON format."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from masktrail.arrays import Floats
from masktrail.errors import InputError
from masktrail.sources.text import read_text
from masktrail_export.hlrnet.examples import Example, Examples
from masktrail_export.hlrnet.labelled import example_of, misfits, read_header, split

# As COCO itself, CVAT, Roboflow, Label Studio and FiftyOne name them.
_USUAL_FILES = (
    "instances*.json", "annotations/instances*.json", "*.coco.json", "*/*.coco.json",
    "result.json", "labels.json", "annotations.json",
)  # fmt: skip
_EXPECTED = "expected COCO's JSON, with images, annotations and categories"


class _Part(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)


class _Image(_Part):
    id: str
    file_name: str
    width: float | None = None
    height: float | None = None


class _Annotation(_Part):
    image_id: str
    category_id: str
    bbox: tuple[float, float, float, float]
    iscrowd: bool | None = None


class _Category(_Part):
    id: str
    name: str


class _File(_Part):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


def find_coco(path: Path) -> list[Path]:
    """The label files that this path stands for."""
    if path.is_file():
        return [path] if path.suffix.lower() == ".json" else []
    found = {file for pattern in _USUAL_FILES for file in path.glob(pattern)}
    return sorted(file for file in found if "test" not in _words(file))


def read_coco(files: Sequence[Path], images: Path | None) -> Examples:
    """A file with "val" in its name, or in its folder's, is held out if there is another."""
    labels: list[str] = []
    training: list[Example] = []
    held_out: list[Example] = []
    for path in files:
        is_held_out = _words(path) & {"val", "valid", "validation"} and "train" not in _words(path)
        (held_out if is_held_out else training).extend(_read_file(path, images, labels))
    return split(labels, training, held_out) if training else split(labels, held_out, [])


def _words(path: Path) -> set[str]:
    is_nameless = path.name.startswith("_")  # Roboflow's, in a folder for each split
    return set(re.findall("[a-z]+", (path.parent.name if is_nameless else path.stem).lower()))


def _read_file(path: Path, images: Path | None, labels: list[str]) -> list[Example]:
    """Classes are told apart by name, and new ones are added to `labels`."""
    content = _parse(path)
    names = {category.id: category.name.strip() for category in content.categories}
    labels += [name for name in dict.fromkeys(names.values()) if name not in labels]
    numbers = {key: labels.index(name) for key, name in names.items()}
    uses = Counter(image.id for image in content.images)
    by_image = defaultdict(list)
    for item in content.annotations:
        if uses[item.image_id] != 1:
            raise InputError(
                f"{path}: an annotation has image_id {item.image_id}; "
                f"expected one image with that id, found {uses[item.image_id]}"
            )
        if item.category_id not in names:
            raise InputError(
                f"{path}: an annotation has category_id {item.category_id}; "
                f"expected one of its categories: {', '.join([*names][:20])}"
            )
        by_image[item.image_id].append(item)
    if content.annotations and max(max(item.bbox) for item in content.annotations) <= 1:
        raise InputError(f"{path}: every bbox lies between 0 and 1; expected pixels")
    folders = [images] if images else _usual_folders(path)
    return [
        _example(path, _locate(path, image, folders), image, by_image[image.id], numbers)
        for image in content.images
    ]


def _parse(path: Path) -> _File:
    try:
        return _File.model_validate_json(read_text(path))
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"]))
        raise InputError(f"{path}: {place and place + ': '}{fault['msg']}; {_EXPECTED}") from None


def _usual_folders(path: Path) -> list[Path]:
    name, here = path.stem.removeprefix("instances_"), path.absolute().parent
    below = (name, f"images/{name}", "", "images", "data")
    return [
        folder for root in (here, here.parent) for part in below if (folder := root / part).is_dir()
    ]


def _locate(path: Path, image: _Image, folders: Sequence[Path]) -> Path:
    """A name may have Windows' slashes, or the folders of the machine that wrote it."""
    written = PureWindowsPath(image.file_name)
    for name in (written.as_posix(), written.name):
        for folder in folders:
            if (folder / name).is_file():
                return folder / name
    raise InputError(
        f"{path} lists {image.file_name!r}, which is not in {', '.join(map(str, folders))}; "
        "name the folder of images with --images"
    )


def _example(
    path: Path, file: Path, image: _Image, items: list[_Annotation], numbers: dict[str, int]
) -> Example:
    size, orientation = read_header(file)
    table = np.reshape([item.bbox for item in items], (-1, 4))
    boxes = np.hstack([table[:, :2], table[:, :2] + table[:, 2:]])
    stated = (image.width, image.height) if image.width and image.height else size
    if stated != size and stated == size[::-1] and orientation >= 5:
        boxes = _turned_upright(boxes, size, orientation)
    elif stated != size:
        raise InputError(
            f"{path} has labels for an image of {stated[0]:g}x{stated[1]:g}, but {file} is "
            f"{size[0]}x{size[1]}; was it resized or turned after it was labelled?"
        )
    if (wrong := misfits(boxes, size)).any():
        raise InputError(
            f"{path}: the bbox {table[wrong.argmax()].tolist()} does not fit {file}, which is "
            f"{size[0]}x{size[1]}; expected left, top, width and height in pixels"
        )
    classes = np.array([numbers[item.category_id] for item in items], int)
    return example_of(file, size, boxes, classes, np.array([i.iscrowd for i in items], bool))


def _turned_upright(boxes: Floats, size: tuple[int, int], orientation: int) -> Floats:
    """From boxes drawn on the pixels as they are stored, by a tool that ignores EXIF."""
    points = boxes.reshape(-1, 2, 2)[..., ::-1]
    mirrored = [orientation in (6, 7), orientation in (7, 8)]
    return np.sort(np.where(mirrored, size - points, points), axis=1).reshape(-1, 4)
