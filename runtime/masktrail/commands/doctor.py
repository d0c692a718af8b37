"""`masktrail doctor`."""

import os
import platform
from contextlib import closing
from importlib import import_module
from importlib.metadata import version

import numpy as np
from typer import Exit, echo

from masktrail.arrays import Bools
from masktrail.backends.gpu.device import Device, UnavailableError
from masktrail.backends.onnx_runtime import installed_builds
from masktrail.backends.select import GPU_BACKENDS, open_backend
from masktrail.commands.options import BackendOption, ConfigOption, DetectorOption, SetOption
from masktrail.config import Config, load_config, parse_overrides
from masktrail.errors import MasktrailError
from masktrail.models import cache
from masktrail.stream import track

_FRAMES = 15
_LEAST_AGREEMENT = 0.8
_LIBRARIES = {
    "NumPy": "numpy",
    "OpenCV": "cv2",
    "PyAV": "av",
    "ONNX Runtime": "onnxruntime",
    "TensorRT": "tensorrt",
    "PyCUDA": "pycuda",
}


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
            _row(name, str(fault).partition("can't be used: ")[2])
    if not usable:
        raise Exit(1)

    echo(f"The first {_FRAMES} frames of the demo clip, against the CPU in fp32")
    reference = _covered(load_config(chosen, {"precision": "fp32"}, backend="cpu"))
    passed = [_prove(chosen, name, precision, reference) for name, precision in usable.items()]
    if not all(passed):
        raise Exit(1)


def _show_versions() -> None:
    echo("Versions")
    _row("masktrail", version("masktrail"))
    _row("Python", f"{platform.python_version()} on {platform.platform()}")
    for name, module in _LIBRARIES.items():
        _row(name, _describe(module))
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


def _prove(config: Config, backend: str, precision: str, reference: Bools) -> bool:
    try:
        covered = _covered(load_config(config, backend=backend))
    except MasktrailError as fault:
        _row(backend, f"FAILED: {fault}")
        return False
    if not reference.any():
        _row(backend, "FAILED: with these settings nothing is found in the clip, even on the CPU")
        return False
    agreement = float((covered & reference).sum() / (covered | reference).sum())
    passed = agreement >= _LEAST_AGREEMENT
    verdict = "ok" if passed else f"FAILED: below {_LEAST_AGREEMENT}"
    _row(backend, f"{precision}, masks agree with an IoU of {agreement:.3f}: {verdict}")
    return passed


def _covered(config: Config) -> Bools:
    """For each frame, the pixels of all objects. Ids are not compared: any rounding moves them."""
    results = track("demo", config, max_frames=_FRAMES)
    return np.array([result.masks.any(axis=0) for result in results])


def _row(name: str, text: str) -> None:
    echo(f"  {name:14}{text}")
