from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from masktrail.backends.select import open_backend
from masktrail.boxes import box_iou
from masktrail.detections import Detections
from masktrail.detectors.detr import common_scores, network_input
from masktrail.detectors.labels import COCO_LABELS
from masktrail.detectors.select import open_detector
from masktrail.detectors.settings import DetectorSettings
from masktrail.detectors.suppression import without_duplicates, without_groups
from masktrail.errors import InputError

NAMES = "{0: 'cat', 1: 'dog'}"
RED = np.full((320, 1280, 3), (0, 0, 255), np.uint8)


def detector(name, classes=None, precision="int8", **settings):
    settings = DetectorSettings(name=str(name), **settings)
    return open_detector(settings, open_backend("cpu", precision), classes)


@pytest.fixture(scope="module")
def detr():
    return detector("detr", ["person"])


def test_detr_finds_pedestrians_as_well_in_int8(detr, demo_frames):
    exact = detector("detr", ["person"], "fp32").detect(demo_frames[0])
    sure, found = exact[exact.scores > 0.5], detr.detect(demo_frames[0])
    assert len(sure) >= 3
    assert box_iou(sure.boxes, found.boxes).max(axis=1).min() > 0.7
    assert {detr.labels[index] for index in found.classes} == {"person"}
    assert found.scores.min() >= 0.1


def test_detr_names_other_classes(demo_frames):
    found = detector("detr").detect(demo_frames[0])
    assert {COCO_LABELS[index] for index in found.classes} & {"car", "truck"}


def test_threads_may_share_detr(detr, demo_frames):
    frames = [demo_frames[0], demo_frames[30][:, :400]]
    with ThreadPoolExecutor(2) as pool:
        for frame, found in zip(frames, pool.map(detr.detect, frames), strict=True):
            assert np.array_equal(found.boxes, detr.detect(frame).boxes)


@pytest.mark.parametrize("shape", [(1, 1), (2, 5000), (900, 31)])
def test_detr_takes_any_shape(detr, shape):
    blank = np.zeros((*shape, 3), np.uint8)
    assert network_input(blank, 416).size <= 3 * 2.5 * 416**2
    assert not (detr.detect(blank).scores > 0.5).any()


@pytest.mark.parametrize(
    ("frame", "seen"),
    [((576, 768), (352, 480)), ((2160, 3840), (320, 544)), ((370, 1224), (288, 960))],
)
def test_detr_keeps_the_aspect_ratio(frame, seen):
    assert network_input(np.zeros((*frame, 3), np.uint8), 416).shape[1:3] == seen


def test_common_scores_keep_the_order():
    scores = common_scores(np.linspace(0, 1, 101))
    assert (np.diff(scores) > 0).all()
    assert scores[[0, 97, 100]] == pytest.approx([0, 0.5, 1], abs=0.02)


def test_duplicates_go_within_a_class_only():
    rows = [[0, 0, 10, 10, 0.6, 0], [0, 0, 10, 11, 0.9, 0], [0, 0, 10, 10, 0.5, 1]]
    kept = without_duplicates(Detections.from_rows(rows), 0.7)
    assert kept.scores == pytest.approx([0.9, 0.5])


def test_a_box_around_a_group_goes():
    pair = [[0, 0, 10, 30, 0.9, 0], [12, 0, 22, 30, 0.8, 0]]
    assert len(without_groups(Detections.from_rows([*pair, [0, 0, 22, 30, 0.6, 0]]))) == 2


def test_a_near_person_in_front_of_two_far_ones_stays():
    pair = [[0, 0, 10, 30, 0.9, 0], [12, 0, 22, 30, 0.8, 0]]
    assert len(without_groups(Detections.from_rows([*pair, [0, 0, 40, 120, 0.6, 0]]))) == 3


def write_yolo(path, shape=(1, 3, "height", "width"), transposed=False, **metadata):
    """It sees a cat, its duplicate and a dog, all scaled by the image's strongest red."""
    table = np.zeros((1, 6, 50), np.float32)
    table[0, :, :3] = np.transpose(
        [[100, 80, 40, 20, 0.9, 0], [101, 80, 40, 20, 0.8, 0], [630, 80, 40, 20, 0.2, 0.7]]
    )
    constants = {"table": table.swapaxes(1, 2) if transposed else table, "first": np.array(0)}
    graph = helper.make_graph(
        [
            helper.make_node("Gather", ["images", "first"], ["red"], axis=1),
            helper.make_node("ReduceMax", ["red"], ["peak"]),
            helper.make_node("Mul", ["table", "peak"], ["output0"]),
        ],
        "yolo",
        [helper.make_tensor_value_info("images", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("output0", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    helper.set_model_props(model, metadata)
    onnx.save(model, path / "yolo.onnx")
    return path / "yolo.onnx"


def test_yolo_of_free_shape_pads_least(tmp_path):
    yolo = detector(write_yolo(tmp_path, names=NAMES))
    found = yolo.detect(RED)
    assert [yolo.labels[index] for index in found.classes] == ["cat", "dog"]
    assert found.boxes.tolist() == [[160, 140, 240, 180], [1220, 140, 1280, 180]]
    assert found.scores == pytest.approx([0.9, 0.7])


def test_yolo_of_fixed_shape_undoes_its_padding(tmp_path):
    found = detector(write_yolo(tmp_path, (1, 3, 224, 640), names=NAMES), ["cat"]).detect(RED)
    assert found.boxes.tolist() == [[160, 76, 240, 116]]


def test_yolo_takes_its_size_from_the_settings_then_the_file(tmp_path):
    path = write_yolo(tmp_path, names=NAMES, imgsz="[1280, 1280]")
    assert detector(path).detect(RED).boxes[0].tolist() == [80, 70, 120, 90]
    assert detector(path, size=640).detect(RED).boxes[0].tolist() == [160, 140, 240, 180]


def test_yolo_may_see_nothing(tmp_path):
    assert detector(write_yolo(tmp_path)).detect(RED * 0).boxes.shape == (0, 4)


def test_yolo_without_names_numbers_its_classes(tmp_path):
    assert detector(write_yolo(tmp_path)).labels == ["0", "1"]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"transposed": True, "names": NAMES}, r"got \(1, 50, 6\)"),
        ({"transposed": True}, "if its metadata says end2end or nms"),
        ({"shape": (1, 64, 64, 3)}, "expected an input"),
        ({"task": "pose"}, "its task is pose"),
        ({"names": "dict(a=1)"}, "'names'"),
        ({"imgsz": "['large']"}, "'imgsz'"),
    ],
)
def test_other_graphs_are_refused(tmp_path, fault, message):
    with pytest.raises(InputError, match=message):
        detector(write_yolo(tmp_path, **fault))


def test_a_file_that_is_no_model(tmp_path):
    (tmp_path / "text.onnx").write_text("text")
    with pytest.raises(InputError, match="can't load"):
        detector(tmp_path / "text.onnx")


@pytest.mark.parametrize(
    ("name", "classes", "message"),
    [
        ("detr", ["persons"], "did you mean 'person'"),
        ("detr", ["unicorn"], "known: person, bicycle"),
        ("detr", "person", "must be a list"),
        ("dter", None, "unknown detector 'dter'"),
        ("yolov8n.pt", None, "format=onnx"),
        ("absent.onnx", None, "does not exist"),
    ],
)
def test_wrong_names(name, classes, message):
    with pytest.raises(InputError, match=message):
        detector(name, classes)


def test_none_is_no_detector():
    assert detector("none") is None
