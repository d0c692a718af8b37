"""The camera of the live benchmarks: PETS09-S2L1 at 25 FPS, through mediamtx on this machine.

The frames are encoded once, as a camera would: H.264 at 2 Mbit/s, a keyframe a second, no B-frames.
A process of its own sends the packets and logs when it sent each.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Literal

import av

from live_measurement import Seen, draw_number
from masktrail.sources.select import open_source

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from rtsp import MISSING, Publisher, Server, has_mediamtx, wait_until

__all__ = ["RATE", "SEQUENCE", "Rig", "arguments", "encoded_clip", "open_rig", "wait_until"]

RATE = 25
SEQUENCE = Path("mot", "PETS09-S2L1")
CACHE = Path("runs", "live")


def arguments(description: str | None) -> argparse.ArgumentParser:
    """The options that all live benchmarks share."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help=f"the folder that holds {SEQUENCE}")
    parser.add_argument("--short", action="store_true", help="only check that it runs")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", dest="settings")
    return parser


def encoded_clip(data: Path, keyframe_every: int = RATE) -> Path:
    path = CACHE / f"{SEQUENCE.name}-keyframe-every-{keyframe_every}.mp4"
    if path.exists():
        return path
    source = open_source(data / SEQUENCE)
    assert source.size is not None
    CACHE.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_suffix(".part")
    options = {"preset": "superfast", "g": str(keyframe_every), "bf": "0", "sc_threshold": "0"}
    with av.open(unfinished, "w", "mp4") as container:
        stream = container.add_stream("libx264", RATE, options, bit_rate=2_000_000)
        assert isinstance(stream, av.VideoStream)
        stream.codec_context.height, stream.codec_context.width = source.size
        stream.codec_context.thread_type = "FRAME"  # slice threads would cut each frame into slices
        for frame in source:
            assert frame.image is not None
            draw_number(frame.image, frame.index)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame.image, "bgr24")))
        container.mux(stream.encode())
    return unfinished.rename(path)


@dataclass(frozen=True)
class Rig:
    server: Server
    url: str
    _log: Path
    _orders: IO[str]

    def order(self, order: Literal["pause", "resume", "reconnect"]) -> None:
        """Tell the publisher."""
        print(order, file=self._orders, flush=True)

    def sent(self) -> list[Seen]:
        lines = self._log.read_text().split("\n")[:-1]
        return [Seen(int(number), float(at)) for number, at in map(str.split, lines)]

    def sendings_of(self, seen: list[Seen]) -> list[tuple[int, float]]:
        """For each result, its frame's place in `sent` and the time at which it was sent."""
        by_number: dict[int, list[tuple[int, float]]] = {}
        for place, (number, at) in enumerate(self.sent()):
            by_number.setdefault(number, []).append((place, at))
        return [max(sent for sent in by_number[number] if sent[1] < at) for number, at in seen]


@contextmanager
def open_rig(clip: Path) -> Iterator[Rig]:
    if not has_mediamtx():
        sys.exit(f"error: this {MISSING}")
    with TemporaryDirectory() as scratch, Server(Path(scratch)) as server:
        log = Path(scratch, "sent.txt")
        command = [sys.executable, __file__, str(clip), server.url()]
        with (
            log.open("w") as output,
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, text=True) as publisher,
        ):
            assert publisher.stdin
            rig = Rig(server, server.url(), log, publisher.stdin)
            wait_until(rig.sent)
            yield rig


def _publish(clip: Path, url: str) -> None:
    """Until standard input, which brings the orders, is closed."""
    with Publisher(clip, url, lambda number: print(number, time.monotonic(), flush=True)) as camera:
        actions = {
            "pause": camera.paused.set,
            "resume": camera.paused.clear,
            "reconnect": camera.reconnect,
        }
        for order in sys.stdin:
            actions[order.strip()]()


if __name__ == "__main__":
    _publish(Path(sys.argv[1]), sys.argv[2])
