"""The window around an object, and moving pixels between it and the frame."""

MARGIN_SHARE = 0.35  # of the root of the box's area, on every side
MARGIN_PIXELS = 8.0
CROP_SIZES = (64, 96, 128, 192, 256)
