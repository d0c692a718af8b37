"""SAM 2.1, which labels the masks that our data lacks."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from transformers import Sam2Model, Sam2VideoInferenceSession, Sam2VideoModel

from masktrail.arrays import Array, Bools, Floats, Image
from masktrail.boxes import box_centres, box_sizes
from masktrail.patch import Patch
from masktrail_export.device import best_device
from masktrail_export.stm.encoder import IMAGENET_MEAN, IMAGENET_STD

SAM = "facebook/sam2.1-hiera-tiny"
SIDE = 1024


class Teacher:
    def __init__(self, model: str = SAM) -> None:
        self._model = model
        self._device = best_device()
        self._dtype = torch.bfloat16 if self._device.type == "cuda" else torch.float32

    @torch.inference_mode()
    def masks_in_boxes(self, image: Image, boxes: Floats) -> list[Patch]:
        """One mask for each box, each found on its own enlarged crop."""
        height, width = image.shape[:2]
        reach = box_sizes(boxes).max(axis=1, keepdims=True) * 0.7
        windows = np.hstack([box_centres(boxes) - reach, box_centres(boxes) + reach])
        windows = windows.clip(0, [width, height] * 2).round().astype(int)
        crops = [image[y1:y2, x1:x2] for x1, y1, x2, y2 in windows]
        prompts = (boxes - np.tile(windows[:, :2], 2)) / np.tile(box_sizes(windows), 2) * SIDE
        logits = self._still(
            pixel_values=self._pixels(crops),
            input_boxes=torch.tensor(prompts.clip(0, SIDE)[:, None]).float().to(self._device),
            multimask_output=False,
        ).pred_masks
        return [
            Patch.around(_resized(mask, crop.shape[:2])[0].gt(0).cpu().numpy(), x, y)
            for mask, crop, (x, y) in zip(logits[:, 0], crops, windows[:, :2].tolist(), strict=True)
        ]

    @torch.inference_mode()
    def regions(self, image: Image, taken: Bools, most: int) -> list[Bools]:
        """Clear-cut regions of any kind that overlap neither each other nor `taken`."""
        ticks = (torch.arange(8.0) + 0.5) * SIDE / 8
        points = torch.cartesian_prod(ticks, ticks)[None, :, None].to(self._device)
        answer = self._still(pixel_values=self._pixels([image]), input_points=points)
        logits, scores = answer.pred_masks.flatten(0, 2).float(), answer.iou_scores.flatten()
        share = (logits > 0).float().mean(dim=(1, 2))
        steady = (logits > 1).sum(dim=(1, 2)) > 0.9 * (logits > -1).sum(dim=(1, 2))
        good = steady & (scores > 0.8) & (share > 0.003) & (share < 0.2)
        found: list[Bools] = []
        for candidate in logits[good][share[good].argsort(descending=True)]:
            mask = _resized(candidate[None], taken.shape)[0].gt(0).cpu().numpy()
            edges = mask[2].any(), mask[-3].any(), mask[:, 2].any(), mask[:, -3].any()
            if sum(edges) <= 1 and (mask & taken).sum() < 0.1 * mask.sum():
                found.append(mask & ~taken)
                taken = taken | mask
        return found[:most]

    @torch.inference_mode()
    def follow(self, images: Sequence[Image], first: Array) -> Array:
        """Id images for all frames, from that of the first, whose ids run from 1 with no gap."""
        session = Sam2VideoInferenceSession(
            video=self._pixels(images),
            inference_device=self._device,
            inference_state_device=self._device,
            video_storage_device=self._device,
            dtype=self._dtype,
        )
        for object_id in range(1, int(first.max()) + 1):
            mask = _resized(torch.from_numpy(first == object_id)[None], (SIDE, SIDE)) > 0.5
            session.add_mask_inputs(session.obj_id_to_idx(object_id), 0, mask[None])
            session.obj_with_new_inputs.append(object_id)
        id_images = []
        for number in range(len(images)):
            logits = _resized(self._video(session, frame_idx=number).pred_masks[:, 0], first.shape)
            best, index = logits.max(dim=0)
            id_images.append(((index + 1) * (best > 0)).byte().cpu().numpy())
        return np.stack([first, *id_images[1:]])

    @cached_property
    def _still(self) -> Any:
        return self._load(Sam2Model)

    @cached_property
    def _video(self) -> Any:
        return self._load(Sam2VideoModel)

    def _load(self, kind: Any) -> Any:
        return kind.from_pretrained(self._model, dtype=self._dtype).to(self._device).eval()

    def _pixels(self, images: Sequence[Image]) -> Tensor:
        resized = np.stack([cv2.resize(image, (SIDE, SIDE)) for image in images])
        rgb = torch.from_numpy(resized).to(self._device).flip(-1).float()
        rgb = (rgb - rgb.new_tensor(IMAGENET_MEAN)) / rgb.new_tensor(IMAGENET_STD)
        return rgb.permute(0, 3, 1, 2).to(self._dtype)


def _resized(maps: Tensor, size: Sequence[int]) -> Tensor:
    return functional.interpolate(maps[None].float(), size=tuple(size), mode="bilinear")[0]
