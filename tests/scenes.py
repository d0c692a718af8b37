"""Made-up clips with exact masks: a patterned ball before a soft background."""

import cv2
import numpy as np

SIZE = (240, 360)


def background(seed=0):
    coarse = np.random.default_rng(seed).integers(70, 150, (9, 13, 3), dtype=np.uint8)
    return cv2.resize(coarse, SIZE[::-1], interpolation=cv2.INTER_CUBIC)


def draw_ball(image, x, y, colour=(30, 40, 230), radius=28):
    """Paint on the image, and return the ball's mask."""
    rows, columns = np.ogrid[: image.shape[0], : image.shape[1]]
    mask = (columns - x) ** 2 + (rows - y) ** 2 <= radius**2
    image[mask] = colour
    image[mask & ((rows - y) // 8 % 2 == 0)] = np.array(colour) * 0.7
    return mask


def ball_frame(x, y=120, wall=None):
    """A frame and the mask of what shows. `wall` is a slice of columns that hides the ball."""
    image = background()
    mask = draw_ball(image, x, y)
    if wall:
        image[:, wall], mask[:, wall] = (190, 200, 185), False
    return image, mask


def ball_row(x, y=120, score=0.9, class_index=32, radius=28):
    return [x - radius, y - radius, x + radius + 1, y + radius + 1, score, class_index]


def iou(first, second):
    return (first & second).sum() / (first | second).sum()
