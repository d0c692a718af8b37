"""The trainable detector: from labels or a teacher to a folder that the tracker takes."""

import pickle
import shutil
import subprocess
import sys
from itertools import count, islice

import cv2
import numpy as np
import onnx
import pytest
import torch
from safetensors.torch import load_file

import gpu_double
from masktrail import Tracker
from masktrail.backends.gpu.model_file import ModelFile, Variant
from masktrail.backends.select import open_backend
from masktrail.boxes import box_iou
from masktrail.detections import Detections
from masktrail.detectors.detr import DetrDetector
from masktrail.detectors.hlrnet import CARD, GRAPH, HlrNetDetector
from masktrail.detectors.settings import DetectorSettings
from masktrail.errors import InputError
from masktrail.models.folder import WEIGHTS
from masktrail.models.join import join
from masktrail.sources.select import open_source
from masktrail_export.fitting import fit
from masktrail_export.graphs import compare_graph
from masktrail_export.hlrnet import training
from masktrail_export.hlrnet.cleaning import clean
from masktrail_export.hlrnet.examples import Example
from masktrail_export.hlrnet.export import PREVIEW, SCORES
from masktrail_export.hlrnet.job import Job
from masktrail_export.hlrnet.losses import losses
from masktrail_export.hlrnet.model import Detector
from masktrail_export.hlrnet.mosaic import Canvas, Mosaics
from masktrail_export.hlrnet.pipeline import train_detector
from masktrail_export.hlrnet.scoring import Report, fit_line
from masktrail_export.hlrnet.teaching import label, read_answers, taught_examples

COLOURS = {"red": (30, 30, 230), "blue": (230, 60, 30)}


def ticking(seconds):
    """A clock that makes a budget a number of steps."""
    return count(0, seconds).__next__


def scene(random, shape=(128, 128)):
    """A red and a blue block, apart, on noise."""
    image, boxes = random.integers(70, 130, (*shape, 3), np.uint8), []
    half = np.array([shape[1] // 2, shape[0]])
    for side, colour in zip(random.permutation(2), COLOURS.values(), strict=True):
        size = (random.uniform(0.2, 0.35, 2) * np.sqrt(np.prod(shape))).astype(int)
        start = random.integers(0, half - size) + side * half * (1, 0)
        image[start[1] : start[1] + size[1], start[0] : start[0] + size[0]] = colour
        boxes.append([*start, *start + size])
    return image, np.array(boxes, float)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("blocks"), np.random.default_rng(0)
    for number in range(48):
        image, boxes = scene(random)
        cv2.imwrite(str(folder / f"{number}.png"), image)
        shares = np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]]) / 128
        np.savetxt(folder / f"{number}.txt", np.column_stack([(0, 1), shares]))
    (folder / "classes.txt").write_text("\n".join(COLOURS))
    job = Job([str(folder)], tmp_path_factory.mktemp("model"), minutes=1, size=128)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # more only wait for each other on a busy machine
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "_CANVAS", {"cpu": 128, "cuda": 128})
        train_detector(job, ticking(0.25))
    torch.set_num_threads(threads)
    return job.out


def test_it_learns_its_labels_and_reports_so(trained):
    report = Report.model_validate_json((trained / SCORES).read_bytes())
    assert (report.images, set(report.ap50_by_class)) == (6, set(COLOURS))
    assert min(report.ap50, report.precision, report.recall) > 80
    assert cv2.imread(str(trained / PREVIEW)).any()


@pytest.mark.parametrize("precision", ["int8", "fp16", "int8-qdq"])
@pytest.mark.parametrize("shape", [(240, 320), (333, 271)])
def test_boxes_come_back_in_the_frames_pixels(trained, shape, precision):
    image, boxes = scene(np.random.default_rng(1), shape)
    backend = open_backend("cpu", precision)
    found = HlrNetDetector(trained, DetectorSettings(), backend, ["blue"]).detect(image)
    assert set(found.classes) == {1}
    assert box_iou(found.boxes[:1], boxes[1:]) > 0.6


def test_the_tracker_takes_the_folder(trained):
    image, _ = scene(np.random.default_rng(2))
    with Tracker(detector=trained) as tracker:
        results = [tracker.step(image) for _ in range(4)]
        assert tracker.keyframe_spacing == 3
        assert len(tracker.parts.detector.detect(np.zeros((3, 5, 3), np.uint8))) == 0
    assert sorted(results[-1].labels) == ["blue", "red"]


def test_the_graph_is_the_network_and_suits_tensorrt(trained, tmp_path):
    model = Detector(len(COLOURS))
    model.load_state_dict(load_file(trained / WEIGHTS))
    image = torch.from_numpy(scene(np.random.default_rng(3), (96, 160))[0])[None]
    assert compare_graph(model, {"image": image}, trained, GRAPH) < 1e-3
    onnx.save(join(trained, GRAPH), tmp_path / "whole.onnx")
    variant = Variant(ModelFile(tmp_path / "whole.onnx"), {"image": tuple(image.shape)}, True)
    assert not list(gpu_double.objections(onnx.load_from_string(variant.to_onnx())))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [('"red",', "", "has 1 labels, but its graph"), ('"size": 128', '"size": 0', "size: ")],
)
def test_a_card_that_does_not_fit_is_refused(trained, tmp_path, old, new, message):
    folder = shutil.copytree(trained, tmp_path / "copy", ignore=shutil.ignore_patterns("work"))
    (folder / CARD).write_text((folder / CARD).read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        HlrNetDetector(folder, DetectorSettings(), open_backend("cpu"), None)


def test_boxes_stay_on_their_objects_in_a_mosaic(tmp_path):
    image = np.zeros((90, 200, 3), np.uint8)
    image[20:60, 30:55] = 255
    cv2.imwrite(str(tmp_path / "a.png"), image)
    box, none = np.array([[30.0, 20, 55, 60]]), np.empty((0, 4))
    mosaics = Mosaics([Example(tmp_path / "a.png", (200, 90), box, np.array([0]), none)], 192, 256)
    canvases = [mosaics.draw(np.random.default_rng(seed)) for seed in range(20)]
    assert sum(len(canvas.boxes) for canvas in canvases) > 20
    for canvas in canvases:
        for left, top, right, bottom in canvas.boxes.round().astype(int):
            inside = canvas.pixels[top + 2 : bottom - 2, left + 2 : right - 2].mean(axis=2)
            assert inside.min() > 110


@pytest.mark.parametrize("parallel", [True, False])
def test_an_empty_canvas_gives_finite_gradients(parallel):
    model, none = Detector(2, parallel), np.empty((0, 4))
    canvas = Canvas(np.zeros((64, 64, 3), np.uint8), none, np.empty(0, int), none)
    sum(losses(model, canvas).values()).backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


def test_tracking_mends_the_teachers_answers():
    def rows(frame):
        walker = [10 + 2 * frame, 10, 40 + 2 * frame, 90, 0.2 if frame == 6 else 0.8, frame == 2]
        blip, doubt = [200, 10, 230, 90, 0.25, 0], [300, 10, 330, 90, 0.4, 0]
        return [doubt, *[walker] * (frame != 4), *[blip] * (frame == 3)]

    cleaned = clean(np.arange(9) / 7, [Detections.from_rows(rows(frame)) for frame in range(9)])
    for frame, (boxes, classes, unsure) in enumerate(cleaned):
        np.testing.assert_allclose(boxes, [[10 + 2 * frame, 10, 40 + 2 * frame, 90]])
        assert (classes.tolist(), unsure.tolist()) == ([0], [[300, 10, 330, 90]])


def test_labelling_spreads_over_its_budget_and_resumes(tmp_path):
    teacher = DetrDetector(DetectorSettings(size=288), open_backend("cpu"), None)
    sources = [open_source("demo", max_frames=36)]
    with pytest.raises(StopIteration):
        label(sources, teacher, None, tmp_path, 22, islice(count(), 10).__next__)
    assert len(read_answers(tmp_path)) == 5
    label(sources, teacher, None, tmp_path, 22, ticking(1))
    assert [answer.place for answer in read_answers(tmp_path)] == [*range(16), *range(27, 36)]
    examples = taught_examples(tmp_path, teacher.labels, None)
    assert "person" in examples.labels
    assert examples.training[-1].path < examples.held_out[0].path
    with pytest.raises(InputError, match=r"sure of no zebra in 25 frames.*guesses: person"):
        taught_examples(tmp_path, teacher.labels, ["zebra"])
    label(sources, teacher, ["zebra"], tmp_path / "empty", 3, ticking(1))
    assert [answer.place for answer in read_answers(tmp_path / "empty")] == [0, 12, 24]


def test_scores_are_fitted_to_how_often_a_box_is_right():
    random = np.random.default_rng(0)
    logits = random.normal(0, 2, 5000)
    right = random.random(5000) < 1 / (1 + np.exp(1 - 1.5 * logits))
    np.testing.assert_allclose(fit_line(logits, right), (1.5, -1), atol=0.15)
    assert fit_line(np.empty(0), np.empty(0, bool)) == (1, 0)


def test_a_stopped_training_ends_as_an_unbroken_one_and_unpickles_nothing(tmp_path):
    def run(checkpoint, stop_at=None):
        torch.manual_seed(0)
        model = torch.nn.Conv2d(3, 4, 3).to(memory_format=torch.channels_last)
        pixels = torch.rand(1, 3, 5, 5)

        def terms(step):
            if step == stop_at:
                raise KeyboardInterrupt
            return {"error": (model(pixels) - 1).square().mean()}

        groups = [{"params": model.parameters(), "lr": 0.1}]
        return fit(model, groups, lambda step, _: step, terms, checkpoint, 2, clock=ticking(5))

    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "broken", stop_at=15)
    torch.testing.assert_close(run(tmp_path / "broken").weight, run(tmp_path / "whole").weight)
    (tmp_path / "pickled").write_bytes(pickle.dumps({"step": 1}))
    with pytest.raises(InputError, match="is no checkpoint of this training"):
        run(tmp_path / "pickled")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("detector", "needs a video"),
        ("detector demo --classes persn", "did you mean 'person'"),
        ("data --classes car", "go with `train detector` only"),
    ],
)
def test_the_command_refuses_a_wrong_call(tmp_path, arguments, message):
    command = [sys.executable, "-m", "masktrail", "train", *arguments.split()]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
    assert not list(tmp_path.iterdir())
