"""Fit a frame into a network's view, with its aspect ratio kept."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from masktrail.arrays import Floats, Image

_PADDING_GREY = (114, 114, 114)


@dataclass(frozen=True)
class Letterbox:
    limits: tuple[int, ...]  # the largest height and width
    fixed: tuple[int | None, ...]  # the view's; a free one is the next multiple of the stride
    stride: int

    def fit(self, image: Image) -> tuple[Image, Floats, Floats]:
        """The network's view, and the scale and offset that take a frame's box into it."""
        shape = np.array(image.shape[:2])
        fitted = np.maximum(np.round(shape * (self.limits / shape).min()), 1).astype(int)
        padded = [
            fixed or math.ceil(side / self.stride) * self.stride
            for fixed, side in zip(self.fixed, fitted, strict=True)
        ]
        top, left = ((padded - fitted) // 2).tolist()
        bottom, right = (padded - fitted - (top, left)).tolist()
        resized = cv2.resize(image, fitted[::-1].tolist())
        canvas = cv2.copyMakeBorder(
            resized, top, bottom, left, right, cv2.BORDER_CONSTANT, value=_PADDING_GREY
        )
        scale, offset = np.tile((fitted / shape)[::-1], 2), np.array([left, top] * 2, float)
        return np.asarray(canvas, np.uint8), scale, offset
