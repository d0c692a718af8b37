"""Ultralytics on a live stream, in the peer's environment: URL MODEL SECONDS REPORT TRACKER."""

import os
import sys

from ultralytics import YOLO

from live_measurement import save, watch

if __name__ == "__main__":
    url, model, seconds, report, tracker = sys.argv[1:]
    results = YOLO(model, task="detect").track(
        url, stream=True, classes=[0], device="cpu", verbose=False, tracker=tracker
    )
    save(watch((result.orig_img for result in results), float(seconds)), report)
    os._exit(0)  # an orderly exit aborts while its reading thread runs
