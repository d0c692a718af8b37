from importlib.util import find_spec
from pathlib import Path

import av
import pytest

from masktrail.arrays import Image

CHECKOUT = Path(__file__).resolve().parents[1]

collect_ignore = [] if find_spec("torch") else ["export"]


def pytest_report_header() -> list[str]:
    return ["skipping tests/export: it needs the export extra"] if collect_ignore else []


@pytest.fixture(scope="session")
def data() -> Path:
    """The public data sets, which are no part of the repository."""
    folder = CHECKOUT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the public data sets in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def demo_frames() -> list[Image]:
    """The demo clip: 60 BGR frames of 768 x 576 at 10 FPS, with people walking."""
    with av.open(CHECKOUT / "runtime/masktrail/sources/demo/demo.mp4") as container:
        return [frame.to_ndarray(format="bgr24") for frame in container.decode(video=0)]
