"""The crop STM: a space-time memory network that sees only a crop around each object."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from masktrail.arrays import Array, Bools, Floats, Image, Ints
from masktrail.backends.base import Backend, Bank, Runner, Tensor, square_of
from masktrail.boxes import box_intersections
from masktrail.cores import side_by_side
from masktrail.crops import (
    CROP_SIZES,
    cut,
    cut_mask,
    filled,
    from_window,
    to_window,
    windows_around,
)
from masktrail.errors import InputError
from masktrail.masks.candidate import EVEN_ODDS, Candidate
from masktrail.masks.exposure import exposed
from masktrail.masks.propagator import Search
from masktrail.masks.taken import Taken
from masktrail.models.folder import weights_digest
from masktrail.models.store import load_graph
from masktrail.patch import Patch
from masktrail.result import Origin

STRIDE = 8  # crop pixels to a memory token
ENTRY_WIDTH = 64
THIN, THIN_SIZES = "thin", (64, 96)  # a folder with a thinner copy, and the crops that it takes
# Threads that share less work than this mostly wait for each other.
_SHARED_FROM, _CROWD_PIXELS = 192, 100_000  # a crop's size, and the pixels of all in a call
_CLAIM_STEPS = 12  # to one unit of a logit
_SMALLEST_SIDE = 2.0
_BOX, _OWN, _OTHERS = range(3)  # the priors of propagation


class _Batch(NamedTuple):
    """Objects of one crop size."""

    which: Ints  # their places in the call
    boxes: Floats
    windows: Floats
    crops: Array


class CropStm:
    sees_whole_frame = False

    def __init__(self, backend: Backend, folder: Path, threads: int) -> None:
        self._backend, self._load = backend, partial(load_graph, folder=folder, threads=threads)
        # Thin networks save time only on a CPU, and `precision=fp32` asks for the best there is.
        thin = backend.precision == "int8" and (folder / THIN).is_dir()
        # A GPU takes all batches at once.
        self._threads = threads if backend.host is backend else 1
        loaded = cache(partial(load_graph, backend))

        def load(graph: str, size: int) -> Runner:
            own = folder / THIN if thin and size in THIN_SIZES else folder
            shared = self._threads if size >= _SHARED_FROM else 1
            return loaded(own, graph, threads=shared, reads_banks=graph == "propagate")

        self._propagate = {size: load("propagate", size) for size in CROP_SIZES}
        self._segment = {size: load("segment", size) for size in CROP_SIZES}
        self.fingerprint = weights_digest(folder)

    @cached_property
    def _memorise(self) -> Runner:
        # It runs once for an object, which is not worth an engine for each crop size.
        return self._load(self._backend.host, graph="memorise")

    @cached_property
    def _memorise_many(self) -> Runner:
        """For a detector that makes masks, whose every object needs it on every keyframe."""
        if self._backend.host is self._backend:
            return self._memorise
        runner = self._load(self._backend, graph="memorise")
        for size in CROP_SIZES:
            most = self._most(size)
            runner.prepare({"crops": (most, size, size, 3), "priors": (most, 1, size, size)})
        return runner

    def prepare(self, slots: int) -> None:
        for size in CROP_SIZES:
            most = self._most(size)
            crops, memory = (most, size, size, 3), (most, slots, *self.entry_shape(size))
            self._propagate[size].prepare(
                {"crops": crops, "priors": (most, 3, size, size), "memory": memory}
            )
            self._segment[size].prepare({"crops": crops, "priors": (most, 1, size, size)})

    def entry_shape(self, size: int) -> tuple[int, ...]:
        return (size // STRIDE) ** 2, ENTRY_WIDTH

    def refit(self, entry: Tensor, size: int) -> Tensor:
        side = math.isqrt(entry.shape[0])
        if side == size // STRIDE:
            return entry
        return np.asarray(entry)[square_of(_nearest(side, size), side)]

    def refit_row(self, bank: Bank, row: int, old_size: int, size: int) -> None:
        side = old_size // STRIDE
        bank.resample(row, side, _nearest(side, size))

    def propagate(self, image: Image, search: Search) -> list[Candidate]:
        batches = self._batches(image, search.boxes, search.sizes)
        inputs = (self._propagation_inputs(search, batch) for batch in batches)
        candidates, answers = [], self._run(self._propagate, inputs, "entry")
        for batch, found in zip(batches, answers, strict=True):
            boxes = from_window(found["box"], batch.windows)
            boxes[:, 2:] = np.maximum(boxes[:, 2:], boxes[:, :2] + _SMALLEST_SIDE)
            confidences = np.sqrt(found["visible"] * found["quality"])
            candidates += _candidates("propagated", image, batch, boxes, confidences, found)
        return _in_order(batches, candidates)

    def segment(self, image: Image, boxes: Floats, sizes: Ints) -> list[Candidate]:
        batches = self._batches(image, boxes, sizes)
        inputs = (
            {"crops": exposed(batch.crops), "priors": _filled(batch)[:, None]} for batch in batches
        )
        candidates = []
        for batch, found in zip(batches, self._run(self._segment, inputs), strict=True):
            confidences = np.sqrt(found["quality"])
            candidates += _candidates("detected", image, batch, batch.boxes, confidences, found)
        return _in_order(batches, candidates)

    def take_masks(
        self, image: Image, boxes: Floats, masks: Sequence[Patch], sizes: Ints
    ) -> list[Candidate]:
        # Appearance and quality stay those of our own mask for the box: only `segment` gives an
        # appearance, and the quality head takes any hard-edged mask for perfect.
        candidates = self.segment(image, boxes, sizes)
        batches = self._batches(image, boxes, sizes)
        inputs = [
            {"crops": exposed(batch.crops), "priors": _priors(batch, masks)} for batch in batches
        ]
        results = self._memorise_many.run_all(inputs)
        for batch, given, found in zip(batches, inputs, results, strict=True):
            for index, place in enumerate(batch.which.tolist()):
                if masks[place].area:
                    rough = replace(
                        candidates[place],
                        crop_mask=given["priors"][index, 0] > 0,
                        entry=found["entry"][index],
                        verdict=found["verdict"][index],
                    )
                    candidates[place] = Taken.of(rough, masks[place])
        return candidates

    def memorise(self, crop: Array, mask: Bools, place: Floats) -> Floats:
        priors = mask[None, None].view(np.uint8)
        entry: Floats = self._memorise.run({"crops": exposed(crop[None]), "priors": priors})[
            "entry"
        ][0]
        return entry

    def point_at(self, image: Image, points: Floats, on_object: Bools) -> Bools:
        raise InputError("points need the accurate preset; with this one, give a box or a mask")

    def adopt(self, image: Image, mask: Bools, size: int) -> Candidate:
        patch = Patch.around(mask)
        (batch,) = self._batches(image, patch.box[None], np.array([size]))
        priors = _priors(batch, [patch])
        found = self._memorise.run({"crops": exposed(batch.crops), "priors": priors})
        found["logits"] = priors - np.float32(0.5)
        (rough,) = _candidates("detected", image, batch, batch.boxes, np.ones(1), found)
        return Taken.of(rough, patch)

    def _run(
        self,
        runners: Mapping[int, Runner],
        batches: Iterable[Mapping[str, Any]],
        keep: str | None = None,
    ) -> list[dict[str, Any]]:
        """Each batch goes to the runner for its crop size."""

        def runner_for(batch: Mapping[str, Any]) -> Runner:
            return runners[batch["crops"].shape[1]]

        batches = list(batches)
        pixels = sum(math.prod(batch["crops"].shape[:3]) for batch in batches)
        if self._threads > 1 and pixels > _CROWD_PIXELS:
            calls = [partial(runner_for(batch).run, batch) for batch in batches]
            return side_by_side(calls, self._threads)
        groups = groupby(batches, runner_for)
        return [found for runner, group in groups for found in runner.run_all(group, keep)]

    def _most(self, size: int) -> int:
        return max(self._backend.batch_pixels // size**2, 1)

    def _batches(self, image: Image, boxes: Floats, sizes: Ints) -> list[_Batch]:
        batches = []
        for size in sorted(set(sizes.tolist())):
            alike, most = np.flatnonzero(sizes == size), self._most(size)
            for start in range(0, len(alike), most):
                which = alike[start : start + most]
                windows = windows_around(boxes[which])
                batches.append(_Batch(which, boxes[which], windows, _crops(image, windows, size)))
        return batches

    def _propagation_inputs(self, search: Search, batch: _Batch) -> dict[str, Tensor]:
        rows, size = search.rows[batch.which], batch.crops.shape[1]
        # Cutting the last frame's masks here moves them as each box is expected to move.
        last_boxes = search.last_boxes[batch.which]
        last_windows = from_window(to_window(batch.windows, batch.boxes), last_boxes)
        priors = np.zeros((len(rows), 3, size, size), np.uint8)
        priors[:, _BOX] = _filled(batch)
        masks = list(search.last_masks.items())
        extents = np.array([patch.corners for _, patch in masks], float).reshape(-1, 4)
        for index, place in np.argwhere(box_intersections(last_windows, extents)).tolist():
            row, patch = masks[place]
            window = last_windows[index] - (patch.x, patch.y, patch.x, patch.y)
            pixels = cut(patch.mask.view(np.uint8), window, (size, size), cv2.INTER_NEAREST)
            priors[index, _OWN if row == rows[index] else _OTHERS] |= pixels
        memory = search.bank.read(rows, self.entry_shape(size)[0])
        return {"crops": exposed(batch.crops), "priors": priors, "memory": memory}


def _nearest(side: int, size: int) -> Ints:
    """Tokens are read by likeness, not by place, so dropping or repeating some will do."""
    new = size // STRIDE
    return (np.arange(new) * 2 + 1) * side // (2 * new)


def _filled(batch: _Batch) -> Array:
    return filled(to_window(batch.boxes, batch.windows), batch.crops.shape[1])


def _priors(batch: _Batch, masks: Sequence[Patch]) -> Array:
    """(N, 1, size, size) uint8: the masks as the crops show them."""
    priors = np.zeros((len(batch.which), 1, *batch.crops.shape[1:3]), np.uint8)
    for prior, window, place in zip(priors, batch.windows, batch.which.tolist(), strict=True):
        if (patch := masks[place]).area:
            prior[0] = cut_mask(patch, window, prior.shape[1:])
    return priors


def _in_order(batches: list[_Batch], candidates: list[Candidate]) -> list[Candidate]:
    places = [place for batch in batches for place in batch.which.tolist()]
    by_place = dict(zip(places, candidates, strict=True))
    return [by_place[place] for place in range(len(places))]


def _crops(image: Array, windows: Floats, size: int) -> Array:
    return np.array([cut(image, window, (size, size)) for window in windows])


def _candidates(
    origin: Origin,
    image: Image,
    batch: _Batch,
    boxes: Floats,
    confidences: Floats,
    found: Mapping[str, Array],
) -> list[Candidate]:
    claims = (found["logits"][:, 0] * _CLAIM_STEPS + (EVEN_ODDS + 1)).clip(0, 255).astype(np.uint8)
    return [
        Candidate(
            origin=origin,
            frame_size=(image.shape[0], image.shape[1]),
            window=batch.windows[index],
            crop=batch.crops[index],
            crop_mask=claims[index] > EVEN_ODDS,
            claims=claims[index],
            box=boxes[index],
            confidence=float(confidences[index]),
            quality=float(found["quality"][index]),
            entry=found["entry"][index],
            verdict=found["verdict"][index],
            appearance=found["appearance"][index] if "appearance" in found else None,
        )
        for index in range(len(boxes))
    ]
