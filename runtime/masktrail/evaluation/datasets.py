"""Finding the sequences of a data set, in the layouts of MOTChallenge and DAVIS."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

import numpy as np

from masktrail.arrays import Ints
from masktrail.errors import InputError
from masktrail.evaluation.mot import LABELS
from masktrail.sources.id_image import VOID, read_id_image
from masktrail.sources.images import list_files
from masktrail.sources.select import source_name
from masktrail.sources.text import read_text

RESOLUTION = "480p"


@dataclass(frozen=True)
class MaskSequence:
    frames: Path  # a folder with images or one video
    labels: Path  # a folder with one id image for each frame

    def label_files(self) -> list[Path]:
        files = list_files(self.labels, {".png"})
        if not files:
            raise InputError(f"{self.labels} holds no PNG files")
        return files

    def truths(self, max_frames: int | None = None) -> Iterator[Ints]:
        """The labels as id maps. DAVIS 2016 marks its one object with 255, later sets the void."""
        files = self.label_files()
        is_binary = all(np.isin(read_id_image(path), (0, VOID)).all() for path in files)
        for path in files[:max_frames]:
            yield read_id_image(path) // (VOID if is_binary else 1)


def find_box_sequences(root: Path, split: str | None = None) -> dict[str, Path]:
    """Sequence folders with gt/gt.txt, by name: the root, those in it, or those in a split."""
    for parent in (root / split,) if split else (root, root / "val", root / "train"):
        if folders := _folders_with(parent, LABELS):
            return {source_name(folder): folder for folder in folders}
    return {}


def find_mask_sequences(
    root: Path, split: str | None = None, *, prompted: bool = True
) -> dict[str, MaskSequence]:
    """By name: DAVIS's own layout, or folders with a video and masks/ (objects/ for no prompt)."""
    if (root / "JPEGImages").is_dir():
        labels = "Annotations" if prompted else "Annotations_unsupervised"
        return {
            name: MaskSequence(
                root / "JPEGImages" / RESOLUTION / name, root / labels / RESOLUTION / name
            )
            for name in _davis_names(root, split)
        }
    labels = "masks" if prompted else "objects"
    for parent in (root / split,) if split else (root, root / "val"):
        if folders := _folders_with(parent, Path(labels)):
            return {
                source_name(folder): MaskSequence(folder, folder / labels) for folder in folders
            }
    return {}


def select_names(names: Sequence[str], patterns: Sequence[str]) -> list[str]:
    """The names that match a pattern such as "MOT17-0*"; all of them if there is no pattern."""
    for pattern in patterns:
        if not any(fnmatch(name, pattern) for name in names):
            raise InputError(f"no sequence matches {pattern!r}; there are {', '.join(names)}")
    return [name for name in names if any(fnmatch(name, pattern) for pattern in patterns or ["*"])]


def _folders_with(parent: Path, member: Path) -> list[Path]:
    if (parent / member).exists():
        return [parent]
    return sorted(folder for folder in parent.glob("*") if (folder / member).exists())


def _davis_names(root: Path, split: str | None) -> list[str]:
    lists = [
        root / "ImageSets" / year / f"{split or 'val'}.txt" for year in ("2017", "2016", "480p")
    ]
    listing = next((path for path in lists if path.exists()), None)
    if listing is None and split:
        raise InputError(f"{root / 'ImageSets'} has no list for the split {split!r}")
    if listing is None:
        return [
            folder.name
            for folder in _folders_with(root / "JPEGImages" / RESOLUTION, Path("00000.jpg"))
        ]
    # The 2016 release lists every frame's path, later ones only the sequences' names.
    return sorted({Path(entry).parent.name or entry for entry in read_text(listing).split()})
