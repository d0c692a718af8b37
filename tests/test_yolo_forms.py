"""A YOLO file that is cut up, freed of its shape and quantised must see what the file sees."""

import logging
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from masktrail.backends.base import UnavailableError
from masktrail.backends.select import open_backend
from masktrail.boxes import box_iou
from masktrail.detectors.labels import COCO_LABELS
from masktrail.detectors.settings import DetectorSettings
from masktrail.detectors.suppression import inside_frame, without_duplicates
from masktrail.detectors.yolo import YoloDetector
from masktrail.detectors.yolo_file import YoloFile
from masktrail.detectors.yolo_store import fastest_form
from masktrail.detectors.yolo_trial import Agreement
from masktrail.models import cache

BINS = 4


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MASKTRAIL_CACHE", str(tmp_path / "cache"))


def write_network(path, height=96, width=128, *, class_bias=-2.5, stretch=1.0, opset=17):
    """Random weights in YOLO11's build, with two classes, at a fixed shape."""
    chance, nodes, constants = np.random.default_rng(0), [], {}

    def add(op_type, *inputs, outputs=1, **options):
        names = [f"t{len(nodes)}.{index}" for index in range(outputs)]
        inputs = [one if isinstance(one, str) else constant(one) for one in inputs]
        nodes.append(helper.make_node(op_type, inputs, names, **options))
        return names[0] if outputs == 1 else names

    def constant(value, name="c"):
        value, name = np.array(value), f"{name}.{len(constants)}"
        constants[name] = value.astype(np.float32) if value.dtype == float else value
        return name

    def conv(source, given, made, side=3, stride=1, name="w", bias=0.0, silu=True):
        weight = chance.normal(size=(made, given, side, side)) * 1.6 / side / given**0.5
        parameters = constant(weight, name), constant(chance.normal(bias, 0.1, made))
        result = add("Conv", source, *parameters, pads=[side // 2] * 4, strides=[stride] * 2)
        return add("Mul", result, add("Sigmoid", result)) if silu else result

    def reshape(source, *shape):
        return add("Reshape", source, shape)

    left, right = add("Split", conv(conv("images", 3, 8, 3, 2), 8, 16, 3, 4), outputs=2, axis=1)
    fine = conv(add("Concat", left, add("Add", right, conv(right, 8, 8)), axis=1), 16, 16, 1)
    coarse = conv(fine, 16, 16, 3, 2)
    tokens = reshape(conv(coarse, 16, 16, 1, silu=False), 1, 2, 8, height * width // 256)
    mixed = reshape(add("Softmax", tokens, axis=3), 1, 16, height // 16, width // 16)
    tables = []
    for features, stride in ((fine, 8), (add("Add", coarse, mixed), 16)):
        sides = conv(conv(conv(features, 16, 8), 8, 8), 8, 4 * BINS, 1, name="cv2", silu=False)
        logits = conv(conv(features, 16, 8), 8, 2, 1, name="cv3", bias=class_bias, silu=False)
        odds = add("Softmax", add("Transpose", reshape(sides, 4, BINS, -1), perm=[0, 2, 1]), axis=2)
        reach = add("MatMul", odds, np.arange(BINS) * stretch * stride)
        near, far = add("Split", reach, outputs=2, axis=0)
        cells = (
            np.mgrid[: height // stride, : width // stride][::-1].reshape(2, -1) + 0.5
        ) * stride
        centres = add("Add", cells, add("Mul", add("Sub", far, near), 0.5))
        scores = reshape(add("Sigmoid", logits), 2, -1)
        tables.append(add("Concat", centres, add("Add", near, far), scores, axis=0))
    table = reshape(add("Concat", *tables, axis=1), 1, 6, -1)
    graph = helper.make_graph(
        nodes,
        "yolo",
        [helper.make_tensor_value_info("images", TensorProto.FLOAT, (1, 3, height, width))],
        [helper.make_tensor_value_info(table, TensorProto.FLOAT, (1, 6, None))],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)
    helper.set_model_props(model, {"names": "{0: 'crate', 1: 'pallet'}"})
    onnx.save(model, path)
    return path


def detector(path, classes=None, precision="auto", **settings):
    try:
        opened = open_backend("cpu", precision)
    except UnavailableError as fault:
        pytest.skip(str(fault))
    return YoloDetector(path, DetectorSettings(**settings), opened, classes)


def as_it_is(path, image, classes=(0, 1)):
    file = YoloFile(path, None, open_backend("cpu"), 1)
    canvas, scale, offset = file.letterbox.fit(image)
    found, _ = file.layout.read(file.predict(canvas)[0])
    found.boxes[:] = (found.boxes - offset) / scale
    return inside_frame(without_duplicates(found[np.isin(found.classes, classes)], 0.7), image)


def assert_same(found, expected):
    assert len(expected) > 3
    assert found.classes.tolist() == expected.classes.tolist()
    assert found.scores == pytest.approx(expected.scores, abs=1e-4)
    assert found.boxes == pytest.approx(expected.boxes, abs=0.01)


@pytest.mark.parametrize(("classes", "numbers"), [(None, (0, 1)), (["pallet"], (1,))])
@pytest.mark.parametrize("opset", [12, 17])
def test_the_cut_file_sees_the_same(tmp_path, demo_frames, classes, numbers, opset):
    path = write_network(tmp_path / "yolo.onnx", opset=opset)
    found = detector(path, classes, precision="fp32").detect(demo_frames[0])
    assert_same(found, as_it_is(path, demo_frames[0], numbers))
    assert any(entry.name.startswith("yolo-boxes") for entry in cache.entries())


def test_a_square_file_computes_no_padding(tmp_path, demo_frames):
    square, fitted = write_network(tmp_path / "a.onnx", 128), write_network(tmp_path / "b.onnx")
    found = detector(square, int8=False).detect(demo_frames[0])
    assert_same(found, as_it_is(fitted, demo_frames[0]))


def test_a_file_that_decodes_in_another_way_runs_as_it_is(tmp_path, demo_frames, caplog):
    path = write_network(tmp_path / "yolo.onnx", stretch=1.5)
    assert_same(detector(path, int8=True).detect(demo_frames[0]), as_it_is(path, demo_frames[0]))
    assert "not in INT8, since it decodes its boxes in another way" in caplog.text


def test_classes_that_the_trial_never_sees_stay_in_fp32(tmp_path, demo_frames, caplog):
    path = write_network(tmp_path / "yolo.onnx", class_bias=-9)
    with caplog.at_level(logging.INFO):
        yolo = detector(path)
    assert not yolo.in_int8
    assert "too few 'crate'" in caplog.text
    assert yolo.detect(demo_frames[0]).boxes.shape == (0, 4)


def test_forced_int8_scores_every_cell_nearly_alike(tmp_path, demo_frames):
    path, wanted = write_network(tmp_path / "yolo.onnx"), np.ones(2, bool)
    assert detector(path, int8=True).in_int8
    opened = open_backend("cpu")
    file = YoloFile(path, None, opened, 1)
    canvas = file.letterbox.fit(demo_frames[0])[0]
    exact, rough = (
        fastest_form(file, DetectorSettings(int8=int8), opened, wanted, 1).find(canvas, wanted, -99)
        for int8 in (False, True)
    )
    assert 0 < np.abs(exact.scores - rough.scores).mean() < 0.15 * exact.scores.std()
    assert np.diag(box_iou(exact.boxes, rough.boxes)).mean() > 0.95


@pytest.mark.parametrize(
    ("drifts", "doubt"),
    [
        ([0.02, -0.02] * 20, None),
        ([0.0] * 19, "too few objects"),
        ([0.0] * 32 + [0.6, -0.6] * 4, "changes 20% of the objects"),
        ([-0.06] * 40, "by -0.06"),
    ],
)
def test_the_verdict(drifts, doubt):
    found = Agreement(classes=[0] * len(drifts), drifts=drifts).doubt(
        COCO_LABELS, np.ones(80, bool)
    )
    assert doubt in found if doubt else found is None


def test_each_wanted_class_of_ones_own_needs_its_evidence():
    agreement, labels = Agreement(classes=[0] * 40, drifts=[0] * 40), ["person", "helmet"]
    assert agreement.doubt(labels, np.array([True, False])) is None
    assert "'helmet'" in agreement.doubt(labels, np.array([True, True]))


def test_damaged_entries_are_made_again_and_a_warm_start_converts_nothing(tmp_path, demo_frames):
    path = write_network(tmp_path / "yolo.onnx")
    before = detector(path).detect(demo_frames[0])
    for entry in cache.entries():
        entry.write_bytes(entry.read_bytes()[:40])
    assert_same(detector(path).detect(demo_frames[0]), before)
    script = (
        "import sys; sys.modules['onnx'] = None; from masktrail.detectors.select import *\n"
        "from masktrail.backends.select import open_backend\n"
        "open_detector(DetectorSettings(name=sys.argv[1]), open_backend('cpu'), None)"
    )
    subprocess.run([sys.executable, "-c", script, path], check=True)


def test_real_weights_hold_in_int8(demo_frames):
    path = Path(__file__).parents[2] / "models" / "yolov8n.onnx"
    if not path.is_file():
        pytest.skip("needs an export of YOLOv8n in ../models")
    yolo, exact = detector(path, ["person"]), as_it_is(path, demo_frames[7], [0])
    sure, found = exact[exact.scores > 0.5], yolo.detect(demo_frames[7])
    assert yolo.in_int8
    assert len(sure) >= 3
    assert box_iou(sure.boxes, found.boxes).max(axis=1).min() > 0.85
