"""A detector of transformers, with the pre- and post-processing of its own image processor."""

import os
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import PIL.Image
import torch
import transformers
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import box_convert
from transformers.utils.hub import cached_file

from masktrail.arrays import Image
from masktrail.detections import Detections
from masktrail.detectors.description import Description, Resizing
from masktrail.errors import InputError, MasktrailError
from masktrail.patch import Patch
from masktrail_export.detectors.source import (
    LEAST_PROBABILITY,
    Normalisation,
    Source,
)

_WEIGHTS = "model.safetensors"
_SEGMENTERS = ("RfDetrForInstanceSegmentation",)
_UNUSED_LABEL = "N/A"  # COCO's category ids have gaps
_PIXEL_TOLERANCE = 2.5  # grey levels; libraries round differently
_EXPECTED = (
    "expected an object detector that gives logits and pred_boxes, "
    "as RF-DETR, D-FINE, RT-DETR and DETR do"
)


def load_transformers(place: str | Path, name: str) -> Source:
    """`place` is a repository of the hub, or a folder. No code or pickle of it is ever run."""
    try:
        model, processor = _load(place)
    except (MasktrailError, MemoryError):
        raise
    except Exception as error:  # transformers lets the errors of many libraries through
        reason = str(error).strip().partition("\n")[0]
        raise InputError(
            f"can't load {name}: {reason} (it needs config.json, preprocessor_config.json "
            f"and {_WEIGHTS}; its own code is never run)"
        ) from error
    return source_of(model, processor, name)


def source_of(model: Any, processor: Any, name: str) -> Source:
    if not hasattr(processor, "post_process_object_detection"):
        raise InputError(f"{name} has a {type(processor).__name__}; {_EXPECTED}")
    if not getattr(model.config, "use_focal_loss", True):
        raise InputError(f"{name} was trained without focal loss, which is not supported")
    os.environ["TRANSFORMERS_DISABLE_TORCH_CHECK"] = "1"  # ONNX has no operator for an assertion
    names = model.config.id2label
    used = [index for index in sorted(names) if names[index] != _UNUSED_LABEL]
    graph = _Graph(model.eval(), processor, used)
    description = Description(
        source=name,
        labels=tuple(names[index] for index in used),
        resizing=_resizing(processor, graph.normalisation, name),
        masks="frame" if graph.has_masks else None,
        like_detr=graph.softmax,
    )
    return Source(graph, description, partial(_reference, graph, processor, description.resizing))


def _load(place: str | Path) -> tuple[Any, Any]:
    config = transformers.AutoConfig.from_pretrained(place, trust_remote_code=False)
    kind = (config.architectures or [config.model_type])[0]
    if kind not in _SEGMENTERS and not kind.endswith("ForObjectDetection"):
        raise InputError(f"{place} is a {kind}; {_EXPECTED}")
    classes: Any = (
        transformers.MODEL_FOR_INSTANCE_SEGMENTATION_MAPPING
        if kind in _SEGMENTERS
        else transformers.MODEL_FOR_OBJECT_DETECTION_MAPPING
    )
    if type(config) not in classes:
        raise InputError(f"{place} is of the type {config.model_type}; {_EXPECTED}")
    # Given the place, transformers would follow a configuration or an index to a pickle.
    weights = load_file(str(cached_file(place, _WEIGHTS)))
    model, report = classes[type(config)].from_pretrained(
        None,
        config=config,
        state_dict=weights,
        attn_implementation="eager",
        dtype=torch.float32,
        output_loading_info=True,
    )
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"the weights of {place} lack {len(missing)} tensors, first {missing[0]}")
    return model, transformers.AutoImageProcessor.from_pretrained(place, trust_remote_code=False)


class _Graph(nn.Module):
    def __init__(self, model: Any, processor: Any, used: list[int]) -> None:
        super().__init__()
        self.model, self.used = model, used
        self.has_masks = type(model).__name__ in _SEGMENTERS
        self.softmax = _scores_by_softmax(processor)
        padding = getattr(processor, "pad_size", None) if processor.do_pad else None
        self.padded = (padding["height"], padding["width"]) if padding else None
        normalises = processor.do_normalize
        self.normalisation = Normalisation(
            processor.rescale_factor if processor.do_rescale else 1,
            np.broadcast_to(processor.image_mean if normalises else 0.0, 3).tolist(),
            np.broadcast_to(processor.image_std if normalises else 1.0, 3).tolist(),
        )

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        pixels = self.normalisation(image)
        if self.padded:
            margins = 0, self.padded[1] - image.shape[2], 0, self.padded[0] - image.shape[1]
            shown = functional.pad(torch.ones_like(pixels[:, 0]), margins)
            found = self.model(functional.pad(pixels, margins), pixel_mask=shown.long())
            shares = torch.stack([shown[0, 0].mean(), shown[0, :, 0].mean()]).repeat(2)
        else:
            found, shares = self.model(pixels), torch.ones(4)
        probabilities = self._probabilities(found.logits)[..., self.used]
        boxes = box_convert(found.pred_boxes, "cxcywh", "xyxy") / shares
        return (
            (probabilities, boxes, found.pred_masks) if self.has_masks else (probabilities, boxes)
        )

    def _probabilities(self, logits: Tensor) -> Tensor:
        if self.softmax:
            return logits.softmax(dim=2)
        # Of all pairs of a box and a class, the processors keep as many as there are boxes.
        least = logits.flatten(1).topk(logits.shape[1]).values[0, -1]
        return logits.sigmoid() * (logits >= least)


def _scores_by_softmax(processor: Any) -> bool:
    """The choice is in the processor's code, so ask it: equal logits give a half, or a quarter."""
    even = SimpleNamespace(logits=torch.zeros(1, 1, 4), pred_boxes=torch.ones(1, 1, 4))
    (found,) = processor.post_process_object_detection(even, threshold=0, target_sizes=[(1, 1)])
    return bool(found["scores"].max() < 0.4)


def _resizing(processor: Any, normalisation: Normalisation, name: str) -> Resizing:
    """Whether it smooths is in the processor's code too, so try both on noise."""
    size = {key: side for key, side in dict(processor.size).items() if side}
    rules: dict[Any, tuple[str, str]] = {
        "stretch": ("height", "width"),
        "within": ("max_height", "max_width"),
        "edges": ("shortest_edge", "longest_edge"),
    }
    for rule, (first, second) in rules.items():
        if size.keys() != {first, second}:
            continue
        sides = size[first], size[second]
        shape = 3 * max(sides) // 2, 2 * max(sides), 3
        noise = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
        theirs = processor(images=_picture(noise), do_pad=False, return_tensors="pt").pixel_values
        for antialias in (True, False):
            resizing = Resizing(rule=rule, sides=sides, antialias=antialias)
            ours = normalisation(torch.from_numpy(resizing.network_input(noise)))
            tolerance = _PIXEL_TOLERANCE * normalisation.scale
            if ours.shape == theirs.shape and ((ours - theirs).abs() <= tolerance).all():
                return resizing
    raise InputError(
        f"the image processor of {name} is not supported: expected bilinear resizing to height and "
        "width, max_height and max_width, or shortest_edge and longest_edge, and then a rescaling; "
        f"it has size {size} and resample {processor.resample}"
    )


def _picture(image: Image) -> PIL.Image.Image:
    return PIL.Image.fromarray(image[:, :, ::-1])


@torch.inference_mode()
def _reference(graph: _Graph, processor: Any, resizing: Resizing, image: Image) -> Detections:
    outputs = graph.model(**processor(images=_picture(image), return_tensors="pt"))
    size = np.array(image.shape[:2])
    if graph.padded:  # the processor teaches such a model boxes that go by the padded image
        size = size * graph.padded / resizing.shape(*image.shape[:2])
    options = {"threshold": LEAST_PROBABILITY, "target_sizes": [tuple(size.tolist())]}
    (found,) = processor.post_process_object_detection(outputs, **options)
    scores, masks = found["scores"].numpy(), None
    if graph.has_masks:
        segment = processor.post_process_instance_segmentation
        (parts,) = segment(outputs, return_binary_maps=True, **options)
        # Empty masks are left out there, and the score is all that ties a mask to its box.
        rounded = [segment["score"] for segment in parts["segments_info"]]
        by_score = dict(zip(rounded, parts["segmentation"].numpy(), strict=False))
        empty = np.zeros((0, 0), bool)
        masks = tuple(Patch.around(by_score.get(round(s, 6), empty)) for s in scores.tolist())
    classes = np.array([[*graph.used, label].index(label) for label in found["labels"].tolist()])
    return Detections(found["boxes"].numpy(), scores, classes, masks)[classes < len(graph.used)]
