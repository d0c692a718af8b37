"""The memory bank, on the device."""

import numpy as np

from masktrail.arrays import Array, Ints
from masktrail.backends.base import Shape, Tensor
from masktrail.backends.gpu.device import Device, DeviceMemory
from masktrail.backends.gpu.lane import DeviceTensor, Lane

_FLOAT = 4  # bytes
_BLOCK_ROWS = 128  # the lowest rows are taken first, so most streams never need a second block


class DeviceBank:
    """An object's slots lie packed at the start of its row, so that one copy reads them all."""

    def __init__(self, device: Device, lane: Lane, objects: int, slots: int, entry: Shape) -> None:
        self._lane, self._objects, self._slots = lane, objects, slots
        self._tokens, self._width = entry
        self._row_size = slots * self._tokens * self._width * _FLOAT
        self._device = device
        self._blocks: list[DeviceMemory] = []
        self._add_block()

    def read(self, rows: Ints, tokens: int) -> DeviceTensor:
        pieces = [self._address(row, 0, tokens) for row in rows.tolist()]
        shape = (len(rows), self._slots, tokens, self._width)
        return DeviceTensor(self._lane, self._blocks, pieces, shape)

    def fetch(self, row: int, tokens: int) -> Array:
        entries: Array = np.asarray(self.read(np.array([row]), tokens))[0]
        return entries

    def write(self, row: int, slots: list[int], entry: Tensor) -> None:
        if entry.shape[1:] != (self._width,):
            raise ValueError(f"expected an entry of (tokens, {self._width}), got {entry.shape}")
        self._lane.put(entry, [self._address(row, slot, entry.shape[0]) for slot in slots])

    def resample(self, row: int, side: int, picks: Ints) -> None:
        address = self._address(row, 0, max(side, len(picks)) ** 2)
        shape = (self._slots, side, side, self._width * _FLOAT)
        self._lane.take_square(address, shape, picks.tolist())

    def close(self) -> None:
        for block in self._blocks:
            block.release()

    def _add_block(self) -> None:
        rows = min(self._objects - len(self._blocks) * _BLOCK_ROWS, _BLOCK_ROWS)
        self._blocks.append(DeviceMemory(self._device, rows * self._row_size))

    def _address(self, row: int, slot: int, tokens: int) -> int:
        """A plain int, as PyCUDA takes no NumPy one. The GPU itself checks no bounds."""
        if not (0 <= row < self._objects and 0 <= slot < self._slots and tokens <= self._tokens):
            raise IndexError(f"the bank has no slot {slot} of {tokens} tokens in row {row}")
        block, place = divmod(row, _BLOCK_ROWS)
        while len(self._blocks) <= block:
            self._add_block()
        offset = place * self._row_size + slot * tokens * self._width * _FLOAT
        return self._blocks[block].address + int(offset)
