"""Memory, threads and open files of a tracking process over 400 reconnects. It needs Linux.

    python benchmarks/live_reconnects.py DATA

Every tenth time the server is killed and restarted; the other times the camera reconnects to it.
The stream has a keyframe in every second frame, so that each reconnect is over soon.
"""

import logging
import re
import threading
from contextlib import closing
from pathlib import Path

import masktrail
from live_measurement import watch
from live_rig import arguments, encoded_clip, open_rig
from masktrail.config import parse_overrides

ROWS = 8


class Returns(logging.Handler):
    """Notes when the log says that the stream is back."""

    def __init__(self) -> None:
        super().__init__()
        self.happened = threading.Event()

    def emit(self, record: logging.LogRecord) -> None:
        if "live again" in record.getMessage():
            self.happened.set()


def resources() -> str:
    status = dict(re.findall(r"(\w+):\s+(\d+)", Path("/proc/self/status").read_text()))
    files = len(list(Path("/proc/self/fd").iterdir()))
    return f"{int(status['VmRSS']) * 1024 / 1e6:.1f} MB | {status['Threads']} | {files}"


def main() -> None:
    options = arguments(__doc__).parse_args()
    total = 16 if options.short else 400
    returns, logger = Returns(), logging.getLogger("masktrail")
    logger.addHandler(returns)
    logger.setLevel(logging.INFO)
    settings = parse_overrides(options.settings)
    print("| reconnects | memory | threads | open files |\n|---|---|---|---|")
    with (
        open_rig(encoded_clip(options.data, keyframe_every=2)) as rig,
        closing(masktrail.track(rig.url, classes=["person"], settings=settings)) as results,
    ):
        watch((result.image for result in results), 0)
        print(f"| 0 | {resources()} |", flush=True)
        for done in range(1, total + 1):
            returns.happened.clear()
            if done % 10:
                rig.order("reconnect")
            else:
                rig.server.restart()
            while not returns.happened.is_set():
                next(results)
            if done % (total // ROWS) == 0:
                print(f"| {done} | {resources()} |", flush=True)


if __name__ == "__main__":
    main()
