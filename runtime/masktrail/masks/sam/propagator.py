"""SAM 2.1 behind the propagator's contract: one image pass, which all objects read."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from masktrail.arrays import Array, Bools, Floats, Image, Ints
from masktrail.backends.base import Backend, Bank, Tensor
from masktrail.crops import cut, to_window
from masktrail.masks.candidate import EVEN_ODDS, Candidate
from masktrail.masks.propagator import Search
from masktrail.masks.propagator_settings import PropagatorSettings
from masktrail.masks.sam.candidates import (
    appearance_of,
    candidate_of,
    frame_scale,
    mask_over,
    with_mask,
)
from masktrail.masks.sam.entries import entry_shape, slot_ages
from masktrail.masks.sam.network import Guesses, Maps, Network
from masktrail.masks.sam.readings import Reading, nearest, surest, unambiguous, widest
from masktrail.masks.sam.windows import Window
from masktrail.models.folder import weights_digest
from masktrail.patch import NO_MASK, Patch

_CORNER_LABELS = (2, 3)
_MOST_WIDENINGS = 2
_GREY = 118


class Sam:
    sees_whole_frame = True

    def __init__(
        self, backend: Backend, folder: Path, settings: PropagatorSettings, threads: int
    ) -> None:
        self._network = Network(backend, folder, settings.size, threads)
        self._whole = Window.whole(self._network.side)
        # A GPU needs an engine for each shape of window, and has time for whole frames.
        self._in_windows = settings.windows and not self._network.on_gpu
        self._no_entry = np.zeros(entry_shape(self._network.side), np.float32)
        self.fingerprint = f"{weights_digest(folder)} at {settings.size}"

    def prepare(self, slots: int) -> None:
        self._network.prepare(slots)

    def entry_shape(self, size: int) -> tuple[int, ...]:
        return self._no_entry.shape

    def refit(self, entry: Tensor, size: int) -> Tensor:
        return entry

    def refit_row(self, bank: Bank, row: int, old_size: int, size: int) -> None:
        """Entries are made from the image pass, so they suit crops of any size."""

    def propagate(self, image: Image, search: Search) -> list[Candidate]:
        if not len(search.rows):
            return []
        maps, scale = self._network.encode(image), frame_scale(image)
        expected = _hull(search.boxes, search.last_boxes) / scale
        found = self._recall(maps, search, expected)
        readings = [surest(guesses) for guesses in found]
        seen = [
            i for i, own in enumerate(readings) if found[i].presence > 0 and own.box is not None
        ]
        entries = dict(zip(seen, self._entries(maps, [readings[i] for i in seen]), strict=True))
        candidates: list[Candidate] = []
        for index, (guesses, reading) in enumerate(zip(found, readings, strict=True)):
            if index in entries and reading.box is not None:
                box, entry = reading.box * scale, entries[index]
                confidence = math.sqrt(reading.quality / (1 + math.exp(-guesses.presence)))
            else:
                reading = replace(reading, logits=np.full_like(reading.logits, -1))
                box, entry, confidence = search.boxes[index].copy(), self._no_entry, 0.0
            size = int(search.sizes[index])
            candidates.append(
                candidate_of("propagated", image, reading, box, size, confidence, entry)
            )
        return candidates

    def segment(self, image: Image, boxes: Floats, sizes: Ints) -> list[Candidate]:
        return self.take_masks(image, boxes, [NO_MASK] * len(boxes), sizes)

    def take_masks(
        self, image: Image, boxes: Floats, masks: Sequence[Patch], sizes: Ints
    ) -> list[Candidate]:
        if not len(boxes):
            return []
        maps, shares = self._network.encode(image), boxes / frame_scale(image)
        found = self._in_boxes(maps, shares)
        readings, soft_masks = [], []
        for guesses, patch in zip(found, masks, strict=True):
            if patch.area:
                given = mask_over(guesses.window, patch, frame_scale(image))
                readings.append(nearest(guesses, given))
            else:
                readings.append(unambiguous(guesses))
                given = readings[-1].soft_mask(guesses.window) > EVEN_ODDS
            soft_masks.append(given * np.uint8(255))  # SAM was trained on hard masks from prompts
        windows, pointers = [own.window for own in readings], [own.pointer for own in readings]
        entries = self._network.memorise(maps, windows, soft_masks, pointers)
        candidates: list[Candidate] = []
        for index, (reading, patch) in enumerate(zip(readings, masks, strict=True)):
            confidence, size = math.sqrt(reading.quality), int(sizes[index])
            own = candidate_of(
                "detected", image, reading, boxes[index], size, confidence, entries[index]
            )
            own.appearance = appearance_of(maps["features"], reading.window, soft_masks[index])
            candidates.append(with_mask(own, patch) if patch.area else own)
        return candidates

    def point_at(self, image: Image, points: Floats, on_object: Bools) -> Bools:
        prompt = np.column_stack([(points + 0.5) / frame_scale(image)[:2], on_object])
        (guesses,) = self._network.segment(self._network.encode(image), [self._whole], prompt[None])
        reading = widest(guesses) if len(points) == 1 else unambiguous(guesses)
        return np.asarray(cv2.resize(reading.logits, image.shape[1::-1]) > 0)

    def adopt(self, image: Image, mask: Bools, size: int) -> Candidate:
        patch = Patch.around(mask)
        (found,) = self.take_masks(image, patch.box[None], [patch], np.array([size]))
        return replace(found, confidence=1.0, quality=1.0)

    def memorise(self, crop: Array, mask: Bools, place: Floats) -> Floats:
        """The crop is put back where it was cut, on a grey frame."""
        size = self._network.size
        frame = to_window(self._whole.box, place) * len(crop)
        shown = cut(np.ones(mask.shape, np.uint8), frame, (size, size))[..., None]
        image = np.where(shown, cut(crop, frame, (size, size)), np.uint8(_GREY))
        pixels = cut(mask * np.uint8(255), frame, (size, size)) > EVEN_ODDS
        patch = Patch.around(pixels)
        box = patch.box if patch.area else place * size
        (found,) = self.take_masks(image, box[None], [patch], np.array([len(crop)]))
        return np.asarray(found.entry)

    def _window(self, box: Floats) -> Window:
        return Window.around(box, self._whole.side) if self._in_windows else self._whole

    def _recall(self, maps: Maps, search: Search, expected: Floats) -> list[Guesses]:
        """A mask that runs out of its window is looked for again, in a wider one."""
        found: dict[int, Guesses] = {}
        boxes = dict(enumerate(expected))
        ages = slot_ages(slots=search.bank.read(search.rows[:1], tokens=1).shape[1])
        for _ in range(1 + _MOST_WIDENINGS):
            windows, rows = list(map(self._window, boxes.values())), search.rows[list(boxes)]
            answers = self._network.propagate(maps, windows, rows, search.bank, ages)
            found |= zip(boxes, answers, strict=True)
            boxes = {
                index: own.window.box
                for index, own in zip(boxes, answers, strict=True)
                if own.presence > 0 and own.window.cuts_off(surest(own).logits > 0)
            }
            if not boxes:
                break
        return list(found.values())

    def _in_boxes(self, maps: Maps, boxes: Floats) -> list[Guesses]:
        labels = np.broadcast_to(np.array(_CORNER_LABELS)[:, None], (len(boxes), 2, 1))
        points = np.concatenate([boxes.clip(0, 1).reshape(-1, 2, 2), labels], axis=2)
        return self._network.segment(maps, list(map(self._window, boxes)), points)

    def _entries(self, maps: Maps, readings: list[Reading]) -> list[Floats]:
        windows = [self._window(own.box) for own in readings if own.box is not None]
        masks = [own.soft_mask(window) for own, window in zip(readings, windows, strict=True)]
        return self._network.memorise(maps, windows, masks, [own.pointer for own in readings])


def _hull(first: Floats, second: Floats) -> Floats:
    return np.hstack([np.minimum(first, second)[:, :2], np.maximum(first, second)[:, 2:]])
