import cv2
import numpy as np
import pytest

from masktrail.backends.select import open_backend
from masktrail.boxes import box_areas, box_iou
from masktrail.detections import Detections
from masktrail.detectors.closer import CloserLook, merged, with_time_to_spare
from masktrail.detectors.select import open_detector
from masktrail.detectors.settings import DetectorSettings
from masktrail.patch import Patch

SIZE, WINDOW = np.array([1000, 600]), np.array([300, 100, 700, 340])


class Blobs:
    """Like a network, it is sure only of what is large in its view, and boxes cut objects too."""

    labels, spacing = ("blob",), 4

    def __init__(self):
        self.calls = 0

    def detect(self, image):
        self.calls += 1
        count, ids = cv2.connectedComponents(image[:, :, 0].copy())
        masks = tuple(Patch.around(ids == number) for number in range(1, count))
        boxes = np.array([mask.box for mask in masks]).reshape(-1, 4)
        scores = np.minimum(20 * np.sqrt(box_areas(boxes) / ids.size), 0.9)
        return Detections(boxes, scores, np.zeros(len(boxes), int), masks)


def scene(boxes):
    image = np.zeros((600, 1000, 3), np.uint8)
    for x1, y1, x2, y2 in boxes:
        image[y1:y2, x1:x2] = 255
    return image


def rows(*rows):
    return Detections.from_rows(rows)


def test_small_objects_become_sure_where_most_of_them_are():
    crowd = [[700, 100, 708, 116], [760, 120, 768, 136], [800, 90, 808, 106]]
    found = CloserLook(Blobs()).detect(scene([*crowd, [50, 500, 58, 516], [100, 50, 300, 400]]))
    assert len(found) == 5
    assert sorted(found[found.scores > 0.5].boxes.tolist()) == [[100, 50, 300, 400], *crowd]


@pytest.mark.parametrize("seed", range(20))
def test_every_object_comes_once_and_whole_with_its_mask(seed):
    random = np.random.default_rng(seed)
    corners = random.integers(0, SIZE, (40, 2))
    image = scene(np.hstack([corners, corners + random.integers(4, 90, (40, 2))]))
    truth, found = Blobs().detect(image), CloserLook(Blobs()).detect(image)
    assert sorted(found.boxes.tolist()) == sorted(truth.boxes.tolist())
    assert [mask.box.tolist() for mask in found.masks] == found.boxes.tolist()
    assert found.scores.sum() > truth.scores.sum()
    assert (np.diff(found.scores) <= 0).all()


@pytest.mark.parametrize("boxes", [[], [[100, 50, 300, 400]]])
def test_no_second_pass_without_a_sign_of_small_objects(boxes):
    blobs = Blobs()
    assert len(CloserLook(blobs).detect(scene(boxes))) == len(boxes)
    assert blobs.calls == 1


def test_a_part_of_a_large_object_is_no_new_one():
    person, head, bag = (
        [400, 120, 550, 500, 0.9, 0],
        [450, 120, 500, 170, 0.8, 0],
        [450, 250, 500, 300, 0.7, 1],
    )
    assert merged(rows(person), rows(head, bag), WINDOW, SIZE).classes.tolist() == [0, 1]


def test_the_first_pass_keeps_its_own_overlapping_objects():
    pair = rows([0, 0, 100, 300, 0.9, 0], [25, 0, 125, 300, 0.8, 0])
    assert len(merged(pair, rows([400, 200, 410, 220, 0.6, 0]), WINDOW, SIZE)) == 3


def test_detr_finds_distant_people_only_by_looking_closer(demo_frames):
    backend = open_backend("cpu", "int8")
    plain = open_detector(DetectorSettings(), backend, ["person"])
    closer = open_detector(DetectorSettings(closer="always"), backend, ["person"])
    near = plain.detect(demo_frames[0])
    truth = near[near.scores > 0.5].boxes + (1100, 300) * 2
    distant = cv2.copyMakeBorder(demo_frames[0], 300, 564, 1100, 52, cv2.BORDER_REPLICATE)

    def right(detector):
        found = detector.detect(distant)
        return (box_iou(truth, found[found.scores > 0.4].boxes) > 0.5).sum(axis=1)

    assert right(closer).max() == 1
    assert right(closer).sum() >= right(plain).sum() + 2


@pytest.mark.parametrize(("choice", "passes"), [("auto", 2), ("never", 1), ("always", 1)])
def test_spare_time_adds_a_pass_for_auto_alone(choice, passes):
    blobs = Blobs()
    with_time_to_spare(blobs, DetectorSettings(closer=choice)).detect(scene([[5, 5, 9, 9]]))
    assert blobs.calls == passes
