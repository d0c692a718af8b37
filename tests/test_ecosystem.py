"""Other people's libraries, fed with real results."""

import json
from contextlib import closing

import cv2
import numpy as np
import pycocotools.mask
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from footage import result_of
from masktrail import InputError, Tracker
from masktrail.outputs.jsonl import json_line
from masktrail.outputs.lines import LineWriter
from masktrail.outputs.mot import mots_lines
from scenes import SIZE, background, ball_frame, ball_row, draw_ball, iou

PLACES = range(130, 240, 10)


@pytest.fixture(scope="module")
def sv():
    return pytest.importorskip("supervision")


@pytest.fixture(scope="module")
def shared():
    with Tracker(detector="none") as tracker:
        yield tracker


@pytest.fixture
def tracker(shared):
    shared.reset()
    return shared


@pytest.fixture(scope="module")
def passing(shared):
    """A person crosses x = 180 above a car that stands: each frame's result and true masks."""
    shared.reset()
    clip = []
    for x in PLACES:
        frame = background()
        masks = draw_ball(frame, x, 70), draw_ball(frame, 60, 180, (220, 60, 20))
        rows = [ball_row(x, 70, class_index=0), ball_row(60, 180, 0.8, class_index=2)]
        clip.append((shared.step(frame, detections=rows), masks))
    return clip


def ball(sv, x, **fields):
    return sv.Detections(np.array([ball_row(x)[:4]], float), **fields)


def named(name, number):
    return {"class_id": np.array([number]), "data": {"class_name": np.array([name])}}


def test_a_result_as_supervisions_detections(sv, passing):
    result, _ = passing[-1]
    detections = result.to_supervision()
    assert detections.tracker_id.tolist() == [1, 2]
    assert detections.class_id.tolist() == [0, 2]
    assert detections["class_name"].tolist() == ["person", "car"]
    assert np.array_equal(detections.xyxy, result.boxes)
    assert detections.area.tolist() == [patch.area for patch in result.patches]
    assert result.to_supervision(masks=False).mask is None


@pytest.mark.parametrize("kind", ["Box", "Mask", "Polygon", "Halo", "Label", "Trace"])
def test_annotators_draw(sv, tracker, passing, kind):
    annotator = getattr(sv, f"{kind}Annotator")()
    frame, _ = ball_frame(100)
    empty = tracker.step(frame)
    tracker.add(frame, box=ball_row(100)[:4])
    by_hand = tracker.step(frame)
    assert np.array_equal(annotator.annotate(frame.copy(), empty.to_supervision()), frame)
    for result in (by_hand, passing[-2][0], passing[-1][0]):
        drawn = annotator.annotate(result.image.copy(), result.to_supervision())
    assert not np.array_equal(drawn, result.image)


def test_lines_and_zones_count(sv, passing):
    line = sv.LineZone(sv.Point(180, 0), sv.Point(180, 240))
    zone = sv.PolygonZone(np.array([[180, 0], [360, 0], [360, 240], [180, 240]]))
    inside = []
    for result, _ in passing:
        line.trigger(result.to_supervision())
        inside.append(result.ids[zone.trigger(result.to_supervision())].tolist())
    assert (line.in_count, line.out_count, line.in_count_per_class) == (1, 0, {0: 1})
    assert (inside[0], inside[-1]) == ([], [1])


def test_supervisions_detections_are_as_good_as_rows(sv, tracker):
    frame, _ = ball_frame(100)
    expected = json_line(tracker.step(frame, detections=[ball_row(100)]), "")
    tracker.reset()
    given = ball(sv, 100, confidence=np.array([0.9]), class_id=np.array([32]))
    assert json_line(tracker.step(frame, detections=given), "") == expected
    assert tracker.step(frame, detections=sv.Detections.empty()).keyframe


@pytest.mark.parametrize(("name", "number"), [("helmet", 0), ("person", 1), ("Ölfass", 500)])
def test_class_names_and_numbers_come_back_and_are_saved(sv, tracker, tmp_path, name, number):
    frame, _ = ball_frame(100)
    first = tracker.step(frame, detections=ball(sv, 100, **named(name, number)))
    tracker.save(tmp_path / "state")
    tracker.reset()
    tracker.load(tmp_path / "state")
    for result in (first, tracker.step(frame)):
        assert (result.labels, result.class_ids.tolist()) == ([name], [number])


def test_bare_boxes_are_sure_objects_of_no_class(sv, tracker):
    result = tracker.step(None, detections=ball(sv, 100))
    assert (result.labels, result.scores.tolist()) == (["object"], [1])
    assert result.to_supervision().class_id.tolist() == [80]


@pytest.mark.parametrize("compact", [False, True])
def test_a_detectors_own_masks_are_used(sv, tracker, compact):
    frame, mask = ball_frame(100)
    mask[110:130, 90:110] = False  # a hole, which no network would see there
    given = ball(sv, 100, mask=mask[None])
    if compact:
        given.mask = sv.CompactMask.from_dense(given.mask, given.xyxy, SIZE)
    assert iou(tracker.step(frame, detections=given).masks[0], mask) > 0.97


def test_unusable_detections_are_refused(sv, tracker):
    frame, mask = ball_frame(100)
    with pytest.raises(InputError, match=r"frame's shape, \(240, 360\), got \(120, 180\)"):
        tracker.step(frame, detections=ball(sv, 100, mask=mask[None, ::2, ::2]))
    with pytest.raises(InputError, match="score outside 0 to 1"):
        tracker.step(frame, detections=ball(sv, 100, confidence=np.array([90.0])))
    assert tracker.step(frame).frame == 0


@pytest.mark.parametrize("labels", [["hat", "0.5 l", "vest"], {0: "hat", 2: "vest"}])
def test_own_labels_name_and_choose_the_classes(labels):
    with Tracker(detector="none", labels=labels, classes=["vest"]) as tracker:
        rows = [ball_row(50, class_index=0), ball_row(200, class_index=2)]
        result = tracker.step(None, detections=rows)
    assert (result.labels, result.class_ids.tolist()) == (["vest"], [2])


def test_pycocotools_reads_the_codes(passing):
    result, _ = passing[-1]
    decoded = pycocotools.mask.decode(json.loads(json.dumps(result.rles())))
    assert np.array_equal(decoded.transpose(2, 0, 1), result.masks)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=6), elements=st.booleans()))
def test_polygons_with_holes_fill_to_the_mask(cells):
    ids = np.pad(np.kron(cells, np.ones((3, 3), np.int32)), ((2, 0), (5, 1)))
    filled = np.zeros(ids.shape, np.uint8)
    for polygons in result_of(ids).polygons(holes=True):
        cv2.fillPoly(filled, polygons, 1)
    assert np.array_equal(filled, ids)


def test_plain_polygons_have_no_holes_and_can_be_coarse():
    ids = np.zeros((90, 90), np.int32)
    cv2.circle(ids, (50, 40), 25, 1, 8)
    ((exact,),), ((coarse,),) = result_of(ids).polygons(), result_of(ids).polygons(1.5)
    assert 4 < len(coarse) < len(exact) / 3
    assert cv2.contourArea(coarse) == pytest.approx(np.pi * 29**2, rel=0.1)


def test_trackeval_scores_a_mots_file(passing, tmp_path):
    trackeval = pytest.importorskip("trackeval")
    for folder in ("gt/clip/gt", "found/ours/data"):
        (tmp_path / folder).mkdir(parents=True)
    truth = []
    with closing(LineWriter(tmp_path / "found/ours/data/clip.txt", mots_lines)) as writer:
        for frame, (result, masks) in enumerate(passing, 1):
            writer.write(result)
            for kind, mask in zip((2, 1), masks, strict=True):
                code = pycocotools.mask.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()
                truth.append(f"{frame} {kind}001 {kind} {SIZE[0]} {SIZE[1]} {code}\n")
    (tmp_path / "gt/clip/gt/gt.txt").write_text("".join(truth))
    dataset = trackeval.datasets.MOTSChallenge(
        {
            "GT_FOLDER": str(tmp_path / "gt"),
            "TRACKERS_FOLDER": str(tmp_path / "found"),
            "SKIP_SPLIT_FOL": True,
            "SEQ_INFO": {"clip": len(passing)},
        }
    )
    people = dataset.get_preprocessed_seq_data(
        dataset.get_raw_seq_data("ours", "clip"), "pedestrian"
    )
    assert people["num_tracker_dets"] == len(passing)
    assert trackeval.metrics.HOTA().eval_sequence(people)["HOTA"].mean() > 0.8
