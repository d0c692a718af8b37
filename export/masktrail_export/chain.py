"""The order in which models are trained and exported. A finished stage is not done again."""

from functools import cache
from pathlib import Path

from masktrail.errors import InputError
from masktrail_export.association.export import export_association
from masktrail_export.association.training import train_association
from masktrail_export.data.corpus import Corpus, load_footage
from masktrail_export.data.footage import HELD_OUT_FROM, held_out_from, length_and_rate
from masktrail_export.data.labelling import label_data
from masktrail_export.device import best_device
from masktrail_export.selector.training import export_selector, train_selector
from masktrail_export.stm.appearance_training import train_appearance
from masktrail_export.stm.export import export_stm
from masktrail_export.stm.thinning import train_thin
from masktrail_export.stm.training import train_stm

_VIDEOS = ("davis/train/*/video.mp4", "clips/*.mp4", "mot-train/*/video.mp4")
_APPEARANCE_SHARE, _THIN_SHARE = 0.1, 0.2  # of the STM's time


def train_all(data: Path, work: Path, minutes: float, start: Path | None) -> Path:
    """Give the folder of exported models."""
    models = work / "models"
    _check_held_out(data)

    @cache
    def corpus() -> Corpus:
        label_data(data, work / "labels")
        return Corpus(data, load_footage(work / "labels", held_out=False), best_device())

    if not (work / "stm.safetensors").exists():
        train_stm(corpus(), work, minutes, start)
    if not (work / "appearance.safetensors").exists():
        train_appearance(corpus(), work, minutes * _APPEARANCE_SHARE)
    if not (work / "thin.safetensors").exists():
        train_thin(corpus(), work, minutes * _THIN_SHARE)
    corpus.cache_clear()
    export_stm(work, data, models / "stm")
    train_association(data, work)
    export_association(work, models / "association")
    train_selector(data, work, models)
    export_selector(work, models / "selector")
    return models


def _check_held_out(data: Path) -> None:
    """Now, since the last stage would miss them only after hours."""
    videos = (video for pattern in _VIDEOS for video in data.glob(pattern))
    if not any(held_out_from(path.relative_to(data)) < length_and_rate(path)[0] for path in videos):
        names = ", ".join(name for name, first in HELD_OUT_FROM.items() if not first)
        raise InputError(
            f"Selector Net needs a video that the STM never sees, and {data} has none: "
            f"give one in davis/train/ or clips/ one of the names {names}"
        )


def export_all(data: Path, work: Path, out: Path) -> None:
    for name in ("stm", "appearance", "association", "selector"):
        if not (work / f"{name}.safetensors").is_file():
            raise InputError(f"{work} has no {name}.safetensors: run `masktrail train` first")
    export_stm(work, data, out / "stm")
    export_association(work, out / "association")
    export_selector(work, out / "selector")
