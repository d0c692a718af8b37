"""Late detections, load and regions. The detector answers when a test says so."""

from concurrent.futures import Future
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from masktrail import InputError, Tracker, load_config
from masktrail.detections import Detections
from masktrail.detectors.labels import COCO_LABELS
from masktrail.frame import Frame
from masktrail.live.governor import Governor
from masktrail.live.tracker import LiveTracker
from scenes import background, ball_frame, ball_row, draw_ball, iou


class RedBallDetector:
    labels, spacing = COCO_LABELS, 3

    def detect(self, image):
        x, y, width, height = cv2.boundingRect((image[..., 1] < 45).view(np.uint8))
        return Detections.from_rows([[x, y, x + width, y + height, 0.9, 32]] if width else [])


class LateExecutor:
    def __init__(self, frames):
        self._frames, self._waiting = frames, []

    def submit(self, work):
        self._waiting.append([self._frames, Future(), work()])
        self._waiting[-1][1].set_running_or_notify_cancel()
        return self._waiting[-1][1]

    def next_frame(self):
        for job in self._waiting:
            job[0] -= 1
            if not job[0]:
                job[1].set_result(job[2])


@pytest.fixture(scope="module")
def parts():
    with Tracker(detector="none") as tracker:
        yield replace(tracker.parts, detector=RedBallDetector())


def watch(parts, images, late=4, prepare=lambda tracker: None):
    executor = LateExecutor(late)
    tracker = LiveTracker(load_config(), parts, executor)
    prepare(tracker)
    results = []
    for n, image in enumerate(images):
        executor.next_frame()
        results.append(tracker.keep_up(Frame(n, n / 25, image)))
    return results


def events_of(results):
    return [(event.type, event.id) for result in results for event in result.events]


@pytest.mark.parametrize(("late", "speed"), [(1, 4), (4, 4), (7, 12), (12, 10)])
def test_a_late_answer_lands_where_the_object_is_now(parts, late, speed):
    images, masks = zip(*(ball_frame(35 + speed * n) for n in range(25)), strict=True)
    results = watch(parts, images, late)
    assert events_of(results) == [("start", 1)]
    assert [len(result) for result in results] == [0] * late + [1] * (25 - late)
    assert results[late].keyframe
    for n in range(late + 1, 25):
        assert iou(results[n].masks[0], masks[n]) > 0.85
        assert np.abs(results[n].boxes[0] - ball_row(35 + speed * n)[:4]).max() < 8


def test_a_detector_that_never_answers_stalls_no_frame(parts):
    image = ball_frame(100)[0]

    def add_ball(tracker):
        tracker.add(image, box=ball_row(100)[:4])

    results = watch(parts, [image] * 12, late=1000, prepare=add_ball)
    assert [result.ids.tolist() for result in results] == [[1]] * 12


@pytest.mark.parametrize("size", [(720, 480), (240, 160), (480, 270)])
def test_ids_survive_a_change_of_resolution(parts, size):
    images = [ball_frame(100 + 3 * n)[0] for n in range(24)]
    results = watch(parts, images[:10] + [cv2.resize(image, size) for image in images[10:]])
    assert events_of(results) == [("start", 1)]
    for n in (10, 23):
        mask = cv2.resize(ball_frame(100 + 3 * n)[1].view(np.uint8), size) > 0
        assert iou(results[n].masks[0], mask) > 0.8


def test_a_strained_tracker_gives_up_keyframes_and_keeps_ids(parts):
    def strain(tracker):
        for _ in range(100):
            tracker.governor.note(1.0, 25)

    images = [ball_frame(60 + 4 * n)[0] for n in range(40)]
    eased, strained = watch(parts, images, 2), watch(parts, images, 2, strain)
    assert sum(r.keyframe for r in eased) > 3 * sum(r.keyframe for r in strained) > 3
    assert events_of(strained) == [("start", 1)]


@settings(derandomize=True, max_examples=50)
@given(fixed=st.floats(0.001, 0.02), scaling=st.floats(0, 0.15), rate=st.sampled_from([0, 5, 25]))
def test_the_governor_settles_within_the_budget_and_recovers(fixed, scaling, rate):
    governor, times = Governor(latency=0.08), []
    for _ in range(400):
        times.append(fixed + scaling * governor.detail)
        governor.note(times[-1], rate)
    allowed = 1 / max(rate, 12.5)
    assert max(times[100:]) < allowed
    assert governor.detail == 1 or times[-1] > allowed / 2
    for _ in range(300):
        governor.note(0.001, rate)
    assert (governor.detail, governor.rest) == (1, 0)


@pytest.mark.parametrize(("busy", "closer"), [(0.1, True), (0.14, True), (0.3, False), (1, False)])
def test_a_closer_look_is_taken_steadily_or_not_at_all(busy, closer):
    governor, choices = Governor(latency=0.08), []
    for _ in range(60):
        governor.note_keyframe(busy * (1 + governor.has_time_to_spare))
        choices.append(governor.has_time_to_spare)
    assert choices == sorted(choices) and choices[-1] == closer


def test_time_to_spare_goes_to_a_second_pass(parts, monkeypatch):
    shapes, image = set(), background()
    draw_ball(image, 100, 100, radius=12)
    detect = parts.detector.detect
    monkeypatch.setattr(parts.detector, "detect", lambda i: shapes.add(i.shape) or detect(i))
    watch(parts, [image] * 2)
    assert shapes == {image.shape}
    watch(parts, [image] * 2, prepare=lambda t: setattr(t.governor, "has_time_to_spare", True))
    assert len(shapes) == 2


@pytest.mark.parametrize(
    "regions",
    [
        {"regions.watch": [[[0, 0], [0.5, 0], [0.5, 1], [0, 1]]]},
        {"regions.ignore": [[0.5, 0], [1, 0], [1, 1], [0.5, 1]]},
    ],
)
def test_only_objects_in_the_regions_are_tracked(parts, regions):
    places = [*range(215, 140, -10), *range(145, 220, 10)]
    with Tracker(parts=parts, settings=regions) as tracker:
        results = [tracker.step(ball_frame(x)[0]) for x in places]
        assert events_of(results) == [("start", 1), ("lost", 1)]
        assert all(x < 180 for x, result in zip(places, results, strict=True) if len(result))
        tracker.reset()
        tracker.add(ball_frame(300)[0], box=ball_row(300)[:4])
        assert len(tracker.step(ball_frame(300)[0])) == 1
        tracker.reset()
        with pytest.raises(InputError, match="regions"):
            tracker.step(None, detections=[])
        assert len(tracker.step(background())) == 0
