"""The GPU, through PyCUDA: its context, and the life of all that is allocated in it."""

import re
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from masktrail.arrays import Array
from masktrail.backends.base import UnavailableError
from masktrail.errors import MasktrailError

INSTALL = 'run `pip install ".[gpu]"` in the checkout; for a Jetson, see docs/jetson.md'

_OUT_OF_MEMORY = re.compile(
    r"out ?of ?memory|insufficient memory|failed to allocate|alloc(ation)?_failed", re.IGNORECASE
)


class OutOfMemoryError(MasktrailError):
    def __init__(self, detail: object) -> None:
        super().__init__(
            f"the GPU is out of memory ({detail}). Stop other programs that use it, or lower "
            "tracks.max_objects, detector.size or the number of sources"
        )


def gpu_failure(
    what: str, detail: object, kind: type[MasktrailError] = MasktrailError
) -> MasktrailError:
    """The error for a library's message, which alone tells if memory ran out."""
    message = f"{what}: {detail}"
    return OutOfMemoryError(message) if _OUT_OF_MEMORY.search(str(detail)) else kind(message)


def require(module: str, remedy: str) -> Any:
    try:
        return import_module(module)
    except (ImportError, OSError) as error:
        raise UnavailableError(f"can't import {module} ({error}); {remedy}") from None


def release_of(library: Any) -> tuple[int, ...]:
    """Its major and minor version."""
    return tuple(map(int, library.__version__.split(".")[:2]))


class Device:
    """The first GPU that CUDA_VISIBLE_DEVICES leaves."""

    def __init__(self) -> None:
        remedy = f"install NVIDIA's driver and CUDA toolkit, and {INSTALL}"
        self.driver = driver = require("pycuda.driver", remedy)
        try:
            driver.init()
            gpu = driver.Device(0)
            self._context = _primary_context(driver)
        except driver.MemoryError as error:
            raise OutOfMemoryError(error) from None
        except driver.Error as error:
            raise UnavailableError(
                f"CUDA finds no GPU that it can use ({error}); "
                "check NVIDIA's driver and CUDA_VISIBLE_DEVICES"
            ) from None
        major, minor = gpu.compute_capability()
        # All Jetson Orins have one name and capability, but an engine may hang on a smaller one.
        cores = gpu.get_attribute(driver.device_attribute.MULTIPROCESSOR_COUNT)
        self.name = f"{gpu.name()}, compute capability {major}.{minor}, {cores} multiprocessors"
        self.memory: int = gpu.total_memory()
        self._held: weakref.WeakValueDictionary[int, Held] = weakref.WeakValueDictionary()

    @contextmanager
    def active(self) -> Iterator[None]:
        """Needed around every CUDA call. The thread gets its former context back afterwards."""
        try:
            self._context.push()
            try:
                yield
            finally:
                self._context.pop()
        except self.driver.MemoryError as error:
            raise OutOfMemoryError(error) from None
        except self.driver.Error as error:
            raise MasktrailError(f"CUDA failed: {error}") from None

    def hold(self, *parts: Any, needs: "Held | None" = None) -> "Held":
        """Take over CUDA objects. Each may depend on those before it, and all on `needs`."""
        held = Held(self, list(parts), needs)
        self._held[id(held)] = held
        return held

    def close(self) -> None:
        for reference in reversed(self._held.valuerefs()):
            if held := reference():
                held.release()

    def _destroy(self, parts: list[Any], _needs: object) -> None:
        with self.active():
            try:
                self._context.synchronize()  # queued work may still use them
            except self.driver.Error:
                pass  # it was reported to whoever waited for that work
            finally:
                while parts:
                    parts.pop()


class Held:
    """Destroys CUDA objects in their context, which PyCUDA itself can do on one thread only."""

    def __init__(self, device: Device, parts: list[Any], needs: object) -> None:
        self._parts = parts
        self.release = weakref.finalize(self, device._destroy, parts, needs)

    @property
    def last(self) -> Any:
        """The last part. Keep no reference to it."""
        if not self._parts:
            raise MasktrailError("this tracker was closed, and its GPU memory is freed")
        return self._parts[-1]


class DeviceMemory:
    """Its address is aligned to 256 bytes, as CUDA promises and TensorRT demands."""

    def __init__(self, device: Device, size: int) -> None:
        self.size = size
        with device.active():
            self._held = device.hold(device.driver.mem_alloc(size))
        self.release = self._held.release

    @property
    def address(self) -> int:
        return int(self._held.last)


class PinnedMemory:
    """Host memory that the GPU copies from and to while the CPU goes on."""

    def __init__(self, device: Device, size: int) -> None:
        self.size = size
        with device.active():
            self._held = device.hold(device.driver.pagelocked_empty(size, np.uint8))

    def view(self, offset: int, size: int) -> Array:
        part: Array = self._held.last[offset : offset + size]
        return part


@cache
def _primary_context(driver: Any) -> Any:
    """The context that the host program's CUDA code uses too. It is kept until the process ends."""
    return driver.Device(0).retain_primary_context()
