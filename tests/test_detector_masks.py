"""Detectors that make their own masks, and the way of those masks into the tracker."""

from dataclasses import replace

import cv2
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import save_file

import gpu_double
from masktrail import Tracker
from masktrail.backends.select import open_backend
from masktrail.detections import Detections
from masktrail.detectors.description import Description, Resizing
from masktrail.detectors.origins import cached_export
from masktrail.detectors.pasting import pasted
from masktrail.detectors.select import open_detector
from masktrail.detectors.settings import DetectorSettings
from masktrail.errors import InputError
from masktrail.masks.crop_stm import CropStm
from masktrail.models.store import SHIPPED
from masktrail.patch import Patch

NAMES = "{0: 'cat', 1: 'dog'}"
FRAME = np.zeros((64, 256, 3), np.uint8)  # the network sees it halved, below 16 rows of padding
NO_MASK = Patch(0, 0, np.zeros((0, 0), bool))
WALKERS = np.array([[373, 184, 397, 261], [513, 212, 538, 295], [651, 135, 677, 205]], float)


def detector(name, classes=None):
    return open_detector(DetectorSettings(name=str(name)), open_backend("cpu", "fp32"), classes)


def write_graph(path, port, outputs, **metadata):
    """Its outputs are constants."""
    graph = helper.make_graph(
        [
            helper.make_node(
                "Constant", [], [name], value=numpy_helper.from_array(np.float32(value))
            )
            for name, value in outputs.items()
        ],
        "constants",
        [helper.make_tensor_value_info(port[0], TensorProto.FLOAT, port[1])],
        [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, np.shape(value))
            for name, value in outputs.items()
        ],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path


def write_yolo(folder, final, masks=True, **metadata):
    """A cat, its duplicate and a dog. One prototype is the left half, and one the top half."""
    raw = [
        [64, 32, 32, 16, 0.9, 0, 1, 0],
        [65, 32, 32, 16, 0.8, 0, 0, 1],
        [20, 32, 8, 16, 0, 0.7, 0, 1],
    ]
    rows = [
        [48, 24, 80, 40, 0.9, 0, 1, 0],
        [49, 24, 81, 40, 0.8, 0, 0, 1],
        [16, 24, 24, 40, 0.7, 1, 0, 1],
    ]
    table = np.array([rows if final else raw])[:, :, : 8 if masks else 6]
    table = np.pad(table, [(0, 0), (0, 17), (0, 0)])
    prototypes = -np.ones((1, 2, 16, 32))
    prototypes[0, 0, :, :16] = prototypes[0, 1, :8] = 1
    outputs = {"output1": prototypes} if masks else {}
    outputs["output0"] = table if final else table.swapaxes(1, 2)
    port = "images", (1, 3, 64, 128)
    return write_graph(folder / "yolo.onnx", port, outputs, **{"names": NAMES, **metadata})


@pytest.mark.parametrize("masks", [False, True])
@pytest.mark.parametrize("metadata", [{}, {"end2end": "True"}, {"args": "{'nms': True}"}])
def test_every_yolo_layout_gives_the_same_objects(tmp_path, metadata, masks):
    found = detector(write_yolo(tmp_path, bool(metadata), masks, **metadata)).detect(FRAME)
    assert found.boxes.tolist() == [[96, 16, 160, 48], [32, 16, 48, 48]]
    assert found.classes.tolist() == [0, 1]
    assert found.scores == pytest.approx([0.9, 0.7])
    if masks:
        assert [mask.box.tolist() for mask in found.masks] == [[96, 16, 128, 48], [32, 16, 48, 32]]
        assert all(mask.mask.all() for mask in found.masks)
    else:
        assert found.masks is None


def test_masks_stay_with_their_boxes_when_classes_are_left_out(tmp_path):
    found = detector(write_yolo(tmp_path, False), ["dog"]).detect(FRAME)
    assert [mask.box.tolist() for mask in found.masks] == [[32, 16, 48, 32]]
    assert found[found.scores > 1].masks == ()


@pytest.mark.parametrize(
    "outputs",
    [
        {"a": (1, 6, 20), "b": (1, 2, 16, 32)},
        {"a": (1, 6, 20), "b": (1, 20)},
        {"a": (1, 8, 20), "b": (1, 2, 16, 32), "c": (1, 2, 16, 32)},
        {"a": (1, 1000)},
    ],
)
def test_unknown_outputs_are_named_with_what_was_expected(tmp_path, outputs):
    values = {name: np.zeros(shape) for name, shape in outputs.items()}
    path = write_graph(tmp_path / "odd.onnx", ("images", (1, 3, 64, 64)), values, names=NAMES)
    with pytest.raises(InputError, match=r"expected an output of shape \(1, 4 \+ classes") as fault:
        detector(path)
    assert all(str(shape) in str(fault.value) for shape in outputs.values())


@pytest.mark.parametrize("seed", range(10))
def test_pasting_is_resizing_and_cutting(seed):
    random = np.random.default_rng(seed)
    field = random.normal(-0.3 * seed, 1, (9, 14)).astype(np.float32)
    (x, y), (width, height) = random.integers(-30, 60, 2), random.integers(5, 150, 2)
    whole = np.full((400, 400), -1.0)
    whole[100 + y :, 100 + x :][:height, :width] = cv2.resize(field, (width, height))
    expected, found = whole[100:180, 100:220], np.zeros((80, 120), bool)
    patch = pasted(field, np.array([x, y, x + width, y + height]), np.array([0, 0, 120, 80]))
    found[patch.window] = patch.mask
    clear = np.abs(expected) > 0.12  # OpenCV 4.8 warps in steps of 1/32 of a cell
    assert np.array_equal(found[clear], expected[clear] > 0)


def write_export(folder, **changes):
    """One person, whose mask is the left half of its box."""
    resizing = Resizing(rule="stretch", sides=(64, 64), antialias=False)
    description = Description(source="test", labels=("person",), resizing=resizing, masks="box")
    folder.mkdir(exist_ok=True, parents=True)
    (folder / "detector.json").write_text(description.model_copy(update=changes).model_dump_json())
    field = -np.ones((1, 1, 30, 30))
    field[..., 1:-1, 1:15] = 1
    boxes = WALKERS[None, :1] / (768, 576, 768, 576)
    outputs = {"probabilities": [[[0.9]]], "boxes": boxes, "masks": field}
    write_graph(folder / "detector.onnx", ("image", (1, 64, 64, 3)), outputs)
    save_file({}, folder / "weights.safetensors")
    return folder


def test_the_tracker_reports_the_detectors_own_mask(tmp_path, demo_frames):
    with Tracker(detector=write_export(tmp_path)) as tracker:
        (own,) = tracker.parts.detector.detect(demo_frames[0]).masks
        first, second = (tracker.step(frame) for frame in demo_frames[:2])
    assert own.box.tolist() == pytest.approx([373, 184, 385, 261], abs=1)
    assert first.patches[0].iou(own) == 1
    assert second.ids.tolist() == first.ids.tolist()


@pytest.mark.parametrize("backend", ["cpu", "tensorrt"])
def test_taken_masks_are_exact_and_remembered_as_they_are(demo_frames, backend, monkeypatch):
    gpu_double.install(monkeypatch)
    image, sizes = demo_frames[0], np.array([96, 64, 96])
    stm = CropStm(open_backend(backend, "fp32"), SHIPPED / "stm", 1)
    own = stm.segment(image, WALKERS, sizes)
    good, poor = own[0].patch, replace(own[1].patch, x=own[1].patch.x + 14)
    taken = stm.take_masks(image, WALKERS, [good, poor, NO_MASK], sizes)
    assert [taken[0].patch.iou(good), taken[1].patch.iou(poor)] == [1, 1]
    moved = replace(taken[0], window=taken[0].window + 7)  # as a live stream does
    assert moved.patch.iou(replace(good, x=good.x + 7, y=good.y + 7)) == 1
    assert taken[2].patch.iou(own[2].patch) == 1
    assert not np.allclose(taken[1].verdict, own[1].verdict, atol=0.01)
    again = stm.memorise(taken[1].crop, taken[1].crop_mask, place=np.array([0.0, 0, 1, 1]))
    assert np.allclose(taken[1].entry, again, atol=1e-4)
    for mine, theirs, box in zip(taken, own, WALKERS, strict=True):
        assert (mine.origin, mine.box.tolist()) == ("detected", box.tolist())
        assert mine.appearance @ theirs.appearance > 0.9
        assert mine.quality == theirs.quality
    assert stm.take_masks(image, WALKERS[:0], [], sizes[:0]) == []


def test_indexing_keeps_each_mask_with_its_box():
    masks = tuple(Patch(x, 0, np.ones((1, 1), bool)) for x in range(3))
    found = Detections(np.array([mask.box for mask in masks]), np.ones(3), np.arange(3), masks)
    for which in (np.array([2, 0]), np.array([False, True, True])):
        assert [mask.x for mask in found[which].masks] == found[which].classes.tolist()


def test_an_export_is_found_by_its_sources_name_and_content(tmp_path, monkeypatch):
    monkeypatch.setenv("MASKTRAIL_CACHE", str(tmp_path / "cache"))
    checkpoint = tmp_path / "my rcnn.safetensors"
    checkpoint.write_text("first")
    for name in ("hf:some/model", str(checkpoint)):
        with pytest.raises(InputError, match=f"masktrail export --detector '?{name}"):
            detector(name)
        write_export(cached_export(name))
        assert detector(name).labels == ("person",)
    checkpoint.write_text("retrained")
    with pytest.raises(InputError, match="needs one export"):
        detector(checkpoint)


def test_the_hub_name_of_the_default_needs_no_export():
    settings = DetectorSettings(name="hf:facebook/detr-resnet-50")
    assert len(open_detector(settings, open_backend("cpu", "int8"), None).labels) == 80


@pytest.mark.parametrize("name", ["hf:", "hf:model", "hf:../model", "hf:a/../../b", "hf:a/b\n"])
def test_a_hub_name_is_an_owner_and_a_model(name):
    with pytest.raises(InputError, match="hf:ORG/MODEL, got"):
        detector(name)


def test_folders_that_are_no_detector(tmp_path):
    with pytest.raises(InputError, match=r"holds no detector: expected hlrnet\.onnx"):
        detector(tmp_path)
    with pytest.raises(InputError, match=r"probabilities \(1, objects, 2\).*\(1, 1, 1\)"):
        detector(write_export(tmp_path, labels=("cat", "dog")))
    with pytest.raises(InputError, match=r"detector\.json is not as .* \(labels"):
        detector(write_export(tmp_path, labels=()))
