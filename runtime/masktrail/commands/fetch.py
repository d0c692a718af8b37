"""masktrail fetch."""

from pathlib import Path

from masktrail.atomic import write_atomically
from masktrail.commands import options
from masktrail.commands.console import say
from masktrail.config import Config, load_config, parse_overrides
from masktrail.detectors.origins import SHIPPED_NAMES
from masktrail.masks.sam.origins import sam_folder
from masktrail.models.cache import cache_folder
from masktrail.models.folder import fetched_file, weights_file
from masktrail.models.store import SHIPPED
from masktrail.tracker import Tracker


def fetch(
    config: options.ConfigOption = "default",
    settings: options.SetOption = None,
    detector: options.DetectorOption = None,
) -> None:
    """Download the models that these settings need, for a device with no network.

    Afterwards the cache folder holds them all: copy it to the device.
    """
    chosen = load_config(config, parse_overrides(settings or []), detector=detector)
    for folder in _model_folders(chosen):
        _keep_weights(folder)
    # Loading proves that nothing is missing. Engines are left to the GPU that will run them.
    Tracker(chosen, backend="cpu").close()
    say(
        f"The models are in {cache_folder()}\n"
        "Copy that folder to the device, and name it there in MASKTRAIL_CACHE."
    )


def _model_folders(config: Config) -> list[Path]:
    """Those whose weights may lie on the hub. An exported detector has its own beside it."""
    detector = [SHIPPED / "detr"] if config.detector.name in SHIPPED_NAMES else []
    masks = [sam_folder(config.propagator.model)] if config.propagator.name == "sam" else []
    return detector + masks


def _keep_weights(folder: Path) -> None:
    """The checkpoint itself, since the device may want another precision or a newer masktrail."""
    place, found = fetched_file(folder), weights_file(folder)
    if place and found != place:
        place.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(place, found.read_bytes())
