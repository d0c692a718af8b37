import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from masktrail import Tracker
from masktrail.crops import (
    CROP_SIZES,
    choose_sizes,
    cut,
    filled,
    revise_sizes,
    to_window,
    windows_around,
)
from masktrail.frame import Frame
from masktrail.glance import Glance
from masktrail.masks.budget import CropBudget
from masktrail.masks.candidate import Candidate
from masktrail.masks.evidence import gather_cues
from masktrail.masks.flow import Flow, Source
from masktrail.masks.rivalry import areas_among, distinct_masks, divide, gives_way
from masktrail.masks.search import cover_mask, probe_boxes
from masktrail.masks.selection import Pair, blended, detected_changes_less
from masktrail.masks.settings import MaskSettings
from masktrail.patch import Patch
from masktrail.tracking.camera import camera_motion
from masktrail.tracking.keyframes import KeyframeSettings, Schedule
from scenes import ball_row, draw_ball

PICTURE = cv2.resize(np.random.default_rng(0).integers(0, 256, (9, 12, 3), np.uint8), (320, 240))
FRAME = (128, 128)
seeded = settings(derandomize=True, max_examples=40, deadline=None)


def candidate(*boxes, claim=255, confidence=1.0):
    claims = np.zeros(FRAME, np.uint8)
    for x1, y1, x2, y2 in boxes:
        claims[y1:y2, x1:x2] = claim
    window, crop, nothing = (
        np.array([0.0, 0, 128, 128]),
        np.zeros((*FRAME, 3), np.uint8),
        np.ones(1),
    )
    return Candidate(
        "detected", FRAME, window, crop, claims > 0, claims, window, confidence, 1, nothing, nothing
    )


@seeded
@given(st.integers(0, 1000))
def test_a_mask_comes_back_from_its_crop_in_the_same_place(seed):
    random = np.random.default_rng(seed)
    mask, centre = np.zeros(FRAME, np.uint8), random.integers(5, 123, 2)
    cv2.circle(mask, centre.tolist(), 20, 255, -1)
    window = np.tile(centre, 2) + random.uniform(25, 45, 4) * (-1, -1, 1, 1)
    item = candidate()
    item.window, item.claims = window, cut(mask, window, (96, 96))
    assert item.patch.iou(Patch.around(mask > 0)) > 0.97


@seeded
@given(st.lists(st.tuples(st.floats(1, 900), st.floats(1, 900)), max_size=30))
def test_crops_fit_the_budget_unless_they_are_all_the_smallest(sides):
    boxes = np.array([[0, 0, *side] for side in sides]).reshape(-1, 4)
    sizes = choose_sizes(boxes, 0.6, 70_000)
    assert set(sizes) <= set(CROP_SIZES)
    assert (sizes**2).sum() <= 70_000 or set(sizes) == {CROP_SIZES[0]}
    assert np.array_equal(revise_sizes(sizes, boxes, 0.6, 70_000), sizes)
    roomy = choose_sizes(boxes, 0.6, 1e9)
    assert np.array_equal(revise_sizes(roomy, boxes * 1.1, 0.6, 1e9), roomy)


def test_a_crop_changes_by_one_size_at_a_time_and_a_new_one_starts_at_any():
    large, small = [0.0, 0, 500, 500], [0.0, 0, 20, 20]
    boxes, sizes = np.array([large, small, large]), np.array([64, 256, 0])
    assert revise_sizes(sizes, boxes, 0.6, 1e9).tolist() == [96, 192, 256]


def test_the_stronger_claim_wins_a_pixel_and_a_favoured_object_wins_all():
    masks = [candidate((0, 0, 60, 50), claim=160), candidate((40, 0, 100, 50))]
    standing = np.zeros(2, int), np.zeros(2, int), np.ones(2)
    for favoured, areas in ([False, False], [2000, 3000]), ([True, False], [3000, 2000]):
        assert [patch.area for patch in divide(masks, np.array(favoured), *standing)] == areas


def test_the_area_criterion_takes_the_mask_that_changed_less():
    small, large = candidate((0, 0, 10, 10)), candidate((0, 0, 20, 20))
    pairs = [Pair(small, large, last_area, 0.9) for last_area in (120, 380)]
    assert detected_changes_less(pairs).tolist() == [False, True]


def test_tiny_scattered_and_known_masks_start_no_track():
    known = [candidate((0, 0, 60, 60)).patch]
    crumbs = [(x, 100, x + 8, 108) for x in range(0, 100, 20)]
    inside = candidate((10, 10, 40, 40))
    detected = [candidate((70, 0, 120, 60)), candidate((70, 70, 73, 73)), candidate(*crumbs)]
    alike = np.array([[True, True, True, True, False]])
    cues = gather_cues(known, [*detected, inside, inside], alike, MaskSettings())
    assert cues.may_start.tolist() == [True, False, False, False, True]
    assert cues.mask_iou[0] == pytest.approx([0, 0, 0, 0.25, 0.25])


def test_probes_stay_in_the_frame_and_in_time_reach_all_of_it():
    gone = np.array([900.0, 100, 940, 140])
    boxes = np.vstack([probe_boxes(gone, 10, turn, (240, 360)) for turn in range(60)])
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    assert ((centres > 0) & (centres < (360, 240))).all()
    assert len(np.unique(centres // 60, axis=0)) == 24


@pytest.mark.parametrize("rate", [1, 2, 5, 7, 10, 30, 60])
def test_a_new_object_waits_less_than_three_quarters_of_a_second_for_a_keyframe(rate):
    keyframes = keyframes_of([PICTURE] * 100, rate)
    assert keyframes[0] == 0
    assert (np.diff(keyframes).max() - 1) / rate < 0.75


def keyframes_of(images, rate, **settings):
    schedule, last, keyframes = Schedule(KeyframeSettings(**settings), spacing=5), None, []
    for index, image in enumerate(images):
        frame = Frame(index, index / rate, image, glance=Glance.at(image, last))
        last = frame.glance.thumbnail
        if schedule.is_due(frame):
            schedule.note_keyframe(frame)
            keyframes.append(index)
    return keyframes


def with_walker(step):
    image = PICTURE.copy()
    image[100:116, step : step + 6] ^= 128
    return image


@pytest.mark.parametrize(("rate", "spacing"), [(10, 5), (25, 5), (30, 6), (60, 12), (1e9, 15)])
def test_a_fast_stream_gets_no_more_keyframes_than_one_of_25_fps(rate, spacing):
    walking = [with_walker(step) for step in range(50)]
    assert set(np.diff(keyframes_of(walking, rate))) == {spacing}
    assert set(np.diff(keyframes_of(walking, rate, every=4))) == {4}


def test_a_still_scene_gets_few_keyframes_until_something_moves_or_the_shot_is_cut():
    still = [PICTURE] * 30
    assert keyframes_of(still, 25) == [0, 5, 23]
    assert keyframes_of(still + [with_walker(0)] * 9, 25)[3:] == [30, 35]
    assert keyframes_of([PICTURE, PICTURE, PICTURE[::-1, ::-1], PICTURE[::-1, ::-1]], 25) == [0, 2]
    assert keyframes_of([PICTURE, PICTURE // 3], 25) == [0]


def test_camera_motion_is_read_from_the_background(demo_frames):
    image, boxes = demo_frames[0], np.array([[200.0, 100, 260, 260]])
    first = Glance.at(image[20:-20, 20:-20], None)
    assert camera_motion(first, boxes) is None
    again = Glance.at(image[20:-20, 20:-20], first.thumbnail)
    assert np.array_equal(camera_motion(again, boxes), np.eye(2, 3))
    moved = camera_motion(Glance.at(image[26:-14, 8:-32], first.thumbnail), boxes)
    assert moved @ (300, 250, 1) == pytest.approx((312, 244), abs=1)


def test_a_lost_object_moves_with_the_camera_when_no_other_is_in_sight(demo_frames):
    with Tracker(detector="none") as tracker:
        for index in range(20):
            view, x = demo_frames[0][:, 10 * index :][:, :500].copy(), 400 - 10 * index
            if index < 3:
                draw_ball(view, x, 120)
            result = tracker.step(view, index / 10, [ball_row(x)] if index < 3 else [])
        (box,) = tracker.dump()["tracks"]["table"]["boxes"]
    assert not len(result)
    assert box == pytest.approx(ball_row(x)[:4], abs=20)


def test_flow_moves_a_mask_with_its_pixels_and_gives_up_when_they_change(demo_frames):
    image, box = demo_frames[0], np.array([240.0, 210, 300, 320])
    window = windows_around(box[None])[0]
    claims = filled(to_window(box, window)[None], 64)[0] * np.uint8(255)
    source = Source(0, box, window, cut(image, window, (64, 64)), claims, 0.9, 0.8)
    moved = Flow().move(source, np.roll(image, (3, -5), (0, 1)), box, tolerance=0.15)
    assert moved.box == pytest.approx(box + np.tile([-5, 3], 2), abs=1)
    assert moved.patch.box == pytest.approx(moved.box, abs=3)
    assert Flow().move(source, image[::-1].copy(), box, tolerance=0.15) is None


@seeded
@given(st.lists(st.tuples(*[st.integers(0, 60)] * 2, st.integers(140, 255)), max_size=6))
def test_divided_masks_share_no_pixel_and_lose_none(places):
    masks = [candidate((x, y, x + 50, y + 50), claim=claim) for x, y, claim in places]
    none = np.zeros(len(masks), int)
    wanted, owned = np.zeros(FRAME, bool), np.zeros(FRAME, int)
    for mask, patch in zip(masks, divide(masks, none > 0, none, none, none + 1.0), strict=True):
        wanted[mask.patch.window] |= mask.patch.mask
        owned[patch.window] += patch.mask
    assert np.array_equal(owned, wanted)


def test_of_two_masks_on_one_object_the_newcomer_yields_and_so_does_a_horse_to_its_rider():
    body, again = candidate((0, 0, 40, 80)).patch, candidate((2, 0, 42, 80)).patch
    rider, alone = candidate((10, 10, 30, 30)).patch, candidate((90, 90, 120, 120)).patch
    last_areas, trust = np.array([300, 3100, 0]), np.ones(3)
    people, mixed = np.zeros(3, int), np.arange(3)
    assert gives_way(*areas_among([body, again, alone]), last_areas, people, trust).tolist() == [
        1,
        0,
        0,
    ]
    assert gives_way(*areas_among([rider, body, alone]), last_areas, mixed, trust).tolist() == [
        0,
        1,
        0,
    ]


def test_a_detection_with_the_mask_of_a_surer_one_is_dropped():
    boxes = (0, 0, 40, 80), (2, 0, 42, 80), (10, 10, 30, 30)
    patches = [candidate(box).patch for box in boxes]
    scores = np.array([0.4, 0.9, 0.2])
    assert distinct_masks(patches, scores, np.zeros(3, int)).tolist() == [False, True, True]
    bag_and_bearer = [candidate((0, 0, 40, 50)).patch, patches[0]]
    assert distinct_masks(bag_and_bearer, scores[:2], np.arange(2)).all()


def test_restless_objects_get_the_pixels_that_are_short():
    boxes, rows = np.tile([0.0, 0, 200, 300], (8, 1)) + np.arange(8)[:, None] * 300, np.arange(8)
    budget = CropBudget(MaskSettings(), 8)
    assert len(set(budget.for_tracks(rows, boxes, np.zeros(8, int)))) == 1
    for _ in range(10):
        budget.note(rows.tolist(), np.array([0.6] + [0.98] * 7))
    sizes = budget.for_tracks(rows, boxes, np.zeros(8, int))
    assert sizes[0] > sizes[1:].max()
    assert (sizes**2).sum() <= MaskSettings().budget
    assert budget.for_boxes(boxes[::-1]).tolist() == sizes[::-1].tolist()


def test_a_blend_follows_the_surer_mask_and_ignores_a_stray_one():
    detected = candidate((20, 20, 60, 80))
    detected.claims[20:80, 60:70], detected.claims[20:80, 10:20] = 140, 120
    propagated, stray = candidate((10, 20, 60, 80)), candidate((70, 20, 120, 80))
    patch = blended(Pair(propagated, detected, 0, 0.9)).patch
    assert Patch.around(patch.mask, patch.x, patch.y).box.tolist() == [10, 20, 60, 80]
    assert blended(Pair(stray, detected, 0, 0.9)) is detected


def test_a_box_grows_to_hold_its_mask_and_never_shrinks():
    found = candidate((10, 20, 60, 80))
    found.box = np.array([30.0, 10, 50, 100])
    cover_mask(found)
    assert found.box.tolist() == [10, 10, 60, 100]
