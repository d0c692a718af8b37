"""Our reading of each kind of YOLO file against Ultralytics' own predictions with that file.

    python benchmarks/yolo_parity.py [--cache DIR] [--peer-python PYTHON]

YOLOv8n's boxes come from its real weights. Its mask head, and YOLO26, are randomly initialised.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from masktrail.backends.select import open_backend
from masktrail.detections import Detections
from masktrail.detectors.settings import DetectorSettings
from masktrail.detectors.suppression import inside_frame
from masktrail.detectors.yolo import YoloDetector
from masktrail.patch import Patch
from masktrail_export.detectors.agreement import Agreement, agreement, trial_frames
from peer import Peer


def compare(file: Path) -> Agreement:
    # Ultralytics suppresses nothing after YOLO26, where we still drop duplicates.
    settings = DetectorSettings(max_overlap=1 if "26" in file.stem else 0.7)
    detector = YoloDetector(file, settings, open_backend("cpu", "fp32"), None)
    pairs = []
    for index, frame in enumerate(trial_frames()):
        saved = np.load(file.with_name(f"{file.stem}-frame-{index}.npz"))
        rows = saved["rows"]
        masks = tuple(map(Patch.around, saved["masks"])) if "masks" in saved else None
        theirs = Detections(rows[:, :4], rows[:, 4], rows[:, 5].astype(int), masks)
        pairs.append((detector.detect(frame), inside_frame(theirs, frame)))
    return agreement(pairs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, default=Path("runs/peer"))
    parser.add_argument("--peer-python", type=Path, help="one that has Ultralytics")
    options = parser.parse_args()
    peer = Peer(options.cache, options.peer_python)
    with TemporaryDirectory() as scratch:
        for index, frame in enumerate(trial_frames()):
            cv2.imwrite(f"{scratch}/frame-{index}.png", frame)
        peer.run(Path(__file__).with_name("yolo_references.py"), peer.weights, scratch)
        for file in sorted(Path(scratch).glob("*.onnx")):
            print(f"{file.stem:16} {compare(file)}")


if __name__ == "__main__":
    main()
