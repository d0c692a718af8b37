"""torchvision's Mask R-CNN, from a state dict that was saved as safetensors."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from torchvision.models import detection
from torchvision.ops import FrozenBatchNorm2d

from masktrail.arrays import Image
from masktrail.detections import Detections
from masktrail.detectors.description import Description, Resizing
from masktrail.errors import InputError
from masktrail.patch import Patch
from masktrail_export.detectors.mask_rcnn_graph import MaskRcnnGraph
from masktrail_export.detectors.source import Source

_CLASS_BIAS = "roi_heads.box_predictor.cls_score.bias"
_ONLY_IN_V2 = "rpn.head.conv.1.0.weight"
_ONLY_UNFROZEN = "backbone.body.bn1.num_batches_tracked"
_COCO = detection.MaskRCNN_ResNet50_FPN_Weights.COCO_V1.meta["categories"]
_EXPECTED = "expected the state dict of torchvision's maskrcnn_resnet50_fpn or its _v2"


def load_mask_rcnn(path: Path) -> Source:
    try:
        weights = load_file(path)
        with safe_open(path, "pt") as file:
            labels = (file.metadata() or {}).get("labels")
    except SafetensorError as error:
        raise InputError(f"{path} is not a safetensors file: {error}") from None
    if _CLASS_BIAS not in weights:
        raise InputError(f"{path} has no {_CLASS_BIAS}; {_EXPECTED}")
    count = weights[_CLASS_BIAS].numel()
    names = _class_names(labels, count, path)
    is_v2 = _ONLY_IN_V2 in weights
    build = detection.maskrcnn_resnet50_fpn_v2 if is_v2 else detection.maskrcnn_resnet50_fpn
    model = build(weights=None, weights_backbone=None, num_classes=count)
    if not is_v2 and _ONLY_UNFROZEN not in weights:
        _as_the_coco_weights_need(model, weights)
    try:
        model.load_state_dict(weights)
    except RuntimeError as error:
        fault = str(error).splitlines()[-1].strip()[:200]
        raise InputError(f"{path} does not fit ({fault}); {_EXPECTED}") from None
    return source_of(model, names, path.name)


def source_of(model: Any, names: list[str], name: str) -> Source:
    """`names` has one for each class, the background first."""
    used = [index for index, label in enumerate(names) if index and label != "N/A"]
    sides = model.transform.min_size[-1], model.transform.max_size
    description = Description(
        source=name,
        labels=tuple(names[index] for index in used),
        resizing=Resizing(rule="edges-floored", sides=sides, antialias=False),
        masks="box",
    )
    return Source(MaskRcnnGraph(model.eval(), used), description, partial(_reference, model, used))


def _class_names(labels: str | None, count: int, path: Path) -> list[str]:
    if labels is None:
        return list(_COCO) if count == len(_COCO) else [str(index) for index in range(count)]
    try:
        names = json.loads(labels)
    except ValueError:
        names = None
    if not isinstance(names, list) or len(names) != count:
        raise InputError(
            f"the metadata 'labels' of {path} must be a JSON list of {count} names, "
            "with the background first"
        )
    return list(map(str, names))


def _as_the_coco_weights_need(model: Any, weights: dict[str, torch.Tensor]) -> None:
    """torchvision runs the frozen norms of its first COCO weights with no epsilon."""
    for name, module in model.named_modules():
        variance = weights.get(f"{name}.running_var")
        if variance is not None and isinstance(module, torch.nn.BatchNorm2d | FrozenBatchNorm2d):
            module.eps = 0.0 if variance.min() > 0 else module.eps


@torch.inference_mode()
def _reference(model: Any, used: list[int], image: Image) -> Detections:
    (found,) = model([torch.from_numpy(image).permute(2, 0, 1).flip(0) / 255])
    masks = tuple(Patch.around(mask) for mask in (found["masks"][:, 0] > 0.5).numpy())
    classes = np.array([[*used, label].index(label) for label in found["labels"].tolist()], int)
    everything = Detections(found["boxes"].numpy(), found["scores"].numpy(), classes, masks)
    return everything[classes < len(used)]
