"""The life of tracks: birth, loss, return and end."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from masktrail.arrays import Bools, Floats, Ints
from masktrail.boxes import box_areas, box_intersections
from masktrail.detections import Detections
from masktrail.errors import InputError
from masktrail.result import Event
from masktrail.tracking import motion, roster
from masktrail.tracking.cues import Cues, fit_galleries, remember
from masktrail.tracking.matching import Matcher, Verdict
from masktrail.tracking.plain import plain_verdict
from masktrail.tracking.settings import TrackSettings
from masktrail.tracking.shift import camera_rests, follow_common_shift
from masktrail.tracking.table import TrackTable

_MAX_ID = 10**9  # later ids lie above a given one, and id images are int32
_LONGEST_FRAME_GAP = 2.0  # seconds that a visible track survives, however short `lost_for` is
_MAX_CLASS_LEAD = 8.0  # so that a wrong label can still be outvoted
_MIN_INSIDE = 0.1  # share of a box; with less, the object has left the frame
_MIN_COVER = 0.3  # share of a box; with less, no occluder explains a miss
_CROWDED = 0.5  # share of a box; with more inside another, it may be a duplicate
_MIN_PRESENCE = 0.45
_GONE_AFTER = 1.0  # seconds, for a lost track that lies mostly outside the frame
_GONE_WITHIN = 3.0  # seconds; one that gets there later was hidden, and may have turned
_CONVINCING = 0.7  # the propagator's confidence
_MIN_NOVELTY = 0.5
_LONGEST_TRIAL = 0.5  # seconds, for a sure detection that looks like a duplicate


@dataclass(frozen=True)
class Matches:
    """Detection detections[i] went to rows[i]. A row that is `born` holds a new track."""

    rows: Ints
    detections: Ints
    born: Bools


@dataclass(frozen=True)
class Changes:
    rows: Ints  # to report, by rising id
    events: list[Event]
    overflow: int  # detections that would have started a track, and found no row


class Tracks:
    """One stream's tracks. For each frame call `predict`, `follow`, `correct` and `settle`.

    `follow` needs an image and `correct` a keyframe. A track keeps its row for life. The arrays
    below are views by row, valid for `rows`; all state is in `table`.
    """

    def __init__(self, settings: TrackSettings, matcher: Matcher) -> None:
        self.settings = settings
        self.table = TrackTable.empty(settings.max_objects)
        self._matcher = matcher
        self._overflow = 0

    @property
    def rows(self) -> Ints:
        """Rows in use, rising: visible tracks, lost ones and those on trial."""
        return self.table.live.nonzero()[0]

    @property
    def boxes(self) -> Floats:
        return self.table.boxes

    @property
    def ids(self) -> Ints:
        """0 for a track on trial, which is not reported."""
        return self.table.ids

    @property
    def classes(self) -> Ints:
        return self.table.classes

    @property
    def scores(self) -> Floats:
        return self.table.scores

    @property
    def visible(self) -> Bools:
        return self.table.visible

    @property
    def manual(self) -> Bools:
        return self.table.manual

    @property
    def unseen_for(self) -> Floats:
        """Seconds since the detector or the propagator saw each object."""
        return self.table.time - self.table.seen_at

    def predict(self, time: float, camera: Floats | None = None) -> None:
        """Move to `time`. `camera` is a 2x3 affine map from the last frame's pixels to these."""
        table = self.table
        if not math.isfinite(time):
            raise InputError(f"time must be a finite number of seconds, got {time}")
        if not table.started:
            rows = self.rows
            table.started[...] = True
            table.time[...] = table.keyframe_at[...] = time
            table.born_at[rows] = table.detected_at[rows] = table.seen_at[rows] = time
        before = float(table.time)
        if time < before:
            raise InputError(f"time ran backwards, from {before} s to {time} s")
        if camera is not None:
            motion.move_with_camera(table, camera)
        motion.advance(table, time - before)
        table.camera_known[...] = camera is not None
        table.time[...] = time
        self._expire()

    def lose_sight(self) -> None:
        """At a cut. Only the detector can say what a new shot shows: masks would take anything."""
        self.table.refute(self.table.live & ~self.table.manual)

    def follow(self, rows: Ints, boxes: Floats, confidence: Floats) -> None:
        """Take the propagator's boxes. With a confidence near 0, a track coasts."""
        table = self.table
        motion.follow(table, rows, boxes, confidence)
        table.followed[rows] = True
        table.confidence[rows] = confidence
        table.least_confidence[rows] = np.minimum(table.least_confidence[rows], confidence)
        seen = (confidence >= self.settings.visible_confidence) & ~table.refuted[rows]
        table.visible[rows] = seen
        table.seen_at[rows[seen]] = table.time
        motion.restore_sizes(table, rows[~seen & ~table.manual[rows]])

    def correct(self, detections: Detections, cues: Cues | None = None) -> Matches:
        """Match a keyframe's detections with the tracks, and start tracks from the rest."""
        table, rows = self.table, self.rows
        kept = (detections.scores >= self.settings.keep_score).nonzero()[0]
        if len(kept) < len(detections):
            detections = detections[kept]
        if cues is not None:
            cues = cues[kept]
            fit_galleries(table, cues)
        else:  # NumPy is slow to mix types
            detections = Detections(
                detections.boxes.astype(np.float64),
                detections.scores.astype(np.float64),
                detections.classes,
            )

        plain = None if cues is not None else self._glance(rows, detections)
        verdict = plain or self._matcher.match(table, rows, detections, cues)
        paired = rows[verdict.tracks]
        table.misses[rows] += 1  # until `_confirm` finds otherwise
        self._confirm(paired, detections, verdict)
        table.keyframe_at[...] = table.time
        if verdict.routine:
            return Matches(paired, kept[verdict.detections], np.zeros(len(paired), bool))
        self._miss(rows, verdict)
        matches = self._admit(rows, detections, cues, verdict)
        if cues is not None:
            scores = detections.scores[matches.detections]
            remember(table, matches.rows, matches.detections, cues, scores)
        return Matches(matches.rows, kept[matches.detections], matches.born)

    def settle(self, size: tuple[int, int] | None = None) -> Changes:
        """Close the frame. `size` is its height and width, where they are known."""
        table = self.table
        if size is not None:
            table.frame_size[...] = size[1], size[0]
            self._confine(size)
        roster.announce_visibility(table)
        shown = table.reported.nonzero()[0]
        overflow, self._overflow = self._overflow, 0
        shown = shown[table.ids[shown].argsort()]
        return Changes(shown, roster.take_events(table), overflow)

    def start(self, box: ArrayLike, class_index: int = 0, id: int | None = None) -> int:
        """Start a track by hand, and return its row. Only `end` and `end_all` end it."""
        table = self.table
        detection = Detections.from_rows([[*np.ravel(box), 1, 0]])
        if not len(detection):
            raise InputError(f"an object's box must have an area, got {np.ravel(box).tolist()}")
        if id is not None and not 1 <= id <= _MAX_ID:
            raise InputError(f"an id must be from 1 to {_MAX_ID}, got {id}")
        if id is not None and id in table.ids:
            raise InputError(f"id {id} is taken")
        rows = roster.vacant_rows(table, wanted=1, urgent=1)
        if not len(rows):
            raise InputError(f"all {len(table.live)} tracks are in use: raise max_objects")
        roster.occupy(table, rows, detection)
        table.classes[rows] = class_index
        table.manual[rows] = True
        roster.give_ids(table, rows, None if id is None else np.array([id]))
        return int(rows[0])

    def end(self, id: int) -> None:
        rows = (self.table.ids == id).nonzero()[0]
        if id < 1 or not len(rows):
            raise InputError(f"no track has id {id}")
        roster.end(self.table, rows)

    def end_all(self) -> list[Event]:
        """End every track, as at the end of a stream, and return the events not yet told."""
        roster.end(self.table, self.rows)
        return roster.take_events(self.table)

    def _confine(self, size: tuple[int, int]) -> None:
        """A track that has left the frame is lost, and soon ends."""
        table, rows = self.table, self.rows
        boxes, frame = table.boxes.take(rows, axis=0), np.array([[0, 0, size[1], size[0]]], float)
        inside = box_intersections(boxes, frame)[:, 0]
        areas = np.minimum(box_areas(boxes), size[0] * size[1])
        outside = inside < areas / 2
        if np.count_nonzero(outside):
            table.visible[rows] &= inside >= _MIN_INSIDE * areas
            # Whoever comes in where an object went out is seldom that object.
            unseen_for = self.unseen_for[rows]
            gone = outside & (unseen_for > _GONE_AFTER) & (unseen_for < _GONE_WITHIN)
            roster.end(table, rows[gone & ~table.visible[rows] & ~table.manual[rows]])

    def _expire(self) -> None:
        table, unseen_for = self.table, self.unseen_for
        expired = table.live & (unseen_for > self.settings.lost_for)
        if np.count_nonzero(expired):
            expired &= ~table.manual & (~table.visible | (unseen_for > _LONGEST_FRAME_GAP))
            roster.end(table, expired.nonzero()[0])

    def _glance(self, rows: Ints, detections: Detections) -> Verdict | None:
        """With no cues: follow the camera, and give the verdict if the frame is a plain one."""
        table, settings = self.table, self.settings
        skips = settings.skip_plain_frames and self._matcher.costly
        shifts = settings.shift_from_boxes and not table.camera_known
        resting = skips and camera_rests(table)
        table.calm_keyframes[...] = int(table.calm_keyframes) + 1
        if shifts and not resting:
            follow_common_shift(table, detections)
        verdict = plain_verdict(table, rows, detections, settings) if skips else None
        if shifts and resting and not verdict:  # a sudden move may be the trouble
            follow_common_shift(table, detections)
        return verdict

    def _confirm(self, rows: Ints, detections: Detections, verdict: Verdict) -> None:
        table, matched = self.table, verdict.detections
        boxes, scores = detections.boxes.take(matched, axis=0), detections.scores[matched]
        motion.correct(table, rows, boxes, scores)
        table.boxes[rows] = verdict.boxes if self.settings.smooth_boxes else boxes
        table.scores[rows] = scores
        usual = table.usual_scores[rows]
        table.usual_scores[rows] = usual + 0.2 * (scores - usual)
        table.detected_at[rows] = table.seen_at[rows] = table.time
        table.hits[rows] += 1
        table.misses[rows] = table.disputes[rows] = 0
        table.least_confidence[rows] = 1
        hidden = table.followed[rows]
        if np.count_nonzero(hidden):
            # A weak box at a hidden object is often on its occluder, so it brings back no mask.
            hidden &= ~table.visible[rows] & ~table.manual[rows]
            hidden &= scores < self.settings.start_score
        table.visible[rows] = ~hidden
        table.refuted[rows] = hidden
        self._vote(rows, detections.classes[matched], scores)

    def _vote(self, rows: Ints, classes: Ints, scores: Floats) -> None:
        table = self.table
        lead = table.class_lead[rows] + scores
        against = table.classes[rows] != classes
        if np.count_nonzero(against):
            lead -= 2 * scores * (against & ~table.manual[rows])
            table.classes[rows[lead < 0]] = classes[lead < 0]
        table.class_lead[rows] = np.minimum(np.abs(lead), _MAX_CLASS_LEAD)

    def _miss(self, all_rows: Ints, verdict: Verdict) -> None:
        table, settings = self.table, self.settings
        missed = table.visible[all_rows] | (table.ids[all_rows] == 0)  # the others are lost already
        missed[verdict.tracks] = False
        if not np.count_nonzero(missed):
            return

        missed &= ~table.manual[all_rows]
        rows, likely = all_rows[missed], verdict.presence[missed] >= _MIN_PRESENCE
        followed = table.followed[rows]
        if np.count_nonzero(followed):
            self._dispute(rows, followed & table.visible[rows], likely)
        likely &= ~followed & (table.time - table.detected_at[rows] <= settings.coast_for)
        if np.count_nonzero(likely):
            likely &= (_shares(table.boxes[rows], verdict.boxes) >= _MIN_COVER).any(axis=1)
        table.visible[rows] &= followed | likely
        roster.end(table, rows[table.ids[rows] == 0])

    def _dispute(self, rows: Ints, disputed: Bools, likely: Bools) -> None:
        """The propagator sees what the detector does not. It has the benefit of the doubt once."""
        table = self.table
        table.disputed_at[rows[disputed & (table.disputes[rows] == 0)]] = table.time
        table.disputes[rows[disputed]] += 1
        overdue = table.time - table.disputed_at[rows] > self.settings.unconfirmed_for
        credible = likely | (table.confidence[rows] > _CONVINCING)
        refuted = rows[disputed & (table.disputes[rows] > 1) & (overdue | ~credible)]
        table.refute(refuted)
        table.confidence[refuted] = 0

    def _admit(
        self, all_rows: Ints, detections: Detections, cues: Cues | None, verdict: Verdict
    ) -> Matches:
        """Put unmatched detections on trial, and give ids to the tracks that have earned one."""
        table, settings, scores = self.table, self.settings, detections.scores
        rows, matched = all_rows[verdict.tracks], verdict.detections
        eligible = scores >= settings.start_score
        eligible[matched[table.ids[rows] > 0]] = False
        if cues is not None:
            eligible &= cues.may_start
        if not np.count_nonzero(eligible):
            return Matches(rows, matched, np.zeros(len(rows), bool))

        trusted = eligible & (verdict.novelty >= _MIN_NOVELTY)
        doubted = (eligible & ~trusted).nonzero()[0]
        if len(doubted):  # the matcher's doubt counts only against a possible duplicate
            shares = _shares(detections.boxes[doubted], detections.boxes)
            shares[np.arange(len(doubted)), doubted] = 0
            rivals = scores >= scores[doubted, None]
            rivals[:, matched] = True
            if cues is not None:  # masks have told a rider or a bag from a second label
                rivals &= detections.classes[doubted, None] == detections.classes
            trusted[doubted] = (shares * rivals).max(axis=1) < _CROWDED
        sure = eligible & (scores >= settings.sure_score)

        overdue = table.time - table.born_at[rows] >= _LONGEST_TRIAL
        roster.give_ids(table, rows[trusted[matched] | (sure[matched] & overdue)])

        eligible[matched] = False
        if not np.count_nonzero(eligible):
            return Matches(rows, matched, np.zeros(len(rows), bool))
        at_once = eligible & trusted & sure
        new = np.lexsort((-scores, ~at_once))
        new = new[eligible[new]]
        new_rows = roster.vacant_rows(table, len(new), urgent=int(at_once.sum()))
        self._overflow += len(new) - len(new_rows)
        new = new[: len(new_rows)]
        survived = table.live[rows]  # a track on trial may have lost its row to a sure one
        roster.occupy(table, new_rows, detections[new])
        roster.give_ids(table, new_rows[at_once[new]])
        rows, matched = np.append(rows[survived], new_rows), np.append(matched[survived], new)
        return Matches(rows, matched, np.arange(len(rows)) >= survived.sum())


def _shares(boxes: Floats, others: Floats) -> Floats:
    """How much of each box each of the others covers."""
    return box_intersections(boxes, others) / np.maximum(box_areas(boxes), 1e-9)[:, None]
