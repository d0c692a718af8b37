"""What holds after any sequence of calls, on a small scene with more objects than places."""

import gc
import json
import random
import tracemalloc
from contextlib import suppress

import numpy as np
import pytest

from masktrail import InputError, Tracker
from masktrail.outputs.jsonl import json_line
from scenes import background, ball_row, draw_ball

MOST = 4
SETTINGS = {"tracks.max_objects": MOST, "tracks.lost_for": 0.6, "threads": 1, "masks.budget": 0}
NEXT_STATE = {
    (None, "start"): "visible",
    ("visible", "lost"): "hidden",
    ("hidden", "found"): "visible",
    ("visible", "end"): "ended",
    ("hidden", "end"): "ended",
}


@pytest.fixture(scope="module")
def parts():
    with Tracker(detector="none", settings=SETTINGS) as owner:
        yield owner.parts


def new_tracker(parts):
    return Tracker(detector="none", settings=SETTINGS, parts=parts)


class Scene:
    """Balls that cross, leave the frame and come back."""

    def __init__(self, chance):
        self.chance, self.time = chance, 0.0
        self.balls = [self._new_ball() for _ in range(chance.randint(2, MOST + 2))]
        self.advance()

    def advance(self):
        chance = self.chance
        self.time += chance.choice([0, 0.04, 0.04, 0.04, 0.1, 0.1, 0.5, 3])
        if chance.random() < 0.15:
            self.balls[chance.randrange(len(self.balls))] = self._new_ball()
        self.frame = background()
        for ball in self.balls:
            ball["x"] = (ball["x"] + ball["speed"] + 20) % 400 - 20
            ball["mask"] = draw_ball(self.frame, ball["x"], ball["y"], ball["colour"], 16)

    def rows(self):
        chance = self.chance
        return [
            ball_row(ball["x"], ball["y"], chance.choice([0.3, 0.55, 0.9, 0.9]), radius=16)
            for ball in self.balls * chance.choice([0, 1, 1, 1, 2])
            if chance.random() < 0.85
        ]

    def prompt(self):
        ball = self.chance.choice(self.balls)
        box = ball_row(ball["x"], ball["y"], radius=16)[:4]
        return self.chance.choice([{"box": box}, {"mask": ball["mask"]}])

    def _new_ball(self):
        draw = self.chance.randint
        colour = draw(0, 255), draw(0, 255), draw(0, 255)
        return {"x": draw(0, 360), "y": draw(80, 160), "speed": draw(-9, 9), "colour": colour}


class Ledger:
    """What a reader knows of each id from the events alone."""

    def __init__(self, states=()):
        self.states = dict(states)

    def having(self, *states):
        return sorted(id for id, state in self.states.items() if state in states)

    def note(self, events):
        for event in events:
            change = self.states.get(event.id), event.type
            assert change in NEXT_STATE, f"id {event.id}: {change}"
            self.states[event.id] = NEXT_STATE[change]

    def check(self, result):
        self.note(result.events)
        assert result.ids.tolist() == self.having("visible")
        assert len(self.having("visible", "hidden")) <= MOST
        assert len(result.labels) == len(result.class_ids) == len(result.scores) == len(result)
        assert np.isfinite(result.boxes).all()
        assert (result.boxes[:, 2:] > result.boxes[:, :2]).all()
        if result.patches is not None:
            assert result.masks.sum(axis=0).max() <= 1


@pytest.mark.parametrize(("seed", "with_frames"), [(seed, seed < 3) for seed in range(12)])
def test_any_sequence_of_calls(parts, tmp_path, seed, with_frames):
    """A twin gets the same calls, but is made anew where the tracker is reset, saved or loaded."""
    chance, path = random.Random(seed), tmp_path / "state"
    scene, ledger, saved = Scene(chance), Ledger(), None
    tracker, twin = new_tracker(parts), new_tracker(parts)
    weights = {"step": 14, "add": 2 * with_frames, "remove": 2, "reset": 0.5, "save": 2, "load": 1}
    for call in chance.choices(list(weights), list(weights.values()), k=50):
        if call == "step":
            if chance.random() < 0.85:
                scene.advance()
            rows = scene.rows() if chance.random() < 0.5 or not with_frames else None
            frame = scene.frame if with_frames else None
            result, same = (each.step(frame, scene.time, rows) for each in (tracker, twin))
            ledger.check(result)
            assert json_line(result, "") == json_line(same, "")
        elif call == "add":
            prompt = scene.prompt()
            with suppress(InputError):  # the table is full, or the ball is outside
                new_id = tracker.add(scene.frame, **prompt)
                assert new_id == twin.add(scene.frame, **prompt) not in ledger.states
        elif call == "remove":
            doomed = chance.choice([*ledger.having("visible", "hidden"), len(ledger.states) + 1])
            with suppress(InputError):  # no track has that id
                tracker.remove(doomed)
                twin.remove(doomed)
        elif call == "reset":
            tracker.reset()
            twin, ledger = new_tracker(parts), Ledger()
        elif call == "save":
            tracker.save(path)
            twin, saved = new_tracker(parts), Ledger(ledger.states)
            twin.load(path)
        elif saved:
            twin, ledger = new_tracker(parts), Ledger(saved.states)
            tracker.load(path)
            twin.load(path)
    ledger.note(tracker.finish())
    assert ledger.having("visible", "hidden") == []


def test_memory_does_not_grow_with_the_ids(parts, tmp_path):
    tracker, frame = new_tracker(parts), background()
    draw_ball(frame, 100, 120, radius=16)
    row = ball_row(100, radius=16)

    def held_after(rounds):
        for _ in range(rounds):
            by_hand = tracker.add(frame, box=[200, 50, 230, 90])
            for object_id in {by_hand, *tracker.step(frame, detections=[row]).ids.tolist()}:
                tracker.remove(object_id)
        tracker.save(tmp_path / "state")
        gc.collect()
        return tracemalloc.get_traced_memory()[0], (tmp_path / "state").stat().st_size

    tracemalloc.start()
    try:
        early, late = held_after(10), held_after(30)
    finally:
        tracemalloc.stop()
    assert (
        late[0] - early[0] < 20_000
    )  # bytes, less than one mask's crop; NumPy keeps some small blocks for later
    assert late[1] - early[1] < 100


def grid(count, score=0.9):
    return [ball_row(30 * (n % 20), 30 * (n // 20), score, radius=10) for n in range(count)]


def test_past_the_limit_the_surest_get_ids_and_the_rest_are_counted(parts):
    tracker, rows = new_tracker(parts), np.array(grid(MOST + 3))
    rows[:3, 4] = 0.7
    first = tracker.step(None, detections=rows)
    assert (first.scores.tolist(), first.overflow) == (pytest.approx([0.9] * MOST), 3)
    assert {event.type for event in first.events} == {"start"}
    assert json.loads(json_line(first, ""))["overflow"] == 3

    rows[:3, 4] = 1  # no visible object makes way, even for a surer one
    second = tracker.step(None, detections=rows)
    assert (second.ids.tolist(), second.overflow) == (first.ids.tolist(), 3)
    assert tracker.step(None).overflow == 0

    third = tracker.step(
        None, detections=[ball_row(x, 900, radius=90) for x in (0, 400, 800)]
    )  # but a lost one does
    assert (third.ids.tolist(), third.overflow) == ([5, 6, 7], 0)
    assert sum(event.type == "end" for event in third.events) == 3


def test_the_default_limit_holds_a_dense_crowd():
    with Tracker(detector="none") as tracker:
        result = tracker.step(None, detections=grid(300))
    assert (len(result), result.overflow) == (300, 0)
