"""Replay a training step as a CUDA graph: small networks spend most of a step launching kernels."""

from collections import Counter
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

import torch

Variant = TypeVar("Variant", bound=Hashable)
Output = TypeVar("Output")

_PLAIN_RUNS = 2  # for cuDNN to choose its kernels and the optimiser to make its state


class Replayed(Generic[Variant, Output]):
    """`step` must launch the same kernels for the same variant. A replay reuses its output."""

    def __init__(self, step: Callable[[Variant], Output]) -> None:
        self._step = step
        self._runs: Counter[Variant] = Counter()
        self._graphs: dict[Variant, tuple[torch.cuda.CUDAGraph, Output]] = {}

    def __call__(self, variant: Variant) -> Output:
        self._runs[variant] += 1
        if self._runs[variant] <= _PLAIN_RUNS:
            return self._step(variant)
        if variant not in self._graphs:
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                self._graphs[variant] = graph, self._step(variant)
        graph, output = self._graphs[variant]
        graph.replay()
        return output
