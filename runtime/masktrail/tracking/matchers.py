"""The matcher that the settings name."""

from functools import partial
from pathlib import Path

from masktrail.backends.base import Backend
from masktrail.models.store import SHIPPED, load_graph
from masktrail.tracking.matching import IouMatcher, Matcher
from masktrail.tracking.net_matcher import FOR_IMAGES, GRAPH, NetMatcher
from masktrail.tracking.settings import TrackSettings


def open_matcher(settings: TrackSettings, backend: Backend, models: Path | None = None) -> Matcher:
    """`models` holds a model folder named "association", to use in place of the shipped one."""
    if settings.association == "net":
        folder = (models or SHIPPED) / GRAPH
        load = partial(load_graph, backend.host, graph=GRAPH)
        return NetMatcher(load(folder), load(folder / FOR_IMAGES))
    return IouMatcher(settings.min_iou, use_masks=settings.association == "mask-iou")
