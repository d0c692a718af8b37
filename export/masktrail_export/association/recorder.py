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
from masktrail.tracking.net_matcher import NetMatcher
from masktrail.tracking.table import TrackTable

_SAME_IOU = 0.35  # a detection that overlaps an object this much may be of it
_TRUE_IOU = 0.5
_IDENTITY_LIFE = 1.0  # seconds on another object, after which a track belongs to that one


@dataclass(frozen=True)
class Example(NetInputs):
    """One keyframe, or several put together by `concatenate`."""

    matches: Bools  # (P,)
    box_errors: Floats  # (P, BLENDED_BOXES, 4): each box less the truth, in object sizes
    presence: Floats  # (T,), or -1 where the question does not arise
    novelty: Floats  # (D,), likewise


def concatenate(examples: list[Example]) -> Example:
    parts = {field.name: [vars(e)[field.name] for e in examples] for field in fields(Example)}
    joined = {name: np.concatenate(arrays) for name, arrays in parts.items()}

    def offsets(counted: str, holder: str) -> Ints:
        counts = np.array([len(part) for part in parts[counted]])
        return np.repeat(counts.cumsum() - counts, [len(part) for part in parts[holder]])

    for owners in ("tracks", "detections"):
        joined[f"pair_{owners}"] += offsets(owners, "pairs")
        partners = joined[f"{owners[:-1]}_pairs"]
        partners += (partners > 0) * offsets("pairs", owners)[:, None]
    return Example(**joined)


def save_examples(examples: list[Example], path: Path) -> None:
    arrays: dict[str, Array] = {}
    for field in fields(Example):
        parts = [vars(example)[field.name] for example in examples]
        arrays[field.name] = np.concatenate(parts)
        arrays[f"{field.name}_ends"] = np.cumsum([len(part) for part in parts])
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".draft")
    with draft.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)
    draft.replace(path)


def load_examples(path: Path) -> list[Example]:
    with np.load(path) as arrays:
        columns = [np.split(arrays[f.name], arrays[f"{f.name}_ends"][:-1]) for f in fields(Example)]
    return [Example(*parts) for parts in zip(*columns, strict=True)]


class Recorder:
    """A matcher for one stream that lets another decide, and keeps `examples` of what it was asked.

    Call `show` before each frame.
    """

    def __init__(self, matcher: Matcher) -> None:
        self.examples: list[Example] = []
        self._matcher = matcher
        self._ids: Ints = np.zeros(0, np.int64)
        self._boxes: Floats = np.zeros((0, 4))
        # For each track, by row and time of birth: the seconds it has lately spent on each object.
        self._histories: dict[tuple[int, float], dict[int, float]] = {}
        self._last_keyframe: tuple[Floats, Ints] = np.zeros((0, 4)), np.zeros(0, np.int64)

    def show(self, ids: Ints, boxes: Floats) -> None:
        """The true objects of the coming frame: ids from 0, and whole boxes."""
        self._ids, self._boxes = ids, boxes

    def match(
        self, table: TrackTable, rows: Ints, detections: Detections, cues: Cues | None
    ) -> Verdict:
        inputs, pair_boxes = describe(table, rows, detections, cues)
        if isinstance(self._matcher, NetMatcher):
            verdict = self._matcher.decide(inputs, pair_boxes)
        else:
            verdict = self._matcher.match(table, rows, detections, cues)

        overlaps = box_iou(detections.boxes, self._boxes)
        gains = (overlaps > _SAME_IOU) * overlaps * (1 + detections.scores[:, None])
        found, objects = assign(gains)
        ids = np.full(len(detections), -1)
        ids[found] = self._ids[objects]
        truths = np.zeros((len(detections), 4))
        truths[found] = self._boxes[objects]
        is_true = np.zeros(len(detections), bool)
        is_true[found] = overlaps[found, objects] >= _TRUE_IOU

        histories = self._histories_of(table, rows)
        if len(inputs.pairs):
            identities, claims = _identities(table, rows, histories)
            matches = _true_pairs(inputs, identities, claims, ids)
            errors = pair_boxes - truths[inputs.pair_detections, None]
            errors /= np.sqrt(box_areas(pair_boxes[:, 0]))[:, None, None]
            taken = inputs.pair_detections[matches & (table.ids[rows] > 0)[inputs.pair_tracks]]
            novelty = is_true.astype(np.float32)
            novelty[taken] = 0
            novelty[verdict.detections[table.ids[rows[verdict.tracks]] > 0]] = -1
            presence = self._presence(table.boxes[rows], identities, verdict, ids)
            answers = matches, errors.astype(np.float32), presence, novelty
            self.examples.append(Example(*vars(inputs).values(), *answers))  # type: ignore[call-arg]

        elapsed = min(max(float(table.time - table.keyframe_at), 0.01), _IDENTITY_LIFE / 2)
        for track, object_id in zip(verdict.tracks, ids[verdict.detections].tolist(), strict=True):
            _spend(histories[track], object_id, elapsed)
        self._last_keyframe = detections.boxes, ids
        return verdict

    def _histories_of(self, table: TrackTable, rows: Ints) -> list[dict[int, float]]:
        keys = list(zip(rows.tolist(), table.born_at[rows].tolist(), strict=True))
        for key in keys:
            if key not in self._histories:
                boxes, ids = self._last_keyframe
                overlaps = box_iou(table.detected_boxes[key[0], None], boxes)[0]
                first = int(ids[overlaps.argmax()]) if len(ids) else -1
                self._histories[key] = {first: 0.02} if first >= 0 else {}
        return [self._histories[key] for key in keys]

    def _presence(self, boxes: Floats, identities: Ints, verdict: Verdict, ids: Ints) -> Floats:
        """The IoU of each unmatched track with its object, unless another track reports that."""
        open_objects = ~(self._ids[:, None] == ids[verdict.detections]).any(axis=1)
        own = (identities[:, None] == self._ids) & open_objects
        presence = (box_iou(boxes, self._boxes) * own).max(axis=1, initial=0).astype(np.float32)
        presence[verdict.tracks] = -1
        return presence  # type: ignore[no-any-return]


def _spend(history: dict[int, float], object_id: int, elapsed: float) -> None:
    if object_id >= 0:
        for known in history:
            history[known] *= 1 - elapsed / _IDENTITY_LIFE
        history[object_id] = history.get(object_id, 0) + elapsed


def _identities(
    table: TrackTable, rows: Ints, histories: list[dict[int, float]]
) -> tuple[Ints, Floats]:
    """Each track's object (-2 for none), and the strength of its claim to it."""
    best = [
        max(history.items(), key=lambda item: item[1], default=(-2, 0)) for history in histories
    ]
    identities, seconds = np.array(best).T
    gaps = table.time - table.detected_at[rows]
    return identities.astype(np.int64), seconds / (1 + gaps / 2)


def _true_pairs(inputs: NetInputs, identities: Ints, claims: Floats, ids: Ints) -> Bools:
    """Each object's detection goes to the track with the best claim to that object."""
    same = (identities[inputs.pair_tracks] == ids[inputs.pair_detections]).nonzero()[0]
    same = same[np.argsort(-claims[inputs.pair_tracks[same]], kind="stable")]
    matches = np.zeros(len(inputs.pairs), bool)
    matches[same[np.unique(inputs.pair_detections[same], return_index=True)[1]]] = True
    return matches
