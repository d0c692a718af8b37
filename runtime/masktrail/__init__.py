"""Lasting ids and pixel masks for every object in a video."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from masktrail.config import Config, load_config
    from masktrail.errors import InputError, MasktrailError
    from masktrail.outputs.overlay import draw_overlay
    from masktrail.patch import Patch
    from masktrail.result import Event, Result
    from masktrail.stream import read_frames, track, track_all
    from masktrail.tracker import Tracker

__all__ = [
    "Config",
    "Event",
    "InputError",
    "MasktrailError",
    "Patch",
    "Result",
    "Tracker",
    "draw_overlay",
    "load_config",
    "read_frames",
    "track",
    "track_all",
]

# Loaded on first use, so that importing one light module does not load OpenCV and ONNX Runtime.
_MODULES = {
    "Config": "config",
    "Event": "result",
    "InputError": "errors",
    "MasktrailError": "errors",
    "Patch": "patch",
    "Result": "result",
    "Tracker": "tracker",
    "draw_overlay": "outputs.overlay",
    "load_config": "config",
    "read_frames": "stream",
    "track": "stream",
    "track_all": "stream",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
