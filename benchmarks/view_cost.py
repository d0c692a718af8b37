"""What an open live view costs in CPU time, in the server and in a browser without a GPU.

    python benchmarks/view_cost.py [--seconds 10]

The demo clip is tracked once at 1920x1080, and its results are shown in a loop at 25 FPS, so that
the view is all that runs. It needs chromium on PATH and the playwright package.
"""

import argparse
import shutil
import time
from concurrent.futures import Future
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import ArrayLike
from playwright.sync_api import Browser, sync_playwright

from masktrail import Tracker
from masktrail.live.channel import Statistics
from masktrail.result import Result
from masktrail.serving.server import serve
from masktrail.sources.live.feed import FeedStatus
from masktrail.sources.select import open_source

SIZE, RATE, FRAMES = (1920, 1080), 25, 20
COUNT_VIEWS = """
window.views = 0;
new PerformanceObserver((list) => (views += list.getEntries().length)).observe({type: "resource"});
"""


@dataclass
class Loop:
    name: str
    results: list[Result]

    @property
    def latest(self) -> Result:
        return self.results[int(time.monotonic() * RATE) % len(self.results)]

    def statistics(self) -> Statistics:
        return Statistics(FeedStatus("live"), fps=RATE)

    def add(
        self, box: ArrayLike | None = None, *, points: ArrayLike | None = None
    ) -> "Future[int]":
        raise NotImplementedError

    def remove(self, id: int) -> "Future[None]":
        raise NotImplementedError


def tracked_demo() -> list[Result]:
    source = open_source("demo", frame_rate=RATE, max_frames=FRAMES)
    large = (
        replace(frame, image=np.asarray(cv2.resize(frame.image, SIZE), np.uint8))
        for frame in source
        if frame.image is not None
    )
    with Tracker() as tracker:
        return [replace(result, utc=time.time()) for result in tracker.run(large)]  # as a camera's


def measure(browser: Browser, url: str, viewers: int, seconds: float) -> list[float]:
    """The server's and the browser's shares of one core, and the views a second of one viewer."""
    pages = [browser.new_page(viewport={"width": 1440, "height": 900}) for _ in range(viewers)]
    for page in pages:
        page.add_init_script(COUNT_VIEWS)
        page.goto(url)
    time.sleep(3)
    session = browser.new_browser_cdp_session()

    def counters() -> list[float]:
        processes = session.send("SystemInfo.getProcessInfo")["processInfo"]
        views = pages[0].evaluate("views") if pages else 0
        return [time.process_time(), sum(process["cpuTime"] for process in processes), views]

    before = counters()
    time.sleep(seconds)
    rates = [(now - then) / seconds for now, then in zip(counters(), before, strict=True)]
    for page in pages:
        page.close()
    return rates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10)
    seconds = parser.parse_args().seconds
    results = tracked_demo()
    print("| cameras | viewers | server, of one core | browser, of one core | views a second |")
    print("|---|---|---|---|---|")
    with sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu", "--disable-quic"]
        )
        for cameras, viewers in [(1, 0), (1, 1), (1, 3), (9, 1)]:
            with serve([Loop(f"{n}", results) for n in range(cameras)], "0") as server:
                ours, theirs, views = measure(browser, server.browser_url, viewers, seconds)
            print(f"| {cameras} | {viewers} | {ours:.1%} | {theirs:.0%} | {views:.1f} |")


if __name__ == "__main__":
    main()
