"""How fast masktrail gets over a stalled consumer, a restart, a frozen stream and Ctrl-C.

python benchmarks/live_recovery.py DATA
"""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

import masktrail
from live_measurement import note, watch
from live_rig import Rig, arguments, encoded_clip, open_rig, wait_until
from masktrail.config import parse_overrides

Results = Iterator[masktrail.Result]


def age_after_stall(rig: Rig, results: Results, stall: float) -> float:
    """Seconds from the sending of the next result's frame to that result."""
    watch((result.image for result in results), 0)
    time.sleep(stall)
    seen = note(next(results).image)
    return seen.at - rig.sendings_of([seen])[0][1]


def wait_after_outage(rig: Rig, results: Results, outage: float) -> float:
    """Seconds from the start of the server's process to the first result of a new frame."""
    next(results)
    rig.server.stop()
    time.sleep(outage)
    started = time.monotonic()
    rig.server.start()
    while True:
        seen = note(next(results).image)
        if rig.sendings_of([seen])[0][1] > started:
            return seen.at - started


class Command:
    """`masktrail track`, with the time of each of its messages."""

    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self._process = process
        self._lines: list[tuple[float, str]] = []
        threading.Thread(target=self._listen, daemon=True).start()

    def wait_for(self, words: str, since: float = 0) -> float:
        return wait_until(
            lambda: next((at for at, line in self._lines if at > since and words in line), 0)
        )

    def interrupt(self) -> float:
        """Seconds from Ctrl-C to a clean exit."""
        if self._process.poll() is not None:
            sys.exit(f"error: it had ended by itself: {self._lines}")
        pressed = time.monotonic()
        self._process.send_signal(signal.SIGINT)
        status = self._process.wait()
        if status not in (0, 130, -signal.SIGINT):
            sys.exit(f"error: exit status {status} after Ctrl-C: {self._lines}")
        return time.monotonic() - pressed

    def _listen(self) -> None:
        for line in self._process.stderr or ():
            self._lines.append((time.monotonic(), line))


@contextmanager
def command(source: str, settings: list[str]) -> Iterator[Command]:
    line = [sys.executable, "-m", "masktrail", "track", source, "--classes=person"]
    line += [f"--set={setting}" for setting in settings]
    pipe = subprocess.PIPE
    with subprocess.Popen(line, stdin=pipe, stderr=pipe, text=True) as process:
        try:
            yield Command(process)
        finally:
            process.kill()


def wait_for_frozen_report(rig: Rig, running: Command) -> float:
    """Seconds from the last frame that was sent to the warning."""
    time.sleep(1)
    paused = time.monotonic()
    rig.order("pause")
    reported = running.wait_for("frozen", paused)
    delay = reported - rig.sent()[-1].at
    rig.order("resume")
    running.wait_for(": live", reported)
    return delay


def interruptions(rig: Rig, settings: list[str]) -> Iterator[tuple[str, float]]:
    with command(rig.url, settings) as running:
        launched = time.monotonic()
        start_up = running.wait_for(": live") - launched
        time.sleep(2)
        yield "live", running.interrupt()
    with command(rig.url, settings) as running:
        time.sleep(start_up / 3)
        yield "loading", running.interrupt()
    with command("-", settings) as running:
        time.sleep(start_up + 1)
        yield "waiting on standard input", running.interrupt()
    rig.server.freeze()
    with command(rig.url, [*settings, "feed.timeout=60"]) as running:
        time.sleep(start_up + 1)
        yield "connecting", running.interrupt()
    rig.server.freeze(False)
    with command(rig.url, settings) as running:
        running.wait_for(": live")
        rig.order("pause")
        running.wait_for("frozen")
        yield "frozen", running.interrupt()
    rig.order("resume")
    with command(rig.url, settings) as running:
        running.wait_for(": live")
        rig.server.stop()
        running.wait_for("reconnecting")
        time.sleep(1)
        yield "reconnecting", running.interrupt()


def show(title: str, seconds: list[float]) -> None:
    each = ", ".join(f"{1000 * value:.0f}" for value in seconds)
    print(f"| {title} | {1000 * max(seconds):.0f} ms | {each} |", flush=True)


def main() -> None:
    options = arguments(__doc__).parse_args()
    stall, stalls, tries = (1, 1, 1) if options.short else (10, 3, 5)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
    print(f"{os.cpu_count()} cores.\n\n| | worst | each |\n|---|---|---|")
    with open_rig(encoded_clip(options.data)) as rig:
        settings = parse_overrides(options.settings)
        with closing(masktrail.track(rig.url, classes=["person"], settings=settings)) as results:
            ages = [age_after_stall(rig, results, stall) for _ in range(stalls)]
            show(f"age of the next frame after a stall of {stall} s", ages)
            # Outages of different lengths end at different points of the back-off.
            waits = [wait_after_outage(rig, results, 2 + 0.29 * turn) for turn in range(tries)]
            show("results again after the server returns", waits)
        with command(rig.url, options.settings) as running:
            running.wait_for(": live")
            delays = [wait_for_frozen_report(rig, running) for _ in range(tries)]
            show("a frozen stream is reported", delays)
        for state, seconds in interruptions(rig, options.settings):
            show(f"Ctrl-C while {state}", [seconds])


if __name__ == "__main__":
    main()
