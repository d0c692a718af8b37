"""`masktrail doctor`."""

import os
import platform
import statistics
from contextlib import closing
from importlib import import_module
from importlib.metadata import version

from typer import Exit, echo

from masktrail.backends.base import UnavailableError
from masktrail.backends.gpu.device import Device
from masktrail.backends.onnx_runtime import installed_builds
from masktrail.backends.select import GPU_BACKENDS, open_backend
from masktrail.commands.options import BackendOption, ConfigOption, DetectorOption, SetOption
from masktrail.config import Config, load_config, parse_overrides
from masktrail.errors import InputError, MasktrailError
from masktrail.models import cache
from masktrail.patch import Patch
from masktrail.stream import track

_FRAMES = 15
_LEAST_IOU = 0.8  # of the median mask
_MATCH_IOU = 0.5
_LEAST_MATCHED = 0.75  # a sound back end differs too, in a few doubtful objects
_LIBRARIES = {
    "NumPy": "numpy",
    "OpenCV": "cv2",
    "PyAV": "av",
    "ONNX Runtime": "onnxruntime",
    "TensorRT": "tensorrt",
    "PyCUDA": "pycuda",
}

Clip = list[list[Patch]]  # the masks of each frame


def doctor(
    config: ConfigOption = "default",
    settings: SetOption = None,
    detector: DetectorOption = None,
    backend: BackendOption = None,
) -> None:
    """Show what this machine has, and prove each usable back end on a short clip.

    With --backend, only that one is tried, and it must be usable.
    """
    overrides = parse_overrides(settings or [])
    chosen = load_config(config, overrides, detector=detector, backend=backend)
    asked = chosen.backend != "auto"
    _show_versions()
    _show_devices()
    _show_cache()

    echo("Back ends")
    usable = {}
    for name in [chosen.backend] if asked else [*GPU_BACKENDS, "cpu"]:
        try:
            with closing(open_backend(name, chosen.precision)) as opened:
                usable[name] = opened.precision
            _row(name, "usable" if asked or len(usable) > 1 else "usable, and what auto takes")
        except UnavailableError as fault:
            _row(name, str(fault.__cause__))
    if not usable:
        raise Exit(1)

    echo(f"The first {_FRAMES} frames of the demo clip, against the CPU in fp32")
    reference = _masks(load_config(chosen, {"precision": "fp32"}, backend="cpu"))
    if not any(reference):
        raise InputError("with these settings even the CPU finds nothing among the clip's people")
    passed = [_prove(chosen, name, precision, reference) for name, precision in usable.items()]
    if not all(passed):
        raise Exit(1)


def _show_versions() -> None:
    echo("Versions")
    _row("masktrail", version("masktrail"))
    _row("Python", f"{platform.python_version()} on {platform.platform()}")
    for name, module in _LIBRARIES.items():
        _row(name, _describe(module))
    # Not imported here, which would start its telemetry.
    if len(builds := installed_builds()) > 1:
        _row("warning", f"{' and '.join(builds)} overwrite each other; see docs/gpu.md")


def _describe(module: str) -> str:
    """Its folder shows whether it is the system's build or pip's."""
    try:
        library = import_module(module)
    except (ImportError, OSError) as error:
        return "not installed" if getattr(error, "name", "") == module else f"broken: {error}"
    number = getattr(library, "__version__", None) or getattr(library, "VERSION_TEXT", "?")
    return f"{number} ({library.__file__})"


def _show_devices() -> None:
    echo("Devices")
    _row("CPU", f"{platform.machine()}, {os.cpu_count()} cores")
    try:
        gpu = Device()
    except MasktrailError as fault:
        _row("GPU", f"none in reach: {fault}")
    else:
        major, minor = divmod(gpu.driver.get_driver_version() // 10, 100)
        _row("GPU", f"{gpu.name}, {gpu.memory >> 20} MB, driver for CUDA {major}.{minor}")


def _show_cache() -> None:
    entries = cache.entries()
    engines = sum(path.suffix == ".engine" for path in entries)
    echo("Cache")
    _row("folder", str(cache.cache_folder()))
    _row("entries", f"{len(entries)}, of which {engines} are engines")
    _row("size", f"{sum(entries.values()) >> 20} of at most {cache.LIMIT >> 20} MB")


def _prove(config: Config, backend: str, precision: str, reference: Clip) -> bool:
    try:
        ious = _best_ious(_masks(load_config(config, backend=backend)), reference)
    except MasktrailError as fault:
        _row(backend, f"FAILED: {fault}")
        return False
    median, matched = statistics.median(ious), statistics.fmean(iou >= _MATCH_IOU for iou in ious)
    passed = median >= _LEAST_IOU and matched >= _LEAST_MATCHED
    verdict = "ok" if passed else f"FAILED: expected {_LEAST_MATCHED:.0%} and {_LEAST_IOU}"
    _row(backend, f"{precision}, {matched:.0%} of masks match, median IoU {median:.3f}: {verdict}")
    return passed


def _masks(config: Config) -> Clip:
    return [result.patches or [] for result in track("demo", config, max_frames=_FRAMES)]


def _best_ious(clip: Clip, reference: Clip) -> list[float]:
    """Of each mask of either clip with the other's. Ids are ignored, as any rounding moves them."""
    return [
        max((mask.iou(other) for other in others), default=0.0)
        for pair in zip(clip, reference, strict=True)
        for masks, others in (pair, pair[::-1])
        for mask in masks
    ]


def _row(name: str, text: str) -> None:
    echo(f"  {name:14}{text}")
