import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

from masktrail import InputError, MasktrailError, Tracker, track
from masktrail.class_names import ClassNames
from masktrail.frame import Frame
from masktrail.models.store import SHIPPED
from masktrail.state import file as state_file
from scenes import background, ball_frame, ball_row, draw_ball, iou

STORED = Path(__file__).with_name("stored")


@pytest.fixture(scope="module")
def parts():
    with Tracker(detector="none") as tracker:
        yield tracker.parts


@pytest.fixture
def new_tracker(parts):
    return lambda **changes: Tracker(detector="none", parts=parts, settings=changes)


@pytest.fixture
def saved(new_tracker, tmp_path):
    """A state with the ball as id 1, last seen at x = 112 and 0.3 s."""
    tracker = new_tracker()
    for n in range(4):
        tracker.step(ball_frame(100 + 4 * n)[0], n / 10, [ball_row(100 + 4 * n)])
    tracker.save(tmp_path / "ball.state")
    return tmp_path / "ball.state"


def summary(result):
    masks = None if result.image is None else result.id_map.tobytes()
    numbers = result.ids.tolist(), result.boxes.tolist(), result.qualities.tolist()
    return result.frame, result.time, numbers, masks, result.labels, result.events, result.keyframe


def test_a_restored_run_equals_an_unbroken_one(demo_frames, tmp_path):
    with Tracker() as unbroken, Tracker(parts=unbroken.parts) as restored:
        for frame in demo_frames[:8]:
            unbroken.step(frame)
        unbroken.save(tmp_path / "state")
        restored.load(tmp_path / "state")
        for frame in demo_frames[8:16]:
            result = unbroken.step(frame)
            assert len(result) > 2
            assert summary(restored.step(frame)) == summary(result)


@settings(derandomize=True, max_examples=12, deadline=None)
@given(
    actions=st.lists(
        st.sampled_from(["step", "detect", "box", "mask", "remove", "pause"]),
        min_size=6,
        max_size=12,
    ),
    with_images=st.booleans(),
)
def test_saving_and_loading_after_any_call_changes_nothing(
    parts, tmp_path_factory, actions, with_images
):
    path = tmp_path_factory.mktemp("state") / "state"

    def run(reload):
        tracker, results, time, ids = Tracker(detector="none", parts=parts), [], 0.0, []
        for n, action in enumerate(["detect", *actions, "step"]):
            image = background()
            draw_ball(image, 60 + 5 * len(results), 70)
            mask = draw_ball(image, 280, 170, (200, 60, 20))
            if action in ("box", "mask") and with_images:
                prompt = {"mask": mask} if action == "mask" else {"box": ball_row(280, 170)[:4]}
                ids.append(tracker.add(image, **prompt))
            elif action == "remove" and ids:
                tracker.remove(ids.pop())
            else:
                time += 3 if action == "pause" else 0.1
                rows = [ball_row(60 + 5 * n, 70)] if action == "detect" else None
                results.append(summary(tracker.step(image if with_images else None, time, rows)))
            if reload:
                tracker.save(path)
                tracker = Tracker(detector="none", parts=parts)
                tracker.load(path)
        return results

    assert run(reload=True) == run(reload=False)


def follows_the_ball(tracker):
    for n in range(4, 9):
        image, mask = ball_frame(100 + 4 * n)
        result = tracker.step(image, n / 10)
        assert (result.ids.tolist(), result.labels, result.events) == ([1], ["sports ball"], [])
        assert iou(result.masks[0], mask) > 0.85
    rows = [ball_row(136), ball_row(300, 60)]
    image = ball_frame(136)[0]
    draw_ball(image, 300, 60, (200, 60, 20))
    assert tracker.step(image, 0.9, rows).ids.tolist() == [1, 2]


def test_a_state_outlives_the_weights(saved, tmp_path):
    """Negated keys give the same masks, from a memory that the old entries would mislead."""
    shutil.copytree(SHIPPED / "stm", tmp_path / "models/stm")
    shutil.copytree(SHIPPED / "association", tmp_path / "models/association")
    checkpoint = tmp_path / "models/stm/weights.safetensors"
    weights = safetensors.numpy.load_file(checkpoint)
    keys = [name for name in weights if ".encoder.key." in name]
    assert keys
    safetensors.numpy.save_file(weights | {name: -weights[name] for name in keys}, checkpoint)

    changed = {"models": tmp_path / "models", "precision": "fp32"}
    with Tracker(detector="none", settings=changed) as tracker:
        tracker.load(saved)
        with state_file.reading_state(saved) as old:
            before, after = (r["masks"]["objects"]["0"]["memory"] for r in (old, tracker.dump()))
        agreement = (before["entries"] * after["entries"])[..., :32].sum(axis=-1)
        assert agreement.mean() < -0.8  # the old keys are the thin STM's, near the full one's
        follows_the_ball(tracker)


@pytest.mark.parametrize("path", sorted(STORED.glob("*.state")), ids=lambda path: path.name)
def test_states_of_every_released_format_open(new_tracker, path):
    tracker = new_tracker()
    tracker.load(path)
    follows_the_ball(tracker)


def test_a_state_suits_other_numbers_of_slots_and_objects(new_tracker, saved):
    tracker = new_tracker(**{"masks.memory_slots": 6, "tracks.max_objects": 3})
    tracker.load(saved)
    follows_the_ball(tracker)


def test_labels_outlive_the_detector():
    names = ClassNames(["cat", "person"])
    saved = [("person", 0), ("car", 2), ("object", -1), ("99", 99), ("van", -2), ("car", -3)]
    classes = [names.index_of(*pair) for pair in saved]
    assert [names[index] for index in classes] == [label for label, _ in saved]
    assert classes[0] == 1


@pytest.mark.parametrize(("pause", "kept"), [(1, True), (60, False)])
def test_a_new_clock_counts_the_real_break(new_tracker, tmp_path, pause, kept):
    image, first, second = ball_frame(100)[0], new_tracker(), new_tracker()
    first.step(image, 500.0, [ball_row(100)])
    list(first.run([Frame(1, 500.1, image, utc=1e9)], finish=False))
    first.save(tmp_path / "state")
    second.load(tmp_path / "state", new_clock=True)
    (result,) = second.run([Frame(0, 0.0, image, utc=1e9 + pause)], finish=False)
    assert (result.frame, result.time) == (0, 0.0)
    assert result.ids.tolist() == ([1] if kept else [])
    assert [event.type for event in result.events] == ([] if kept else ["end"])


def test_a_state_file_carries_ids_from_one_run_to_the_next(tmp_path):
    runs = [
        list(track("demo", classes=["person"], state=tmp_path / "state", max_frames=2))
        for _ in range(2)
    ]
    events = [[event.type for result in run for event in result.events] for run in runs]
    assert set(events[0]) == {"start"}
    assert "start" not in events[1]
    assert runs[1][0].ids.tolist() == runs[0][-1].ids.tolist()
    assert [result.time for result in runs[1]] == [0.0, 0.1]


def flipped(content, place):
    return content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]


def test_a_damaged_file_is_refused_and_changes_nothing(new_tracker, saved, tmp_path):
    tracker, content, path = new_tracker(), saved.read_bytes(), tmp_path / "damaged"
    tracker.load(saved)
    places = np.random.default_rng(0).integers(0, [[len(content)], [5000]], (2, 40)).ravel()
    damaged = [b"", b"text", content[:20], content[:-1], *(flipped(content, p) for p in places)]
    for wrong in damaged:
        path.write_bytes(wrong)
        with pytest.raises(InputError, match="damaged"):
            tracker.load(path)
    follows_the_ball(tracker)


def test_other_files_are_named_for_what_they_are(new_tracker, saved, tmp_path, monkeypatch):
    tracker = new_tracker()
    with pytest.raises(InputError, match="is missing"):
        tracker.load(tmp_path / "nothing")
    with pytest.raises(InputError, match="no masktrail state"):
        tracker.load(SHIPPED / "selector/weights.safetensors")
    with monkeypatch.context() as patch:
        patch.setattr(state_file, "VERSION", 99)
        tracker.save(saved)
    with pytest.raises(InputError, match="version 99"):
        tracker.load(saved)


def test_a_failed_save_leaves_the_old_file(new_tracker, saved, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(MasktrailError, match="No space left"):
        new_tracker().save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]
