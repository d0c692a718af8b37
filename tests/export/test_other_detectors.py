"""Each family's export against its own library, with small randomly initialised models."""

import json
import logging
from dataclasses import replace

import numpy as np
import pytest
import small_detectors
import torch
import transformers
from safetensors.torch import save_file
from torchvision.models import detection
from torchvision.ops import MultiScaleRoIAlign, nms

from masktrail.backends.select import open_backend
from masktrail.detectors.description import Resizing
from masktrail.detectors.select import open_detector
from masktrail.detectors.settings import DetectorSettings
from masktrail.errors import InputError, MasktrailError
from masktrail_export.detectors import exporting, from_torchvision, from_transformers
from masktrail_export.detectors.agreement import agreement, trial_frames
from masktrail_export.detectors.command import export_named_detector
from masktrail_export.detectors.mask_rcnn_graph import _overlap, _Pyramid, _survivors

# Otherwise pytest gives it a handler, and torch then writes a slow trace of every export.
logging.getLogger("torch.__trace").propagate = True


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MASKTRAIL_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def frames():
    return trial_frames()


def saved(folder, model, processor):
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return str(folder)


def through_pillow(processor):
    """The same processor on its other back end, which rounds pixels exactly as we do."""
    kind = getattr(transformers, f"{type(processor).__name__}Pil", None)
    return kind.from_dict(processor.to_dict()) if kind else processor


def check_against_library(source, folder, frames):
    for frame in frames:
        result = exporting.compare_with_library(source, folder, [frame])
        assert result.matched == result.objects >= 6
        assert (
            (result.mask_iou or 0) > 0.99 if source.description.masks else result.mask_iou is None
        )
    # The comparison can fail: it notices swapped colours, and a frame that is 4 pixels off.
    for spoil in (lambda frame: frame[:, :, ::-1].copy(), lambda frame: np.roll(frame, 4, axis=1)):
        spoilt = replace(source, reference=lambda frame, by=spoil: source.reference(by(frame)))
        assert exporting.compare_with_library(spoilt, folder, frames).share < 0.7


@pytest.mark.parametrize("family", ["detr", "rt_detr", "d_fine", "rf_detr_with_masks"])
def test_a_transformers_family_matches_its_library(family, tmp_path, frames):
    model, processor = getattr(small_detectors, family)()
    export_named_detector(saved(tmp_path / "model", model, processor), tmp_path / "out")
    source = from_transformers.source_of(model, through_pillow(processor), family)
    check_against_library(source, tmp_path / "out", frames)

    settings = DetectorSettings(name=str(tmp_path / "out"))
    detector = open_detector(settings, open_backend("cpu", "int8"), ["dog", "bird"])
    assert detector.labels == ("cat", "dog", "bird")
    assert 0 not in detector.detect(frames[0]).classes
    assert len(detector.detect(np.zeros((1, 900, 3), np.uint8))) <= 12


def test_mask_rcnn_matches_torchvision(tmp_path, frames):
    names = list(small_detectors.NAMES.values())
    source = from_torchvision.source_of(small_detectors.mask_rcnn(), names, "small")
    exporting.export_detector(source, tmp_path / "out")
    check_against_library(source, tmp_path / "out", frames)

    def moved_masks(frame):
        found = source.reference(frame)
        return replace(found, masks=tuple(replace(mask, x=mask.x + 2) for mask in found.masks))

    assert agreement([(source.reference(frames[0]), moved_masks(frames[0]))]).mask_iou < 0.99


@pytest.mark.parametrize("family", ["rf_detr", "padded_detr"])
def test_variants_give_their_librarys_boxes_before_export(family, tmp_path, frames):
    model, processor = getattr(small_detectors, family)()
    source = from_transformers.load_transformers(saved(tmp_path, model, processor), family)
    reference = from_transformers.source_of(model, through_pillow(processor), family).reference
    for frame in frames:
        with torch.no_grad():
            _, boxes = source.graph(
                torch.from_numpy(source.description.resizing.network_input(frame))
            )
        ours = boxes[0].numpy() * np.tile(frame.shape[1::-1], 2)
        assert np.abs(ours - reference(frame).boxes[:, None]).max(axis=2).min(axis=1).max() < 0.5


def test_an_export_that_differs_from_its_library_is_not_kept(tmp_path, monkeypatch):
    source = from_transformers.source_of(*small_detectors.rf_detr(), "small")
    half = replace(agreement([]), objects=10, matched=5)
    monkeypatch.setattr(exporting, "write_folder", lambda *_: None)
    monkeypatch.setattr(exporting, "compare_with_library", lambda *_: half)
    with pytest.raises(MasktrailError, match="5 of 10 boxes match"):
        exporting.export_detector(source, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_frames_are_sized_as_the_libraries_do_it():
    edges = transformers.image_transforms.get_size_with_aspect_ratio
    within = transformers.image_utils.get_image_size_for_max_height_width
    for shape in np.random.default_rng(0).integers(300, 2200, (500, 2)).tolist():
        for rule, expected in (("edges", edges), ("within", within)):
            ours = Resizing(rule=rule, sides=(800, 1333), antialias=True).shape(*shape)
            assert ours == expected(shape, 800, 1333)


def test_roi_align_by_grid_sampling_is_torchvisions_on_every_level():
    torch.manual_seed(0)
    levels = {str(n): torch.randn(1, 2, 160 >> n, 200 >> n) for n in range(4)}
    corners = torch.rand(200, 2) * 500
    boxes = torch.cat([corners, corners + 2 ** (torch.rand(200, 1) * 11)], dim=1)
    boxes = torch.minimum(boxes, torch.tensor([800, 640] * 2))
    pool = MultiScaleRoIAlign(list(levels), 7, 2)
    ours = _Pyramid(list(levels.values())).align(boxes, pool)
    assert torch.allclose(ours, pool(levels, [boxes], [(640, 800)]), atol=1e-3)


def test_suppression_by_products_is_torchvisions_in_a_dense_crowd():
    torch.manual_seed(0)
    corners = torch.rand(1000, 2) * 200
    boxes = torch.cat([corners, corners + 60 + 20 * torch.rand(1000, 2)], dim=1)
    kept = _survivors(_overlap(boxes, 0.7), torch.ones(1000, dtype=torch.bool))
    assert kept.nonzero()[:, 0].tolist() == nms(boxes, -torch.arange(1000.0), 0.7).tolist()


@pytest.mark.parametrize("kind", ["maskrcnn_resnet50_fpn", "maskrcnn_resnet50_fpn_v2"])
def test_both_mask_rcnns_are_known_by_their_weights(kind, tmp_path):
    weights = getattr(detection, kind)(weights_backbone=None, num_classes=2).half().state_dict()
    frozen = {name: tensor for name, tensor in weights.items() if "num_batches" not in name}
    save_file(frozen, tmp_path / "m.safetensors", {"labels": '["background", "crate"]'})
    source = from_torchvision.load_mask_rcnn(tmp_path / "m.safetensors")
    assert source.description.labels == ("crate",)
    assert (source.graph.model.backbone.body.bn1.eps == 0) == (kind == "maskrcnn_resnet50_fpn")


@pytest.mark.parametrize(
    ("names", "labels", "message"),
    [
        (["other"], "[]", "expected the state dict of torchvision's"),
        (["roi_heads.box_predictor.cls_score.bias"], '["one"]', "JSON list of 3 names"),
    ],
)
def test_other_checkpoints_are_refused(names, labels, message, tmp_path):
    save_file(
        {name: torch.zeros(3) for name in names}, tmp_path / "m.safetensors", {"labels": labels}
    )
    with pytest.raises(InputError, match=message):
        export_named_detector(str(tmp_path / "m.safetensors"), None)


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_pickles_and_a_models_own_code_are_never_loaded(tmp_path, monkeypatch):
    model, processor = small_detectors.detr()
    name = saved(tmp_path, model, processor)
    (tmp_path / "model.safetensors").unlink()
    for pickle in ("pytorch_model.bin", "adapter_model.bin"):
        torch.save(model.state_dict(), tmp_path / pickle)
    edit(tmp_path / "config.json", transformers_weights="adapter_model.bin")
    monkeypatch.setattr(torch, "load", lambda *_, **__: pytest.fail("a pickle was loaded"))
    with pytest.raises(InputError, match=r"model\.safetensors"):
        export_named_detector(name, None)
    with pytest.raises(InputError, match="save it as safetensors"):
        export_named_detector(str(tmp_path / "pytorch_model.bin"), None)

    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    edit(tmp_path / "config.json", model_type="own", auto_map={"AutoConfig": "own.Config"})
    with pytest.raises(InputError, match="its own code is never run"):
        export_named_detector(name, None)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("config.json", {"architectures": ["DetrModel"]}, "expected an object detector"),
        ("config.json", {"decoder_layers": 3}, "lack .* tensors"),
        ("preprocessor_config.json", {"resample": 0}, "expected bilinear resizing"),
    ],
)
def test_other_transformers_models_are_refused(file, change, message, tmp_path):
    name = saved(tmp_path, *small_detectors.detr())
    edit(tmp_path / file, **change)
    with pytest.raises(InputError, match=message):
        export_named_detector(name, None)


def test_an_export_overwrites_no_other_files(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(InputError, match="holds other files"):
        export_named_detector(str(tmp_path), tmp_path)
