"""How large an input may be. docs/limits.md states the same figures."""

from masktrail.errors import InputError

MAX_SIDE = 16_384
MAX_PIXELS = 8192 * 8192
MAX_FRAME_NUMBER = 100_000_000
MAX_COORDINATE = 1_000_000_000
MAX_DETECTIONS = 100_000  # in one frame
MAX_ROWS = 20_000_000  # in a MOTChallenge file
MAX_LINE_LENGTH = 1_000_000
MAX_FILE_BYTES = 1 << 30  # of an image or a text file; a video may have any size
MAX_SETTINGS_BYTES = 1 << 20
MAX_SETTINGS_VALUES = 200_000

FRAME_LIMIT = f"frames may have {MAX_SIDE:,} pixels a side and {MAX_PIXELS:,} in all"


def check_frame_size(width: int, height: int, name: object) -> None:
    if max(width, height) > MAX_SIDE or width * height > MAX_PIXELS:
        raise InputError(f"{name} is {width}x{height}, but {FRAME_LIMIT}")


def check_file_size(size: int, name: object, most: int = MAX_FILE_BYTES) -> None:
    if size > most:
        raise InputError(f"{name} is larger than the {most >> 20:,} MiB that such a file may have")
