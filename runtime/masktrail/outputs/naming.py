"""Names for the parts of an output, which never replace an earlier recording."""

from datetime import datetime, timezone
from itertools import count
from pathlib import Path

from masktrail.outputs.id_images import is_frame_file
from masktrail.outputs.writer import STANDARD_OUTPUT

TIME = "{time}"


def is_stream(path: Path) -> bool:
    """Standard output, a pipe or a device: it keeps nothing, and so has no parts."""
    if path == STANDARD_OUTPUT or path.parent == Path("/dev"):
        return True
    return path.exists() and not path.is_file() and not path.is_dir()


def holds_recording(path: Path) -> bool:
    if path.is_dir():
        return any(map(is_frame_file, path.iterdir()))
    return path.is_file() and path.stat().st_size > 0


def claim_part(pattern: Path, utc: float, *, is_folder: bool) -> Path:
    """Make an empty file or folder with this time in its name, where there was none."""
    if TIME not in str(pattern):
        pattern = pattern / TIME if is_folder else pattern.with_stem(f"{pattern.stem}-{TIME}")
    moment = f"{datetime.fromtimestamp(utc, timezone.utc):%Y%m%dT%H%M%SZ}"
    numbers, stamp = count(2), moment
    while True:
        path = Path(str(pattern).replace(TIME, stamp))
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            (path.mkdir if is_folder else path.touch)(exist_ok=False)
        except FileExistsError:
            stamp = f"{moment}_{next(numbers)}"
        else:
            return path
