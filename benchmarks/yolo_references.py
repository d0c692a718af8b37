"""Export each kind of YOLO file, and record what Ultralytics predicts with it.

It runs in the peer's environment: yolo_references.py WEIGHTS FOLDER, both absolute.
FOLDER holds frame-*.png.
"""

import os
import shutil
import sys
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from ultralytics import YOLO

SIZE = 320
# An architecture, whether the real weights fit its boxes, and the options of its export.
KINDS: dict[str, tuple[str, bool, dict[str, Any]]] = {
    "yolov8n": ("yolov8n", True, {"dynamic": True}),
    "yolov8n-opset12": ("yolov8n", True, {"dynamic": True, "opset": 12}),
    "yolo11n": ("yolo11n", False, {"dynamic": True}),
    "yolov8n-nms": ("yolov8n", True, {"nms": True, "conf": 0.1}),
    "yolov8n-seg": ("yolov8n-seg", True, {"dynamic": True}),
    "yolov8n-seg-nms": ("yolov8n-seg", True, {"nms": True, "conf": 0.1}),
    "yolo26n": ("yolo26n", False, {"nms": False}),
    "yolo26n-seg": ("yolo26n-seg", False, {"nms": False}),
}


def enliven(network: nn.Module, frame: Any) -> None:
    """Fresh weights give one output for all images, so scale each layer on a real one."""

    def standardise(layer: nn.Conv2d, inputs: Any, output: Tensor) -> Tensor:
        layer.weight /= 2 * output.std().clamp(min=1e-3) if layer.bias is None else output.std()
        if layer.bias is not None:
            wanted = {80: -5.0, 4: 3.0}.get(len(layer.bias), 0.0)  # few objects, of some size
            layer.bias += wanted - layer.forward(*inputs).mean(dim=(0, 2, 3))
        return layer.forward(*inputs)

    network.train()  # so that every head runs
    hooks = []
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.eval()
        if isinstance(layer, nn.Conv2d) and layer.weight.requires_grad:
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
            hooks.append(layer.register_forward_hook(standardise))
    with torch.no_grad():
        network(torch.from_numpy(cv2.resize(frame, (SIZE, SIZE))).permute(2, 0, 1)[None] / 255)
    for hook in hooks:
        hook.remove()
    network.eval()


def record(kind: str, weights: Path, folder: Path) -> None:
    architecture, fits, options = KINDS[kind]
    frames = {path.stem: cv2.imread(str(path)) for path in sorted(folder.glob("frame-*.png"))}
    torch.manual_seed(0)
    model = YOLO(f"{architecture}.yaml")
    enliven(model.model, frames["frame-0"])
    if fits:
        model.load(weights)
    file = folder / f"{kind}.onnx"
    shutil.move(model.export(format="onnx", imgsz=SIZE, simplify=False, **options), file)
    exported = YOLO(file, task=model.task)
    for name, frame in frames.items():
        (found,) = exported.predict(frame, conf=0.1, imgsz=SIZE, retina_masks=True, verbose=False)
        masks = {} if found.masks is None else {"masks": found.masks.data.numpy() > 0}
        np.savez_compressed(folder / f"{kind}-{name}.npz", rows=found.boxes.data.numpy(), **masks)


if __name__ == "__main__":
    folder = Path(sys.argv[2]).absolute()
    os.chdir(folder)  # an export lands beside the weights, or in the current folder
    for kind in KINDS:
        record(kind, Path(shutil.copy(sys.argv[1], "real.pt")), folder)
