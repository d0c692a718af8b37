import numpy as np
import pytest

from masktrail import InputError, Tracker
from masktrail.frame import Frame
from scenes import SIZE, background, ball_frame, ball_row, draw_ball, iou


@pytest.fixture(scope="module")
def loaded():
    with Tracker(detector="none") as tracker:
        yield tracker


@pytest.fixture
def tracker(loaded):
    loaded.reset()
    return loaded


def events_of(results):
    return [(event.type, event.id) for result in results for event in result.events]


def summary(result):
    return result.ids.tolist(), result.boxes.tolist(), result.id_map.tobytes(), result.labels


def test_people_keep_ids_and_masks_that_never_overlap(demo_frames):
    with Tracker(classes=["person"]) as tracker:
        results = [tracker.step(frame, n / 10) for n, frame in enumerate(demo_frames[:16])]
    assert len(set(results[0].ids) & set(results[-1].ids)) >= 3
    assert [result.keyframe for result in results[:6]] == [True, False, False, False, False, True]
    for result in results:
        assert set(result.labels) == {"person"}
        assert result.masks.shape == (len(result), *demo_frames[0].shape[:2])
        assert result.masks.sum(axis=0).max() == 1
        assert result.masks.any(axis=(1, 2)).all()
        assert ((result.qualities > 0) & (result.qualities <= 1)).all()
    assert set(results[0].origins) == {"detected"}
    assert set(results[1].origins) == {"propagated"}


def test_running_ahead_and_running_again_give_what_steps_give(demo_frames):
    frames = [Frame(n, n / 10, image) for n, image in enumerate(demo_frames[:12])]
    with Tracker() as tracker:
        stepped = [summary(tracker.step(frame.image, frame.time)) for frame in frames]
        tracker.reset()
        results = list(tracker.run(frames))
    assert [summary(result) for result in results] == stepped
    started = {number for kind, number in events_of(results) if kind == "start"}
    assert sorted(n for kind, n in events_of(results) if kind == "end") == sorted(started)


def test_frames_before_a_reading_error_are_still_tracked(tracker):
    def frames():
        yield from (Frame(n, n / 30, background()) for n in range(3))
        raise OSError("cut short")

    seen = []
    with pytest.raises(OSError, match="cut short"):
        for result in tracker.run(frames()):
            seen.append(result.frame)
    assert seen == [0, 1, 2]


def test_a_given_mask_is_reported_exactly_and_then_followed(tracker):
    image, mask = ball_frame(60)
    assert tracker.add(image, mask=mask, id=300) == 300
    first = tracker.step(image)
    assert np.array_equal(first.id_map, mask * 300)
    assert first.labels == ["object"]
    for x in range(66, 300, 6):
        image, mask = ball_frame(x)
        assert iou(tracker.step(image).masks[0], mask) > 0.85


def test_an_object_can_be_added_by_box_after_a_step_and_removed(tracker):
    image, _ = ball_frame(100)
    tracker.step(image)
    number = tracker.add(image, box=ball_row(100)[:4])
    image, mask = ball_frame(105)
    result = tracker.step(image)
    assert iou(result.masks[0], mask) > 0.85
    tracker.remove(number)
    last = tracker.step(image)
    assert len(last) == 0
    assert events_of([result, last]) == [("start", number), ("end", number)]


def test_an_added_object_outlasts_a_detector_that_ignores_it(tracker):
    image, mask = ball_frame(100)
    number = tracker.add(image, mask=mask)
    results = [tracker.step(image, float(time), detections=[]) for time in range(12)]
    assert all(result.ids.tolist() == [number] for result in results)


def test_an_added_object_is_found_again_after_hiding(tracker):
    wall = slice(120, 240)
    image, mask = ball_frame(50, wall=wall)
    number = tracker.add(image, mask=mask)
    path = [*range(50, 180, 5), *[180] * 30, *range(180, 310, 5), *[310] * 15]
    results = [tracker.step(ball_frame(x, wall=wall)[0]) for x in path]
    assert len(results[45]) == 0
    assert results[-1].ids.tolist() == [number]
    assert iou(results[-1].masks[0], ball_frame(310)[1]) > 0.85
    assert events_of(results)[-1] == ("found", number)


def test_an_object_that_leaves_the_frame_is_lost_and_has_no_pixels(tracker):
    image, mask = ball_frame(280)
    number = tracker.add(image, mask=mask)
    results = [tracker.step(ball_frame(x)[0]) for x in range(280, 520, 8)]
    assert events_of(results) == [("start", number), ("lost", number)]
    assert not results[-1].id_map.any()


def test_crossing_objects_keep_their_ids_between_sparse_keyframes(tracker):
    for step in range(40):
        image, left, right = background(), 60 + 6 * step, 300 - 6 * step
        behind = draw_ball(image, left, 110)
        front = draw_ball(image, right, 125, colour=(40, 220, 240))
        rows = [ball_row(left, 110), ball_row(right, 125, score=0.8)]
        result = tracker.step(image, detections=None if step % 13 else rows)
    assert result.ids.tolist() == [1, 2]
    assert iou(result.masks[0], behind) > 0.8
    assert iou(result.masks[1], front) > 0.8


@pytest.mark.parametrize("selection", ["propagated", "detected"])
def test_the_selection_setting_names_the_source_on_keyframes(selection):
    with Tracker(detector="none", settings={"masks.selection": selection}) as tracker:
        results = [tracker.step(ball_frame(x)[0], detections=[ball_row(x)]) for x in (90, 94, 98)]
    assert [result.origins for result in results] == [["detected"], [selection], [selection]]


@pytest.mark.parametrize("selection", ["net", "area", "both"])
def test_a_criterion_does_not_take_a_detection_of_half_the_object(selection):
    with Tracker(detector="none", settings={"masks.selection": selection}) as tracker:
        for x in (90, 94, 98):
            tracker.step(ball_frame(x)[0], detections=[ball_row(x)])
        image, mask = ball_frame(102)
        result = tracker.step(image, detections=[[74, 92, 131, 126, 0.7, 32]])
    assert iou(result.masks[0], mask) > 0.85


def test_a_track_that_has_left_the_frame_ends_and_a_newcomer_gets_a_new_id(tracker):
    path = [*range(260, 440, 10), *[600] * 15, *range(380, 300, -10)]
    results = [
        tracker.step(ball_frame(x)[0], n / 10, [ball_row(x)] if x < 360 else [])
        for n, x in enumerate(path)
    ]
    assert ("end", 1) in events_of(results)
    assert results[-1].ids.tolist() == [2]


def test_the_paper_preset_takes_ten_masks_a_frame():
    image, places = background(), [(x, y) for x in range(40, 360, 70) for y in (40, 120, 200)]
    for x, y in places:
        draw_ball(image, x, y, radius=20)
    rows = [ball_row(x, y, score=0.15, radius=20) for x, y in places]
    with Tracker("paper", detector="none") as tracker:
        results = [tracker.step(image, detections=rows) for _ in range(3)]
    assert results[-1].ids.tolist() == list(range(1, 11))


def test_detections_alone_give_ids_but_no_masks(tracker):
    results = [tracker.step(None, detections=[ball_row(x)]) for x in (90, 94, 98)]
    assert [result.ids.tolist() for result in results] == [[1]] * 3
    assert results[-1].labels == ["sports ball"]
    with pytest.raises(InputError, match="no masks"):
        _ = results[-1].masks


def test_only_the_wanted_classes_of_given_detections_are_tracked():
    with Tracker(detector="none", classes=["person"]) as tracker:
        result = tracker.step(detections=[ball_row(60), ball_row(200, class_index=0)])
    assert result.labels == ["person"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t, image: t.step(image.astype(float)), "float64"),
        (lambda t, image: t.step("frame.png"), "str"),
        (lambda t, image: t.step(image[:100]), "360x240, got 360x100"),
        (lambda t, image: t.step(None), "got None"),
        (lambda t, image: t.step(image, time=-1), "backwards"),
        (lambda t, image: t.step(image, time=float("nan")), "finite"),
        (lambda t, image: t.step(image, detections=[[0, 0, 9, np.nan, 1, 0]]), "NaN"),
        (lambda t, image: t.step(image, detections=[[9, 9, 0, 0, 1, 0]]), "negative"),
        (lambda t, image: t.step(image, detections=[[0, 0, 9, 9]]), "shape"),
        (lambda t, image: t.add(image), "either"),
        (lambda t, image: t.add(image, mask=np.zeros(SIZE, bool)), "empty"),
        (lambda t, image: t.add(image, mask=np.ones((9, 9), bool)), "shape"),
        (lambda t, image: t.add(image, box=[500, 0, 600, 50]), "no pixel"),
        (lambda t, image: t.add(image, box=[1, 2, 3]), "four numbers"),
        (lambda t, image: t.add(image, box=[0, 0, 50, 50], id=1), "taken"),
        (lambda t, image: t.remove(7), "no track has id 7"),
    ],
)
def test_a_wrong_call_names_its_cause_and_changes_nothing(tracker, call, message):
    def run(with_mistake):
        tracker.reset()
        image, _ = ball_frame(100)
        tracker.step(image, detections=[ball_row(100)])
        if with_mistake:
            with pytest.raises(InputError, match=message):
                call(tracker, image)
        result = tracker.step(ball_frame(104)[0])
        return result.frame, result.time, result.events, summary(result)

    assert run(with_mistake=True) == run(with_mistake=False)


@pytest.mark.parametrize("seed", range(4))
def test_random_use_keeps_ids_unique_masks_apart_and_events_paired(seed):
    random, events = np.random.default_rng(seed), []
    with Tracker(detector="none", settings={"tracks.max_objects": 12}) as tracker:
        for step in range(25):
            image = background(seed)
            places = random.integers(-20, 380, (random.integers(5), 2)).tolist()
            for x, y in places:
                draw_ball(image, x, y)
            rows = [ball_row(x, y, random.random(), random.integers(90)) for x, y in places]
            untouched = image.copy()
            result = tracker.step(image, step / 5, rows if random.random() < 0.6 else None)
            assert np.array_equal(image, untouched)
            assert (np.diff(result.ids) > 0).all()
            assert result.masks.sum(axis=0).max(initial=0) <= 1
            assert np.isfinite(result.boxes).all()
            events += result.events
            if step % 8 == 0:
                tracker.add(image, box=[10 + step, 10, 60 + step, 90])
            elif len(result) and random.random() < 0.2:
                tracker.remove(result.ids[0])
        events += tracker.finish()
    for number in {event.id for event in events}:
        kinds = [event.type for event in events if event.id == number]
        assert (kinds[0], kinds[-1]) == ("start", "end")
        assert kinds[1:-1] == (["lost", "found"] * len(kinds))[: len(kinds) - 2]
