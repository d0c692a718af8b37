"""The labels that come with DAVIS and COCO, as footage."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from masktrail.arrays import Floats
from masktrail_export.data.footage import Footage

Outline = list[Floats]  # the polygons of one object, each (points, 2)


def davis_footage(data: Path) -> Iterator[Footage]:
    for folder in sorted((data / "davis/train").iterdir()):
        masks = np.array([Image.open(path) for path in sorted(folder.glob("masks/*.png"))]) > 0
        source = (folder / "video.mp4").relative_to(data).as_posix()
        yield Footage("davis", source, range(len(masks)), masks.astype(np.uint8), things=1)


def coco_footage(data: Path) -> Iterator[Footage]:
    for path, outlines in (*_yolo_outlines(data), *_coco_outlines(data)):
        ids = np.zeros(Image.open(path).size[::-1], np.uint8)
        # Large objects go first, so that what lies on a table stays in sight.
        outlines.sort(key=lambda outline: -sum(map(cv2.contourArea, outline)))
        for object_id, outline in enumerate(outlines, 1):
            sixteenths = [((polygon - 0.5) * 16).round().astype(np.int32) for polygon in outline]
            cv2.fillPoly(ids, sixteenths, (object_id,), shift=4)
        yield Footage("coco", path.relative_to(data).as_posix(), [0], ids[None], len(outlines))


def _yolo_outlines(data: Path) -> Iterator[tuple[Path, list[Outline]]]:
    for path in sorted(data.glob("coco/yolo-format/images/*.jpg")):
        labels = path.parent.with_name("labels") / f"{path.stem}.txt"
        if labels.exists():
            size = np.array(Image.open(path).size, np.float32)
            rows = [line.split()[1:] for line in labels.read_text().splitlines()]
            yield path, [[np.array(row, np.float32).reshape(-1, 2) * size] for row in rows]


def _coco_outlines(data: Path) -> Iterator[tuple[Path, list[Outline]]]:
    for labels in sorted(data.glob("coco/coco-format/instances_*.json")):
        content = json.loads(labels.read_text())
        outlines: dict[int, list[Outline]] = defaultdict(list)
        for item in content["annotations"]:
            if not item["iscrowd"]:
                polygons = [np.array(p, np.float32).reshape(-1, 2) for p in item["segmentation"]]
                outlines[item["image_id"]].append(polygons)
        folder = labels.with_name(labels.stem.removeprefix("instances_"))
        for image in content["images"]:
            yield folder / image["file_name"], outlines[image["id"]]
