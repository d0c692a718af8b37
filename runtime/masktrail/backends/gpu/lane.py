"""A CUDA stream, and the buffers through which all its traffic goes."""

import math
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from masktrail.arrays import Array
from masktrail.backends.base import Shape, Tensor
from masktrail.backends.gpu.device import Device, DeviceMemory, PinnedMemory
from masktrail.backends.gpu.program import Binding, Program

_ALIGNMENT = 256
_NON_BLOCKING = 1  # CU_STREAM_NON_BLOCKING: the host program's default stream does not hold it up
_LEAST_BUFFER = 4 << 20  # enough for 128 objects, so that buffers do not grow by default
_LEAST_BLOCK = 1 << 20

Memory = TypeVar("Memory", DeviceMemory, PinnedMemory)


@dataclass(frozen=True)
class DeviceTensor:
    """A tensor that lies on the device, in one or several pieces of equal size."""

    lane: "Lane"
    owner: object  # keeps the memory from being freed or used again
    pieces: Sequence[int]  # their addresses
    shape: Shape
    dtype: str = "float32"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.lane.fetch(self), dtype)


class Call(NamedTuple):
    program: Program
    inputs: Mapping[str, Array | DeviceTensor]
    outputs: Mapping[str, Binding]  # their addresses are still open


class Lane:
    """Work in one lane runs in order. Threads take turns at it, and other lanes run beside it."""

    def __init__(self, device: Device) -> None:
        self._device, self._driver, self._lock = device, device.driver, threading.Lock()
        with device.active():
            self.stream = device.hold(device.driver.Stream(_NON_BLOCKING))
        self._host_in, self._host_out = _Buffer(device, PinnedMemory), _Buffer(device, PinnedMemory)
        self._in, self._out = _Buffer(device, DeviceMemory), _Buffer(device, DeviceMemory)
        self._scratch = _Buffer(device, DeviceMemory)
        self._outbox, self._outbox_used = _Buffer(device, PinnedMemory), 0
        self._free_blocks: list[DeviceMemory] = []

    def run(self, calls: Sequence[Call], keep: str | None) -> list[dict[str, Any]]:
        """One copy to the device, all the calls, one copy back and one wait."""
        if not calls:
            return []
        with self._turn():
            uploaded = self._upload([call.inputs for call in calls])
            sent, sent_size = _pack(_only(call.outputs, keep, False) for call in calls)
            kept, kept_size = _pack(_only(call.outputs, keep, True) for call in calls)
            out, block = self._out.at_least(sent_size).address, self._lease(kept_size)
            kept = [_moved(outputs, block.address) for outputs in kept]
            for call, inputs, to_send, to_keep in zip(calls, uploaded, sent, kept, strict=True):
                inputs |= self._gather(call.inputs)
                call.program.enqueue(inputs, _moved(to_send, out) | to_keep)
            host = self._host_out.at_least(sent_size)
            self._driver.memcpy_dtoh_async(host.view(0, sent_size), out, self.stream.last)
            self._wait()
            return [
                {name: _view(host, binding).copy() for name, binding in to_send.items()}
                | {name: self._items(binding, block) for name, binding in to_keep.items()}
                for to_send, to_keep in zip(sent, kept, strict=True)
            ]

    def holds(self, tensor: object) -> bool:
        return isinstance(tensor, DeviceTensor) and tensor.lane is self

    def fetch(self, tensor: DeviceTensor) -> Array:
        whole = Binding(0, tensor.shape, tensor.dtype)
        with self._turn():
            host = self._host_out.at_least(_size(whole))
            for address, offset, size in _pieces(tensor):
                self._driver.memcpy_dtoh_async(host.view(offset, size), address, self.stream.last)
            self._wait()
            return _view(host, whole).copy()

    def put(self, tensor: Tensor, addresses: Sequence[int]) -> None:
        """Queue a copy of a float32 tensor to each address."""
        if isinstance(tensor, DeviceTensor) and self.holds(tensor):
            with self._turn():
                for address in addresses:
                    self._copy(tensor, address)
            return
        array = np.ascontiguousarray(tensor, np.float32)
        with self._turn():
            # The outbox is free again after any wait, when its copies are done.
            if self._outbox_used + array.nbytes > self._outbox.at_least(array.nbytes).size:
                self._wait()
            staged = self._outbox.at_least(array.nbytes).view(self._outbox_used, array.nbytes)
            self._outbox_used += _aligned(array.nbytes)
            staged[:] = array.reshape(-1).view(np.uint8)
            for address in addresses:
                self._driver.memcpy_htod_async(address, staged, self.stream.last)

    def take_square(self, address: int, shape: Shape, picks: Sequence[int]) -> None:
        """Queue array[:, picks][:, :, picks] in place, for (count, side, side, bytes)."""
        (count, side, _, cell), new = shape, len(picks)
        with self._turn():
            scratch = self._scratch.at_least(count * side * new * cell).address
            self._take(address, scratch, (count * side, side, cell), picks)
            self._take(scratch, address, (count, side, new * cell), picks)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        with self._lock, self._device.active():
            yield

    def _wait(self) -> None:
        self.stream.last.synchronize()
        self._outbox_used = 0

    def _upload(self, batches: list[Mapping[str, Any]]) -> list[dict[str, Binding]]:
        places, size = _pack(_open(batch, np.ndarray) for batch in batches)
        host, address = self._host_in.at_least(size), self._in.at_least(size).address
        for batch, bindings in zip(batches, places, strict=True):
            for name, binding in bindings.items():
                _view(host, binding)[...] = batch[name]
        self._driver.memcpy_htod_async(address, host.view(0, size), self.stream.last)
        return [_moved(bindings, address) for bindings in places]

    def _gather(self, inputs: Mapping[str, Any]) -> dict[str, Binding]:
        """Each call may use the same scratch memory, since the last one's run is queued ahead."""
        (places,), size = _pack([_open(inputs, DeviceTensor)])
        places = _moved(places, self._scratch.at_least(size).address) if size else {}
        for name, binding in places.items():
            self._copy(inputs[name], binding.address)
        return places

    def _copy(self, tensor: DeviceTensor, target: int) -> None:
        for address, offset, size in _pieces(tensor):
            self._driver.memcpy_dtod_async(target + offset, address, size, self.stream.last)

    def _take(self, source: int, target: int, shape: Shape, picks: Sequence[int]) -> None:
        """target = source[:, picks], for a source of (lines, items, bytes)."""
        copy = self._driver.Memcpy2D()
        copy.height, items, copy.width_in_bytes = shape
        copy.src_pitch, copy.dst_pitch = items * shape[2], len(picks) * shape[2]
        for index, pick in enumerate(picks):
            copy.set_src_device(source + pick * shape[2])
            copy.set_dst_device(target + index * shape[2])
            copy(self.stream.last)

    def _lease(self, size: int) -> "_Lease":
        """Memory for outputs that stay. It returns to the pool when the last of them is dropped."""
        if not size:
            return _Lease(0)
        free = self._free_blocks
        block = free.pop() if free else None
        if block is None or block.size < size:
            block = DeviceMemory(self._device, _capacity(size, _LEAST_BLOCK))
        lease = _Lease(block.address)
        weakref.finalize(lease, free.append, block)
        return lease

    def _items(self, batch: Binding, owner: object) -> list[DeviceTensor]:
        step = _size(batch) // batch.shape[0]
        return [
            DeviceTensor(self, owner, [batch.address + index * step], batch.shape[1:], batch.dtype)
            for index in range(batch.shape[0])
        ]


@dataclass(eq=False)
class _Lease:
    address: int


class _Buffer(Generic[Memory]):
    """Allocated on first use, and again only if it proves too small."""

    def __init__(self, device: Device, kind: type[Memory]) -> None:
        self._device = device
        self._kind: type[Memory] = kind
        self._memory: Memory | None = None

    def at_least(self, size: int) -> Memory:
        if self._memory is None or self._memory.size < size:
            self._memory = None  # freed first, once the queued work is done with it
            self._memory = self._kind(self._device, _capacity(size, _LEAST_BUFFER))
        return self._memory


def _capacity(size: int, least: int) -> int:
    return max(1 << (size - 1).bit_length(), least)


def _aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


def _size(tensor: Binding | DeviceTensor) -> int:
    return math.prod(tensor.shape) * np.dtype(tensor.dtype).itemsize


def _pieces(tensor: DeviceTensor) -> Iterator[tuple[int, int, int]]:
    """The address of each, its offset in the whole, and its size."""
    size = _size(tensor) // max(len(tensor.pieces), 1)
    return ((address, index * size, size) for index, address in enumerate(tensor.pieces))


def _open(tensors: Mapping[str, Any], kind: type) -> dict[str, Binding]:
    chosen: dict[str, Any] = {name: one for name, one in tensors.items() if isinstance(one, kind)}
    return {name: Binding(0, one.shape, str(one.dtype)) for name, one in chosen.items()}


def _only(outputs: Mapping[str, Binding], keep: str | None, kept: bool) -> dict[str, Binding]:
    return {name: binding for name, binding in outputs.items() if (name == keep) == kept}


def _pack(groups: Iterable[Mapping[str, Binding]]) -> tuple[list[dict[str, Binding]], int]:
    """Lay tensors out one after another from address 0; also the size of them all."""
    packed: list[dict[str, Binding]] = []
    size = 0
    for group in groups:
        packed.append({})
        for name, binding in group.items():
            packed[-1][name] = binding._replace(address=size)
            size += _aligned(_size(binding))
    return packed, size


def _moved(bindings: Mapping[str, Binding], base: int) -> dict[str, Binding]:
    return {name: one._replace(address=base + one.address) for name, one in bindings.items()}


def _view(host: PinnedMemory, binding: Binding) -> Array:
    return host.view(binding.address, _size(binding)).view(binding.dtype).reshape(binding.shape)
