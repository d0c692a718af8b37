"""Users' COCO and YOLO labels, as tools save them, and those that don't fit their images."""

import json
import logging

import numpy as np
import pytest
from PIL import ExifTags, Image

from masktrail.errors import InputError
from masktrail.sources.image_file import read_image
from masktrail_export.hlrnet.job import Job, claim_folder, open_material

BOX = [20, 10, 60, 30]  # on an image of 100 x 50
LINE = "1 0.4 0.4 0.4 0.4"


def picture(path, orientation=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    image, exif = Image.new("RGB", (100, 50)), Image.Exif()
    image.paste("white", BOX)
    exif[ExifTags.Base.Orientation] = orientation
    image.save(path, exif=exif)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())


def read(path, **options):
    return open_material(Job([str(path)], path / "out", 1, **options))


def everything(examples):
    return sorted([*examples.training, *examples.held_out], key=lambda item: item.path)


def yolo(folder, line=LINE, names="cat\ndog\n"):
    for stem in "abc":
        picture(folder / "images" / f"{stem}.jpg")
        write(folder / "labels" / f"{stem}.txt", line)
    write(folder / "classes.txt", names)
    return folder


def coco(folder, orientation=1, image=(), annotation=(), name="labels.json"):
    for stem in "abc":
        picture(folder / "images" / f"{name[:-5]}-{stem}.jpg", orientation)
    content = {
        "images": [
            {"id": 7 * n, "file_name": f"{name[:-5]}-{stem}.jpg", "width": 100, "height": 50}
            | dict(image)
            for n, stem in enumerate("abc")
        ],
        "annotations": [
            {"image_id": 7 * n, "category_id": 18, "bbox": [20, 10, 40, 20]} | dict(annotation)
            for n in range(3)
        ]
        + [{"image_id": 0, "category_id": 3, "bbox": [0, 0, 9, 9], "iscrowd": 1}],
        "categories": [{"id": 3, "name": "cat"}, {"id": 18, "name": "dog"}],
    }
    write(folder / name, "\ufeff" + json.dumps(content))
    return folder / name


@pytest.mark.parametrize(
    "line",
    [
        LINE,
        f"\ufeff{LINE} \r\n\r\n",
        "1.0\t4e-1  .4 0.4 0.4 0.93",
        "1 0.2 0.2 0.6 0.2 0.6 0.6 0.3 0.5",
    ],
)
def test_yolo_lines_give_the_same_box(tmp_path, line):
    examples = read(yolo(tmp_path, line, "\ufeffcat\r\nbig dog \r\n\r\n"))
    assert examples.labels == ["big dog"]
    assert (len(examples.training), len(examples.held_out)) == (2, 1)
    for item in everything(examples):
        np.testing.assert_allclose(item.boxes, [BOX])


@pytest.mark.parametrize(
    "paths",
    [
        "train: ../train/images\nval: ../valid/images",
        "path: C:\\Users\\me\\pets\ntrain: train\\images\nval: [valid/images]",
        "path: /gone/pets\ntrain: list.txt\nval: valid/images\ndownload: !!python/name:os.abort",
    ],
)
def test_a_data_yaml_gives_names_and_the_split(tmp_path, paths, caplog):
    for part in ("train", "valid"):
        yolo(tmp_path / part)
    picture(tmp_path / "train/images/empty.png")
    listed = (f"./train/images/{name}\r\n" for name in ("a.jpg", "b.jpg", "c.jpg", "empty.png"))
    write(tmp_path / "list.txt", "".join(listed))
    write(tmp_path / "data.yaml", f"{paths}\nnames:\n  0: yes\n  1: no\n")
    with caplog.at_level(logging.WARNING):
        examples = read(tmp_path)
    assert examples.labels == ["no"]
    assert [len(item.boxes) for item in examples.training] == [1, 1, 1, 0]
    assert {item.path.parts[-3] for item in examples.held_out} == {"valid"}
    assert "1 of 7 images have no label file" in caplog.text


def test_yolo_labels_lie_on_the_upright_image(tmp_path):
    picture(yolo(tmp_path) / "images/a.jpg", orientation=6)
    item = everything(read(tmp_path))[0]
    assert item.size == read_image(item.path).shape[1::-1] == (50, 100)
    np.testing.assert_allclose(item.boxes, [[10, 20, 30, 60]])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 40 20 40 20", "line 1: .* does not fit the image; expected shares .* from 0 to 1"),
        ("\n2 0.4 0.4 0.4 0.4", "line 2: there is no class 2; expected .* from 0 to 1"),
        ("1 0.4 0.4 0.4", "it has 4 numbers; expected a class, then"),
        ("dog 0.4 0.4 0.4 0.4", "is not a row of numbers"),
        ("1 0,4 0,4 0,4 0,4", "is not a row of numbers"),
        ("1 nan 0.4 0.4 0.4", "does not fit"),
        ("1 0.4 0.4 -0.4 0.4", "does not fit"),
        ("", "at least two images must have a box"),
    ],
)
def test_bad_yolo_labels_say_what_was_expected(tmp_path, line, message):
    with pytest.raises(InputError, match=message):
        read(yolo(tmp_path, line))


def test_coco_ids_may_have_gaps_and_crowds_are_left_open(tmp_path):
    coco(tmp_path, name="instances_train.json")
    coco(tmp_path, name="instances_val.json")
    examples = read(tmp_path)
    assert examples.labels == ["dog"]
    assert all("val" in item.path.name for item in examples.held_out)
    first = examples.training[0]
    assert (first.boxes.tolist(), first.classes.tolist()) == ([BOX], [0])
    assert first.unsure.tolist() == [[0, 0, 9, 9]]


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_coco_boxes_on_stored_pixels_turn_with_the_image(tmp_path, orientation):
    item = read(coco(tmp_path, orientation)).training[0]
    rows, columns = np.nonzero(read_image(item.path)[..., 0] > 128)
    assert item.boxes.tolist() == [[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image": {"width": 200, "height": 100}}, "image of 200x100, but .* is 100x50"),
        ({"image": {"file_name": "gone.jpg"}}, "'gone.jpg', which is not in .*--images"),
        ({"image": {"id": 0}}, "expected one image with that id, found 3"),
        ({"annotation": {"bbox": [150, 10, 40, 20]}}, "does not fit .* expected left, top"),
        ({"annotation": {"bbox": [1, 2, 3]}}, "annotations.0.bbox.* expected COCO's JSON"),
        ({"annotation": {"category_id": 4}}, "expected one of its categories: 3, 18"),
    ],
)
def test_bad_coco_labels_say_what_was_expected(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        read(coco(tmp_path, **change))


def test_other_mistakes_are_refused_at_once(tmp_path):
    folder = yolo(tmp_path / "yolo")
    with pytest.raises(InputError, match="there is no 'cat' to train on"):
        read(folder, classes=["cat"])
    with pytest.raises(InputError, match="go with unlabelled video only"):
        read(folder, max_frames=3)
    write(folder / "images/b.jpg", "no picture")
    with pytest.raises(InputError, match=r"b\.jpg is damaged"):
        read(folder)
    picture(tmp_path / "voc/a.jpg")
    write(tmp_path / "voc/a.xml", "<annotation/>")
    with pytest.raises(InputError, match="can't take labels from"):
        read(tmp_path / "voc")


def test_only_the_same_training_may_use_a_folder_again(tmp_path):
    job = Job(["a.mp4"], tmp_path / "out", 1)
    claim_folder(job)
    job.frames.mkdir()
    with pytest.raises(InputError, match="other sources"):
        claim_folder(Job(["b.mp4"], job.out, 1))
    claim_folder(Job(["a.mp4"], job.out, 1, ["car"]))  # the teacher's answers hold every class
    job.checkpoint.touch()
    claim_folder(Job(["a.mp4"], job.out, 5, ["car"]))
    with pytest.raises(InputError, match="other --classes"):
        claim_folder(job)
    with pytest.raises(InputError, match="is in use"):
        claim_folder(Job(["a.mp4"], tmp_path, 1))
