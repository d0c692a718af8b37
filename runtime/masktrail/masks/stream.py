"""The masks of one stream: their memory, and their way through each frame."""

from collections.abc import Mapping
from functools import partial
from itertools import compress

import numpy as np

from masktrail.arrays import Floats, Image, Ints
from masktrail.backends.base import Backend
from masktrail.boxes import box_intersections, box_sizes
from masktrail.detections import Detections
from masktrail.masks.budget import CropBudget
from masktrail.masks.candidate import Candidate
from masktrail.masks.evidence import gather_cues
from masktrail.masks.flow import Flowed
from masktrail.masks.held import Held
from masktrail.masks.memory import Memory
from masktrail.masks.prompts import Prompt, Prompts
from masktrail.masks.propagator import Propagator, Search
from masktrail.masks.rivalry import distinct_masks, divide
from masktrail.masks.search import Seeker, cover_mask
from masktrail.masks.selection import Pair, Selector, blended
from masktrail.masks.settings import MaskSettings
from masktrail.masks.shortcuts import Shortcuts
from masktrail.patch import NO_MASK, Patch
from masktrail.record import Record
from masktrail.state.tracks import forget_looks
from masktrail.tracking.cues import Cues
from masktrail.tracking.tracks import Matches, Tracks

_STRAYED_IOU = 0.5
_SOUND_QUALITY = 0.6
_WHOLE_SHARE = 0.8
_TRUSTED = 0.6  # confidence


class MaskStream:
    """Call `propagate`, on keyframes `segment`, `cues` and `select`, and then `settle`."""

    def __init__(
        self,
        settings: MaskSettings,
        tracks: Tracks,
        size: tuple[int, int],
        propagator: Propagator,
        selector: Selector,
        backend: Backend,
    ) -> None:
        self.size = size
        self.budget = CropBudget(settings, len(tracks.boxes))
        self._settings, self._tracks = settings, tracks
        self._propagator, self._selector = propagator, selector
        self._memory = Memory(settings, len(tracks.boxes), propagator, backend)
        self._shortcuts = Shortcuts(settings, tracks, self.budget)
        self._last_boxes = tracks.boxes.copy()
        self._last_areas = np.zeros(len(tracks.boxes), np.int64)
        self._prompts = Prompts()
        self._seeker = Seeker(tracks)
        # Of the frame in progress:
        self._chosen: dict[int, Candidate] = {}
        self._vouched: set[int] = set()
        self.shown: dict[int, Patch] = {}  # by row; replaced, never changed

    def start(self, row: int, image: Image, box: Floats, mask: Patch | None) -> None:
        """Remember an object added by hand. If the next frame is this image, it gets this mask."""
        rows, self.budget.unrest[row] = self._searched(), 0
        sizes = self.budget.for_tracks(rows, self._tracks.boxes[rows], np.zeros_like(rows))
        prompt = Prompt(box, mask, sizes[rows == row].item())
        self._prompts.add(row, image, prompt)
        candidate = prompt.candidate(image, self._propagator)
        self._memory.seed(row, candidate)
        self._shortcuts.forget(row)
        self._chosen[row], self.shown = candidate, self.shown | {row: candidate.patch}
        self._last_boxes[row], self._seeker.open_sizes[row] = box, box_sizes(box)

    def propagate(self, image: Image, keyframe: bool) -> tuple[Ints, Floats, Floats]:
        """Rows that were looked for, their boxes, and the confidence in each."""
        tracks, rows = self._tracks, self._searched()
        sizes = self.budget.for_tracks(rows, tracks.boxes[rows], self._memory.sizes[rows])
        self._memory.resize(rows, sizes)
        spared = self._shortcuts.spared(image, rows, keyframe, self._last_boxes, self.shown)
        found = self._found(image, self._shortcuts.due(rows, spared)) | spared
        found = dict(sorted(found.items()))
        seen = [row for row in found if not isinstance(found[row], Held)]
        self._note_unrest({row: found[row] for row in seen})
        for row, prompt in self._prompts.take(image).items():
            if row in found:
                found[row] = prompt.candidate(image, self._propagator)

        self._chosen, self._vouched = found, set()
        sure = tracks.settings.visible_confidence
        self._paint([row for row in found if found[row].confidence >= sure and tracks.ids[row]])
        for row, patch in self.shown.items():
            # A mask that another object has mostly won was on that object, or is behind it.
            found[row].confidence *= (patch.area / max(found[row].patch.area, 1)) ** 0.5
        boxes = np.array([found[row].box for row in seen]).reshape(-1, 4)
        return np.array(seen, np.int64), boxes, np.array([found[row].confidence for row in seen])

    def segment(self, image: Image, detections: Detections) -> tuple[Detections, list[Candidate]]:
        """The detections that are no duplicates, and their masks. Any thread may call it."""
        boxes, sizes = detections.boxes, self.budget.for_boxes(detections.boxes)
        if detections.masks is None:
            detected = self._propagator.segment(image, boxes, sizes)
        else:
            detected = self._propagator.take_masks(image, boxes, detections.masks, sizes)
        patches = [item.patch for item in detected]
        distinct = distinct_masks(patches, detections.scores, detections.classes)
        return detections[distinct], list(compress(detected, distinct))

    def cues(
        self, detections: Detections, detected: list[Candidate], known: Mapping[int, Patch]
    ) -> Cues | None:
        """What masks tell association. `known` has the tracks' own in that frame, by row."""
        if not detected:
            return None
        tracks, rows = self._tracks, self._tracks.rows
        alike = (tracks.classes[rows, None] == detections.classes) | tracks.manual[rows, None]
        patches = [known.get(row, NO_MASK) for row in rows.tolist()]
        return gather_cues(patches, detected, alike, self._settings)

    def select(self, detected: list[Candidate], matches: Matches) -> None:
        tracks, pairs = self._tracks, {}
        for row, index, born in zip(
            matches.rows.tolist(), matches.detections, matches.born, strict=True
        ):
            if born:
                self._memory.seed(row, detected[index])
            if born or row not in self.shown:
                self._chosen[row] = detected[index]
            elif not tracks.manual[row]:  # what such an object is, only the user can say
                last_area = int(self._last_areas[row])
                pairs[row] = Pair(self._chosen[row], detected[index], last_area, tracks.scores[row])
        choices = self._selector(list(pairs.values()))
        for (row, pair), prefers_detected in zip(pairs.items(), choices, strict=True):
            self._chosen[row] = pair.detected if prefers_detected else pair.propagated
            if self._settings.selection == "blend":
                self._chosen[row] = blended(pair)
            if prefers_detected and _had_strayed(pair.propagated.patch, pair.detected):
                self._memory.seed(row, pair.detected)
        self._vouched = set(matches.rows[~tracks.manual[matches.rows]].tolist())
        self.shown = {}

    def absorb(
        self,
        moved: list[Candidate],
        matches: Matches,
        detected: list[Candidate],
        known: Mapping[int, Patch],
    ) -> None:
        """Take a late keyframe's masks, between two frames. `moved` has them where they are now.

        They are too old to be reported, but go into memory, and show where to look for an object
        that is new, was lost or has strayed.
        """
        tracks, vouched, leads = self._tracks, {}, {}
        for row, index, born in zip(
            matches.rows.tolist(), matches.detections, matches.born, strict=True
        ):
            afresh = born or (row in known and _had_strayed(known[row], detected[index]))
            if tracks.manual[row]:
                continue
            if afresh:
                self._memory.seed(row, moved[index])
                self._shortcuts.forget(row)
            else:
                vouched[row] = moved[index]
            if afresh or row not in self.shown:
                leads[row] = moved[index]
        self._memory.update(vouched, set(vouched), float(tracks.table.time))
        if leads:
            self._chosen |= leads
            self._paint(sorted(row for row in {*self.shown, *leads} if tracks.table.live[row]))
            self._last_boxes[list(leads)] = tracks.boxes[list(leads)]
            self._note_areas()

    def resize(self, size: tuple[int, int]) -> None:
        """Go on with frames of another size. Memory is in crops, so it holds."""
        scale = np.array(size[::-1]) / self.size[::-1]
        self.size, self._shortcuts = size, Shortcuts(self._settings, self._tracks, self.budget)
        self._last_boxes *= np.tile(scale, 2)
        self._seeker.open_sizes *= scale
        self._last_areas = (self._last_areas * scale.prod()).astype(np.int64)
        self._chosen, self.shown = {}, {}

    def settle(self, rows: Ints, time: float) -> tuple[list[Patch], list[Candidate | None]]:
        """The final masks of the rows that are reported, and the candidates they came from."""
        chosen = {row: self._chosen[row] for row in sorted(rows.tolist()) if row in self._chosen}
        if not chosen or chosen.keys() != self.shown.keys():
            self._paint(list(chosen))
        # An entry holds the whole mask, so one that lost many pixels would mislead.
        whole = {
            row: item
            for row, item in chosen.items()
            if not isinstance(item, Flowed)
            and self.shown[row].area >= _WHOLE_SHARE * item.patch.area
        }
        self._shortcuts.note(whole, [row for row in chosen if isinstance(chosen[row], Flowed)])
        self._memory.update(whole, self._vouched, time)
        self._memory.album.keep_only(self._tracks.rows)
        self._last_boxes = self._tracks.boxes.copy()
        self._note_areas()
        self._seeker.turn += 1
        patches = [self.shown.get(row, NO_MASK).copy() for row in rows.tolist()]
        return patches, [chosen.get(row) for row in rows.tolist()]

    def close(self) -> None:
        self._memory.close()

    def dump(self) -> Record:
        objects = {
            str(row): {
                "memory": self._memory.dump(row),
                "last_box": self._last_boxes[row].copy(),
                "unrest": self.budget.unrest[row],
                "last_area": self._last_areas[row],
                "open_size": self._seeker.open_sizes[row].copy(),
                "shortcuts": self._shortcuts.dump(row),
            }
            for row in self._tracks.rows.tolist()
        }
        return {
            "size": np.array(self.size),
            "weights": self._propagator.fingerprint,
            "turn": self._seeker.turn,
            "objects": objects,
            "shown": {str(row): dict(vars(patch)) for row, patch in self.shown.items()},
            "prompts": self._prompts.dump(),
        }

    def restore(self, saved: Record) -> None:
        """Into a new stream, whose tracks have been restored."""
        same_weights = saved["weights"] == self._propagator.fingerprint
        if not same_weights:
            forget_looks(self._tracks.table)
        for row in self._tracks.rows.tolist():
            own = saved["objects"][str(row)]
            self._memory.restore(row, own["memory"], same_weights)
            self._last_boxes[row], self._last_areas[row] = own["last_box"], own["last_area"]
            self._seeker.open_sizes[row], self.budget.unrest[row] = own["open_size"], own["unrest"]
            self._shortcuts.restore(row, own["shortcuts"])
        self._seeker.turn = saved["turn"]
        self.shown = {int(row): Patch(**patch) for row, patch in saved["shown"].items()}
        self._prompts.restore(saved["prompts"])

    def _searched(self) -> Ints:
        tracks, rows = self._tracks, self._tracks.rows
        frame = np.array([[0.0, 0.0, *self.size[::-1]]])
        inside = box_intersections(tracks.boxes[rows], frame)[:, 0] > 0
        recent = tracks.visible[rows] | (tracks.unseen_for[rows] <= self._settings.search_for)
        return rows[tracks.manual[rows] | (inside & recent & ~tracks.table.refuted[rows])]

    def _found(self, image: Image, rows: Ints) -> dict[int, Candidate]:
        tracks = self._tracks
        found = dict(zip(rows.tolist(), self._search(image, rows, tracks.boxes[rows]), strict=True))
        for row, item in found.items():
            look = partial(self._search_for, image, row)
            if tracks.manual[row] and self._propagator.sees_whole_frame:
                found[row] = self._seeker.look_everywhere(item, look)
            elif tracks.manual[row]:
                found[row] = self._seeker.look_again(row, item, look)
            elif item.confidence > _TRUSTED:
                cover_mask(item)
        return found

    def _search(self, image: Image, rows: Ints, boxes: Floats) -> list[Candidate]:
        memory, last_boxes = self._memory, self._last_boxes[rows]
        search = Search(rows, memory.sizes[rows], boxes, last_boxes, self.shown, memory.bank)
        return self._propagator.propagate(image, search)

    def _search_for(self, image: Image, row: int, boxes: Floats) -> list[Candidate]:
        return self._search(image, np.full(len(boxes), row), boxes)

    def _paint(self, rows: list[int]) -> None:
        tracks, chosen = self._tracks, [self._chosen[row] for row in rows]
        favoured, last_areas = tracks.manual[rows], self._last_areas[rows]
        patches = divide(chosen, favoured, last_areas, tracks.classes[rows], tracks.scores[rows])
        self.shown = dict(zip(rows, patches, strict=True))

    def _note_unrest(self, found: Mapping[int, Candidate]) -> None:
        rows = [row for row in found if self._last_areas[row] and row in self.shown]
        self.budget.note(rows, np.array([found[row].patch.iou(self.shown[row]) for row in rows]))

    def _note_areas(self) -> None:
        self._last_areas[:] = 0
        self._last_areas[list(self.shown)] = [patch.area for patch in self.shown.values()]
        self.budget.unrest[self._last_areas == 0] = 0


def _had_strayed(own: Patch, detected: Candidate) -> bool:
    """Then what the track remembers is another object."""
    return detected.quality > _SOUND_QUALITY and detected.patch.iou(own) < _STRAYED_IOU
