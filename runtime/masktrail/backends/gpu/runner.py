"""A graph on the GPU."""

import threading
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from masktrail.arrays import Array
from masktrail.backends.base import Shape
from masktrail.backends.gpu.lane import Call, Lane
from masktrail.backends.gpu.model_file import ModelFile, Variant
from masktrail.backends.gpu.program import Binding, Compiler, Program
from masktrail.errors import InputError

_MOST_PROGRAMS = 8  # each holds the weights, and a long run may meet many shapes of frame


class GpuRunner:
    """It has a program for each shape of input, and only the batch is free within one."""

    def __init__(self, file: ModelFile, compiler: Compiler, lane: Lane, halved: bool) -> None:
        self.inputs, self.outputs, self.metadata = file.inputs, file.outputs, file.metadata
        self._file, self._compiler, self._lane, self._halved = file, compiler, lane, halved
        self._programs: dict[tuple[Shape, ...], tuple[int, Program]] = {}
        self._compiling = threading.Lock()

    def prepare(self, shapes: Mapping[str, Shape]) -> None:
        self._program(shapes)

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        return self.run_all([inputs])[0]

    def run_all(
        self, batches: Iterable[Mapping[str, Any]], keep: str | None = None
    ) -> list[dict[str, Any]]:
        return self._lane.run([self._call(batch) for batch in batches], keep)

    def _call(self, batch: Mapping[str, Any]) -> Call:
        inputs = {
            name: tensor if self._lane.holds(tensor) else np.asarray(tensor)
            for name, tensor in batch.items()
        }
        given = {name: str(tensor.dtype) for name, tensor in inputs.items()}
        expected = {name: port.dtype for name, port in self.inputs.items()}
        if given != expected:
            raise InputError(f"expected the inputs {expected}, got {given}")
        shapes = {name: tensor.shape for name, tensor in inputs.items()}
        program, count = self._program(shapes), self._batch(shapes)
        outputs = {
            name: Binding(0, shape, self.outputs[name].dtype)
            for name, shape in program.output_shapes(count).items()
        }
        return Call(program, inputs, outputs)

    def _program(self, shapes: Mapping[str, Shape]) -> Program:
        batch, key = self._batch(shapes), tuple(shapes[name][1:] for name in self.inputs)
        # Without the lock, so that one camera's first frame does not stop the others.
        if (known := self._programs.get(key)) and known[0] >= batch:
            return known[1]
        with self._compiling:
            if not (known := self._programs.get(key)) or known[0] < batch:
                plain = {name: tuple(map(int, shapes[name])) for name in self.inputs}
                variant = Variant(self._file, plain, self._halved)
                known = batch, self._compiler.compile(variant, self._lane.stream)
                self._programs[key] = known
                if len(self._programs) > _MOST_PROGRAMS:
                    del self._programs[next(iter(self._programs))]
            return known[1]

    def _batch(self, shapes: Mapping[str, Shape]) -> int:
        sizes = {shape[0] for shape in shapes.values()}
        if len(sizes) != 1 or 0 in sizes:
            raise InputError(f"expected inputs of one batch that is not empty, got {dict(shapes)}")
        return int(sizes.pop())
