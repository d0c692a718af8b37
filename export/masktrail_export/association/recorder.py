"""Record the states that a tracker reaches, with the answers that the truth gives for them."""

from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from masktrail.arrays import Array, Bools, Floats, Ints
from masktrail.boxes import box_areas, box_iou
from masktrail.detections import Detections
from masktrail.tracking.cues import Cues
from masktrail.tracking.features import NetInputs, describe
from masktrail.tracking.matching import Matcher, Verdict, assign
from masktrail.tracking.net_matcher import NetMatcher, decide
from masktrail.tracking.table import TrackTable

_SAME_IOU = 0.35  # a detection that overlaps an object this much may be of it
_TRUE_IOU = 0.5
_ASTRAY_IOU = 0.4  # a track with less overlap with its object, on another, belongs to that one
_NOBODY = -1


@dataclass(frozen=True)
class Example(NetInputs):
    """One keyframe, or several put together by `concatenate`."""

    matches: Bools  # (P,)
    box_errors: Floats  # (P, BLENDED_BOXES, 4): each box less the truth, in object sizes
    is_track: Bools  # (N,)
    beliefs: Floats  # (N,): presence for tracks, novelty for detections; -1 where not asked


def concatenate(examples: list[Example]) -> Example:
    joined = {
        name: np.concatenate([vars(example)[name] for example in examples], _axis(name))
        for name in vars(examples[0])
    }
    nodes, pairs = np.array([(len(example.nodes), len(example.pairs)) for example in examples]).T
    joined["pair_nodes"] += np.repeat(nodes.cumsum() - nodes, pairs)
    joined["node_pairs"] += (joined["node_pairs"] > 0) * np.repeat(pairs.cumsum() - pairs, nodes)
    return Example(**joined)


def _axis(name: str) -> int:
    return int(name in ("pair_nodes", "node_pairs"))


def save_examples(examples: list[Example], path: Path) -> None:
    arrays: dict[str, Array] = {}
    for field in fields(Example):
        parts = [vars(example)[field.name] for example in examples]
        arrays[field.name] = np.concatenate(parts, _axis(field.name))
        arrays[f"{field.name}_ends"] = np.cumsum([part.shape[_axis(field.name)] for part in parts])
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".draft")
    with draft.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)
    draft.replace(path)


def load_examples(path: Path) -> list[Example]:
    with np.load(path) as arrays:
        columns = [
            np.split(arrays[f.name], arrays[f"{f.name}_ends"][:-1], _axis(f.name))
            for f in fields(Example)
        ]
    return [Example(*parts) for parts in zip(*columns, strict=True)]


class Recorder:
    """A matcher for one stream. It lets another decide, and keeps what it was asked in `examples`.

    Call `show` before each frame. A track that has gone off with another object counts as that
    one's from then on: answers that ask it to jump back teach the net to dither.
    """

    costly = False  # it must see every keyframe

    def __init__(self, matcher: Matcher) -> None:
        self.examples: list[Example] = []
        self._matcher = matcher
        self._ids: Ints = np.zeros(0, np.int64)
        self._boxes: Floats = np.zeros((0, 4))
        self._last_keyframe: tuple[Floats, Ints] = np.zeros((0, 4)), np.zeros(0, np.int64)
        # By row: its track's birth, its object, and when it last had that object's detection.
        self._born_at: Floats = np.zeros(0)
        self._objects: Ints = np.zeros(0, np.int64)
        self._held_at: Floats = np.zeros(0)

    def show(self, ids: Ints, boxes: Floats) -> None:
        """The true objects of the coming frame: ids from 0, and whole boxes."""
        self._ids, self._boxes = ids, boxes

    def match(
        self, table: TrackTable, rows: Ints, detections: Detections, cues: Cues | None
    ) -> Verdict:
        inputs, guesses = describe(table, rows, detections, cues)
        if isinstance(self._matcher, NetMatcher):  # the net alone, without the rules beside it
            runner = self._matcher.runner if cues is None else self._matcher.image_runner
            verdict = decide(runner, inputs, guesses, detections.boxes)
        else:
            verdict = self._matcher.match(table, rows, detections, cues)
        self._identify_newborn(table, rows)

        overlaps = box_iou(detections.boxes, self._boxes)
        labelled, objects = label_detections(overlaps, detections.scores)
        ids, truths = np.full(len(detections), _NOBODY), detections.boxes.copy()
        ids[labelled], truths[labelled] = self._ids[objects], self._boxes[objects]
        novelty = np.zeros(len(detections), np.float32)
        novelty[labelled] = overlaps[labelled, objects] >= _TRUE_IOU

        tracks, found = inputs.pair_nodes - np.array([[0], [len(rows)]])
        if len(tracks):
            has_id = table.ids[rows] > 0
            same = (self._objects[rows[tracks]] == ids[found]) & (ids[found] != _NOBODY)
            matches = _true_pairs(same, has_id[tracks], self._held_at[rows[tracks]], found)
            novelty[found[matches & has_id[tracks]]] = 0
            novelty[verdict.detections[has_id[verdict.tracks]]] = -1
            boxes = np.concatenate([detections.boxes[found, None], guesses[tracks]], axis=1)
            errors = (boxes - truths[found, None]) / np.sqrt(box_areas(boxes[:, :1]))[..., None]
            example = Example(
                **vars(inputs),
                matches=matches,
                box_errors=errors.astype(np.float32),
                is_track=np.arange(len(inputs.nodes)) < len(rows),
                beliefs=np.append(self._presence(table, rows, verdict, ids), novelty),
            )
            self.examples.append(example)

        taken = verdict.detections
        self._follow(rows[verdict.tracks], ids[taken], overlaps[taken], float(table.time))
        self._last_keyframe = detections.boxes, ids
        return verdict

    def _identify_newborn(self, table: TrackTable, rows: Ints) -> None:
        if not len(self._born_at):
            self._born_at, self._held_at = np.full((2, len(table.live)), np.nan)
            self._objects = np.full(len(table.live), _NOBODY)
        rows = rows[table.born_at[rows] != self._born_at[rows]]
        boxes, ids = self._last_keyframe
        self._born_at[rows] = self._held_at[rows] = table.born_at[rows]
        self._objects[rows] = _NOBODY
        if len(rows) and len(ids):
            self._objects[rows] = ids[box_iou(table.detected_boxes[rows], boxes).argmax(axis=1)]

    def _follow(self, rows: Ints, ids: Ints, overlaps: Floats, time: float) -> None:
        """These tracks took detections of these objects, with these overlaps with the truth."""
        own = (overlaps * (self._objects[rows, None] == self._ids)).max(axis=1, initial=0)
        astray = (own < _ASTRAY_IOU) & (ids != _NOBODY)
        self._objects[rows[astray]] = ids[astray]
        self._held_at[rows[self._objects[rows] == ids]] = time

    def _presence(self, table: TrackTable, rows: Ints, verdict: Verdict, ids: Ints) -> Floats:
        """The IoU of each unmatched track with its object, unless another track reports that."""
        unreported = ~(self._ids[:, None] == ids[verdict.detections]).any(axis=1)
        own = (self._objects[rows, None] == self._ids) & unreported
        presence: Floats = (box_iou(table.boxes[rows], self._boxes) * own).max(axis=1, initial=0)
        presence[verdict.tracks] = -1
        return presence.astype(np.float32)


def label_detections(overlaps: Floats, scores: Floats) -> tuple[Ints, Ints]:
    """Pair detections with true objects by their (detections, objects) IoU."""
    return assign((overlaps > _SAME_IOU) * overlaps * (1 + scores[:, None]))


def _true_pairs(same: Bools, has_id: Bools, held_at: Floats, detections: Ints) -> Bools:
    """Of several tracks of one object, the one with an id that had it last gets its detection."""
    ranked = np.lexsort((-held_at, ~has_id))
    ranked = ranked[same[ranked]]
    matches = np.zeros(len(same), bool)
    matches[ranked[np.unique(detections[ranked], return_index=True)[1]]] = True
    return matches
