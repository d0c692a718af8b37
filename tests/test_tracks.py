"""The life of tracks. Every matcher passes the same tests."""

from collections import defaultdict
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest

from masktrail.backends.select import open_backend
from masktrail.detections import Detections
from masktrail.errors import InputError
from masktrail.result import Event
from masktrail.tracking.context import return_priors
from masktrail.tracking.cues import Cues
from masktrail.tracking.matchers import open_matcher
from masktrail.tracking.matching import IouMatcher
from masktrail.tracking.settings import TrackSettings
from masktrail.tracking.table import TrackTable
from masktrail.tracking.tracks import Tracks

SIZE = (480, 640)


def person(x, score=0.9, kind=0, y=100):
    return [x, y, x + 40, y + 100, score, kind]


def new_tracks(association="net", **changes):
    settings = TrackSettings(association=association, **changes)
    return Tracks(settings, open_matcher(settings, open_backend("cpu")))


@pytest.fixture(params=["iou", "net"])
def make(request):
    return lambda **changes: new_tracks(request.param, **changes)


def step(tracks, time, rows, confidence=None, camera=None, cues=None):
    """The ids that are reported, and the events. The propagator finds nothing to correct."""
    tracks.predict(time, camera)
    if confidence is not None:
        live = tracks.rows
        tracks.follow(live, tracks.boxes[live], np.full(len(live), confidence))
    if rows is not None:
        tracks.correct(Detections.from_rows(rows), cues)
    changes = tracks.settle(SIZE)
    return tracks.ids[changes.rows].tolist(), changes.events


def same_state(first, second):
    return all(np.array_equal(array, vars(second)[name]) for name, array in vars(first).items())


def test_a_sure_detection_gets_an_id_at_once(make):
    assert step(make(), 0, [person(10)]) == ([1], [Event("start", 1)])


def test_a_weak_detection_seen_once_uses_no_id(make):
    tracks = make()
    assert step(tracks, 0.0, [person(10, 0.55)]) == ([], [])
    assert step(tracks, 0.1, [person(300, 0.55)]) == ([], [])
    assert step(tracks, 0.2, [person(300, 0.55)]) == ([1], [Event("start", 1)])


def test_low_scores_keep_a_track_alive_but_start_none(make):
    tracks = make()
    for frame in range(100):
        score = 0.9 if frame < 5 else 0.25
        assert step(tracks, frame / 10, [person(10, score), person(300, 0.25)])[0] == [1]


@pytest.mark.parametrize("rate", [5, 10, 30])
def test_crossing_walkers_keep_their_ids_at_any_rate(make, rate):
    tracks = make()
    for time in np.arange(0, 4, 1 / rate):
        ids, _ = step(tracks, time, [person(50 + 90 * time), person(400 - 90 * time, y=115)])
    assert ids == [1, 2]
    assert tracks.boxes[tracks.ids == 1, 0] > 350


def test_dropped_frames_do_not_break_a_track(make):
    tracks = make()
    for time in (*np.arange(0, 1, 0.04), 1.6, 1.64, 2.5):
        assert step(tracks, time, [person(50 + 100 * time)])[0] == [1]


@pytest.mark.parametrize("hidden", [0.5, 2, 5])
def test_a_hidden_object_gets_its_id_back(make, hidden):
    tracks, events = make(), []
    for time in np.arange(0, 3 + hidden, 0.1):
        rows = [] if 2 < time < 2 + hidden else [person(50 + 8 * time)]
        events += step(tracks, time, rows)[1]
    assert events == [Event("start", 1), Event("lost", 1), Event("found", 1)]


@pytest.mark.parametrize("speed", [0, 20, 60])
def test_a_walker_comes_out_of_long_hiding_with_its_id(speed):
    tracks = new_tracks()
    for time in np.arange(0, 8, 0.1):
        ids, _ = step(tracks, time, [] if 2.5 < time < 7.5 else [person(50 + speed * time)])
    assert ids == [1]


def test_empty_frames_age_a_track_by_time(make):
    tracks = make(lost_for=2)
    step(tracks, 100, [person(10)])
    assert step(tracks, 101.9, []) == ([], [Event("lost", 1)])
    tracks.predict(102.1)
    assert (tracks.settle().events, tracks.rows.tolist()) == ([Event("end", 1)], [])


def test_no_track_outlives_a_long_break_in_the_stream(make):
    tracks = make()
    step(tracks, 0, [person(10)])
    assert step(tracks, 60, [person(10)]) == ([2], [Event("end", 1), Event("start", 2)])


def test_a_covered_object_is_reported_on_its_prediction_only_briefly():
    class Hopeful:
        costly = False

        def match(self, table, rows, *seen):
            verdict = IouMatcher(0.2).match(table, rows, *seen)
            return replace(verdict, presence=np.full(len(rows), 0.9))

    tracks, shown = Tracks(TrackSettings(), Hopeful()), []
    for time in np.arange(0, 4, 1 / 30):
        front, behind = [180, 90, 330, 260, 0.9, 0], person(110 + 30 * time)
        shown.append(step(tracks, time, [front] if time > 2.5 else [front, behind])[0])
    assert (shown[78], shown[-1]) == ([1, 2], [1])


def test_a_flickering_class_keeps_its_id_and_settles_by_vote(make):
    tracks = make()
    for frame, kind in enumerate([7, 2, 2, 2, 2, 7, 2, 2, 7]):
        assert step(tracks, frame / 10, [person(10, kind=kind)])[0] == [1]
    assert tracks.classes[0] == 2


def test_known_camera_motion_is_compensated(make):
    tracks, jump = make(), np.array([[1.0, 0, 150], [0, 1, 0]])
    for frame in range(3):
        assert step(tracks, frame / 30, [person(10 + 150 * frame)], camera=jump)[0] == [1]


def test_a_lost_track_moves_with_the_shift_of_the_other_boxes(make):
    tracks = make()
    for frame in range(40):
        pan = 8 * max(frame - 20, 0)
        places = (0, 100, 200, 300) if frame < 15 else (0, 100, 200)
        step(tracks, frame / 30, [person(x + pan) for x in places])
    assert tracks.boxes[3, 0] == pytest.approx(300 + pan, abs=25)


def test_the_propagator_makes_a_track_lost_and_found(make):
    tracks = make()
    step(tracks, 0.0, [person(10)])
    assert step(tracks, 0.1, None, confidence=0.05) == ([], [Event("lost", 1)])
    assert step(tracks, 0.2, None, confidence=0.9) == ([1], [Event("found", 1)])


def test_a_weak_detection_keeps_a_hidden_track_but_only_a_good_one_shows_it(make):
    tracks = make(lost_for=1)
    step(tracks, 0.0, [person(10)])
    assert step(tracks, 0.1, None, confidence=0.05) == ([], [Event("lost", 1)])
    for time in np.arange(0.2, 3, 0.2):
        assert step(tracks, time, [person(10, 0.3)], confidence=0.05) == ([], [])
    assert step(tracks, 3, [person(10)], confidence=0.05) == ([1], [Event("found", 1)])


def test_a_mask_that_fades_does_not_shrink_its_box(make):
    tracks = make()
    step(tracks, 0.0, [person(10)])
    for time in np.arange(0.1, 1, 0.1):
        tracks.predict(time)
        tracks.follow(tracks.rows, np.array([[10.0, 100, 15, 110]]), np.array([0.4]))
    assert tracks.boxes[0, 2:] - tracks.boxes[0, :2] == pytest.approx([40, 100])


def walk_and_hide(start, speed, until):
    """Show a walker for 1.5 s, then hide it. Gives the ids for a look-alike at any x."""
    tracks, looks = new_tracks(), np.array([[0.6, 0.8]], np.float32)

    def keyframe(time, x, confidence):
        cues = Cues(looks, looks, np.full((len(tracks.rows), 1), confidence), np.ones(1, bool))
        return step(tracks, time, [person(x)], confidence, cues=cues)[0]

    for time in (0, 0.5, 1, 1.5):
        keyframe(time, start + speed * time, 0.6)
    for time in np.arange(2, until, 0.5):
        step(tracks, time, [], confidence=0)
    return lambda x: keyframe(until, x, 0)


@pytest.mark.parametrize("speed", [0, 30, 70])
def test_with_cues_a_briefly_seen_walker_returns_after_five_seconds(speed):
    assert walk_and_hide(100, speed, until=6.5)(100 + speed * 6.5) == [1]


def test_a_return_is_favoured_ahead_of_a_lost_walker_and_doubted_at_the_edge_behind():
    tracks = new_tracks()
    for time in np.arange(0, 4, 0.1):
        step(tracks, time, [person(100 + 60 * time)] if time < 2 else [])
    found = Detections.from_rows([person(340), person(340, 0.3), person(100), person(0)])
    assert np.sign(return_priors(tracks.table, tracks.rows, found)).tolist() == [[1, 0, 0, -1]]


def test_a_track_ends_soon_only_if_it_was_last_seen_leaving():
    assert walk_and_hide(480, 70, until=6)(560) == [2]
    assert walk_and_hide(180, 120, until=8)(520) == [1]


def test_a_mask_outvotes_the_detector_only_for_a_while(make):
    tracks = make()
    step(tracks, 0.0, [person(10)])
    assert step(tracks, 0.7, [], confidence=0.99) == ([1], [])
    events = [e for time in np.arange(1.4, 12, 0.7) for e in step(tracks, time, [], 0.99)[1]]
    assert events == [Event("lost", 1), Event("end", 1)]


def test_a_track_that_leaves_the_frame_is_lost(make):
    tracks = make()
    step(tracks, 0.0, [person(590)])
    away = np.array([[1.0, 0, 100], [0, 1, 0]])
    assert step(tracks, 0.1, None, confidence=1, camera=away) == ([], [Event("lost", 1)])


def test_a_manual_track_outlives_the_detectors_silence_and_takes_any_class(make):
    tracks = make()
    row = tracks.start(person(10)[:4], -1, id=5)
    assert step(tracks, 50, [], confidence=1) == ([5], [Event("start", 5)])
    assert step(tracks, 60, [], confidence=1) == ([5], [])
    assert step(tracks, 90, [], confidence=0) == ([], [Event("lost", 5)])
    step(tracks, 90.1, None, confidence=1)
    assert step(tracks, 90.2, [person(10, kind=3), person(400)], confidence=1)[0] == [5, 6]
    assert tracks.classes[row] == -1
    tracks.end(5)
    assert step(tracks, 90.3, None) == ([6], [Event("end", 5)])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda tracks: tracks.start([0, 0, 9, 9], id=1), "taken"),
        (lambda tracks: tracks.start([0, 0, 9, 9], id=0), "must be from 1"),
        (lambda tracks: tracks.start([0, 0, 9, 9]), "max_objects"),
        (lambda tracks: tracks.start([0, 0, 0, 9]), "area"),
        (lambda tracks: tracks.start([0, 0, np.nan, 9]), "NaN"),
        (lambda tracks: tracks.end(2), "no track has id 2"),
        (lambda tracks: tracks.end(0), "no track has id 0"),
        (lambda tracks: tracks.predict(0.5), "backwards"),
        (lambda tracks: tracks.predict(np.nan), "finite"),
    ],
)
def test_a_wrong_call_changes_nothing(call, message):
    tracks = new_tracks("iou", max_objects=1)
    step(tracks, 1, [person(10)])
    before = deepcopy(tracks.table)
    with pytest.raises(InputError, match=message):
        call(tracks)
    assert same_state(before, tracks.table)


def test_a_lost_track_gives_its_row_to_a_sure_newcomer(make):
    tracks = make(max_objects=2)
    step(tracks, 0.0, [person(10), person(200)])
    step(tracks, 0.1, [person(200)])
    assert step(tracks, 0.2, [person(200), person(550, 0.55)]) == ([2], [])
    assert step(tracks, 0.3, [person(200), person(550)]) == (
        [2, 3],
        [Event("end", 1), Event("start", 3)],
    )


def test_mask_iou_goes_by_the_masks_and_may_start_is_obeyed():
    tracks, nothing = new_tracks("mask-iou", min_iou=0.5), np.zeros((2, 0), np.float32)
    step(tracks, 0.0, [person(10)])
    cues = Cues(nothing, nothing, np.array([[0.4, 0.6]]), np.array([False, True]))
    matches = tracks.correct(Detections.from_rows([person(10), person(30)]), cues)
    assert (matches.detections.tolist(), matches.born.tolist()) == ([1], [False])


@pytest.mark.parametrize("swapped", [False, True])
def test_the_net_tells_two_returning_objects_apart_by_their_looks(swapped):
    tracks, looks = new_tracks(), np.array([[0.96, 0.28], [0.28, 0.96]], np.float32)

    def keyframe(time, places, confidence):
        overlaps = np.eye(len(tracks.rows), 2) * 0.8 * confidence
        cues = Cues(looks, looks, overlaps, np.ones(2, bool))
        return step(tracks, time, [person(x) for x in places], confidence, cues=cues)[0]

    for time in np.arange(0, 3, 0.2):
        keyframe(time, (200, 260), 0.95)
    for time in np.arange(3, 5, 0.2):
        step(tracks, time, [], confidence=0.02)
    places = (250, 210) if swapped else (210, 250)
    assert keyframe(5, places, 0.02) == [1, 2]
    assert tracks.boxes[:2, 0] == pytest.approx(places, abs=12)


class CountedNet:
    costly = True

    def __init__(self):
        self.calls, self._net = 0, open_matcher(TrackSettings(), open_backend("cpu"))

    def match(self, *question):
        self.calls += 1
        return self._net.match(*question)


@pytest.mark.parametrize(
    ("rows", "asks"),
    [
        ([person(12), person(52), person(302)], False),
        ([person(12), person(52), person(302), person(14, 0.3), person(500, 0.45)], False),
        ([person(12), person(52)], False),  # one is missed in the open
        ([person(25), person(302)], True),  # one may be covered
        ([person(12), person(52), person(350, 0.55)], True),  # one may have jumped
        ([person(12), person(52), person(302), person(500)], True),
    ],
)
def test_the_net_is_asked_only_where_an_identity_is_in_doubt(rows, asks):
    net = CountedNet()
    tracks = Tracks(TrackSettings(), net)
    for frame in range(5):
        step(tracks, frame / 10, [person(10), person(50), person(300)])
    assert net.calls == 1
    step(tracks, 0.5, rows)
    assert net.calls == 1 + asks


def test_close_rivals_go_to_the_net_and_so_does_every_frame_on_request():
    for settings, gap in ((TrackSettings(), 2), (TrackSettings(skip_plain_frames=False), 200)):
        net = CountedNet()
        tracks = Tracks(settings, net)
        for frame in range(5):
            step(tracks, frame / 10, [person(10), person(10 + gap)])
        assert net.calls == 5


@pytest.mark.parametrize("still_for", range(60, 68))
def test_a_long_still_camera_is_followed_from_its_first_jolt(still_for):
    tracks = new_tracks()
    for frame in range(still_for + 1):
        jolt = 35 * (frame == still_for)
        ids, _ = step(tracks, frame / 30, [person(x + jolt) for x in (0, 100, 200, 300)])
    assert ids == [1, 2, 3, 4]
    assert tracks.table.calm_keyframes == 0


def test_the_number_of_rows_does_not_change_the_tracks():
    few, many = new_tracks(max_objects=100), new_tracks(max_objects=512)
    for frame in range(30):
        for tracks in (few, many):
            random_frame(tracks, np.random.default_rng(frame), frame / 3, with_images=False)
    assert np.array_equal(few.ids, many.ids[:100])
    assert np.array_equal(few.boxes[few.rows], many.boxes[many.rows])


def test_detections_that_find_no_row_are_counted_once(make):
    tracks = make(max_objects=2)
    tracks.predict(0)
    tracks.correct(Detections.from_rows([person(x) for x in range(0, 500, 100)]))
    assert [tracks.settle().overflow for _ in range(2)] == [3, 0]


def random_frame(tracks, random, time, with_images):
    """Anything that a caller may do in a frame."""
    if random.random() < 0.05 and len(tracks.rows) < tracks.settings.max_objects:
        tracks.start([5, 5, 50, 90], id=int(tracks.table.last_id) + 3)
    if random.random() < 0.1 and tracks.ids.any():
        tracks.end(int(random.choice(tracks.ids[tracks.ids > 0])))
    tracks.predict(time)
    rows = tracks.rows
    if with_images:
        tracks.follow(rows, tracks.boxes[rows] + random.normal(0, 5), random.random(len(rows)))
    count = random.integers(12)
    corners, sizes = random.uniform(0, 150, (count, 2)), random.uniform(0.01, 90, (count, 2))
    found = Detections(
        np.hstack([corners, corners + sizes]), random.random(count), random.integers(2, size=count)
    )
    vectors = np.eye(4, dtype=np.float32)[random.integers(4, size=count)]
    cues = Cues(vectors, vectors, random.random((len(rows), count)), random.random(count) < 0.9)
    if random.random() < 0.8:
        matches = tracks.correct(found, cues if with_images else None)
        assert len(set(matches.rows)) == len(set(matches.detections)) == len(matches.born)
        assert tracks.table.live[matches.rows].all()
    return tracks.settle(SIZE)


@pytest.mark.parametrize("seed", range(4))
def test_ids_are_unique_events_paired_and_state_bounded(make, seed):
    tracks, random = make(max_objects=10, lost_for=1), np.random.default_rng(seed)
    stories, sizes = defaultdict(str), set()
    for time in np.cumsum(random.choice([0, 0.03, 0.2, 1e5], 200, p=[0.05, 0.6, 0.33, 0.02])):
        changes = random_frame(tracks, random, time, with_images=seed % 2)
        for event in changes.events:
            stories[event.id] += event.type[0]
        shown = sorted(id for id, story in stories.items() if story[-1] in "sf")
        assert tracks.ids[changes.rows].tolist() == shown
        boxes = tracks.boxes[tracks.rows]
        assert np.isfinite(boxes).all()
        assert (boxes[:, 2:] > boxes[:, :2]).all()
        sizes.add(sum(array.nbytes for array in vars(tracks.table).values()))
    for event in tracks.end_all():
        stories[event.id] += event.type[0]
    assert {story.replace("lf", "") for story in stories.values()} == {"se", "sle"}
    assert len(sizes) <= 2  # before and after the galleries get their width


def test_a_restored_table_goes_on_as_the_original_does(make, tmp_path):
    original, restored = make(), make()
    for frame in range(20):
        random_frame(original, np.random.default_rng(frame), frame / 10, with_images=True)
    np.savez(tmp_path / "table.npz", **vars(original.table))
    with np.load(tmp_path / "table.npz") as arrays:
        restored.table = TrackTable(**arrays)
    for frame in range(20, 40):
        for tracks in (original, restored):
            random_frame(tracks, np.random.default_rng(frame), frame / 10, with_images=True)
    assert same_state(original.table, restored.table)
