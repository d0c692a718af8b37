import math

import cv2
import numpy as np
import PIL.Image
import pytest

from masktrail import InputError
from masktrail.evaluation import davis
from masktrail.evaluation.datasets import find_box_sequences, find_mask_sequences, select_names
from masktrail.evaluation.mot import score_mot


@pytest.fixture
def trackeval():
    return pytest.importorskip("trackeval", reason="needs the eval extra")


def walker(object_id, left, frames=range(1, 11)):
    return [[frame, object_id, left + frame, 10, 20, 40] for frame in frames]


def write_labels(folder, people, distractors=()):
    (folder / "gt").mkdir(parents=True)
    rows = [[*row, 1, 1, 1] for row in people] + [[*row, 0, 8, 1] for row in distractors]
    np.savetxt(folder / "gt" / "gt.txt", rows, "%d", ",")
    return folder


def squares(*ids):
    pixels = np.zeros((60, 40 + 12 * 24), np.int32)
    for place, object_id in enumerate(ids):
        pixels[10:40, 24 * place + 2 : 24 * place + 14] = object_id
    return pixels


def test_box_scores_per_sequence_and_pooled(trackeval, tmp_path):
    good, swapped, blind = (write_labels(tmp_path / name, walker(1, 0)) for name in "abc")
    halves = walker(5, 0, range(1, 6)) + walker(6, 0, range(6, 11))
    report = score_mot({good: walker(9, 0), swapped: halves, blind: []})
    assert report.sequences["a"] == {**dict.fromkeys(report.pooled, 100), "IDSW": 0}
    assert report.sequences["b"] == pytest.approx(
        {"HOTA": 100 * math.sqrt(0.5), "DetA": 100, "AssA": 50, "IDF1": 50, "MOTA": 90, "IDSW": 1}
    )
    assert report.pooled["MOTA"] == pytest.approx(100 * 19 / 30)
    assert score_mot({swapped: halves}, max_frames=5).pooled["HOTA"] == 100


@pytest.mark.parametrize(("name", "mota"), [("MOT16-02", 100), ("dancetrack04", 100), ("TUD", 0)])
def test_distractors_are_forgiven_under_the_later_rules_only(trackeval, tmp_path, name, mota):
    folder = write_labels(tmp_path / name, walker(1, 0), distractors=walker(2, 100))
    assert score_mot({folder: walker(1, 0) + walker(2, 100)}).pooled["MOTA"] == mota


def test_an_id_twice_in_a_frame_is_refused(trackeval, tmp_path):
    with pytest.raises(InputError, match="same ID"):
        score_mot({write_labels(tmp_path / "a", walker(1, 0)): walker(1, 0) + walker(1, 50)})


@pytest.mark.parametrize("seed", range(5))
def test_j_and_f_follow_the_definitions_of_davis(trackeval, seed):
    field = np.random.default_rng(seed).normal(size=(2, 9, 12))
    true, found = (
        cv2.resize(each, (320, 240)) > 0.4 for each in (field[0], field[0] + field[1] / 4)
    )
    edges = [np.argwhere(trackeval.metrics.JAndF._seg2bmap(mask)) for mask in (true, found)]
    near = np.linalg.norm(edges[0][:, None] - edges[1], axis=2) <= math.ceil(0.008 * 400)
    recall, precision = near.any(axis=1).mean(), near.any(axis=0).mean()
    scores = davis.score_from_first_mask([true * 1] * 3, [found * 1] * 3)
    assert scores[0] == pytest.approx(
        [(true & found).sum() / (true | found).sum(), 2 * precision * recall / (precision + recall)]
    )


def test_from_a_first_mask_ids_must_agree_and_the_ends_do_not_count():
    truths = [squares(1, 2, 3)] * 2 + [squares(1, 2)] * 2
    results = [squares(), squares(1, 9, 3), squares(1, 2), squares()]
    assert davis.score_from_first_mask(truths, results).tolist() == [[1, 1], [0.5, 0.5], [1, 1]]
    with pytest.raises(InputError, match="frame 3 has no result"):
        davis.score_from_first_mask(truths, results[:3])


def test_without_a_prompt_any_ids_match_and_void_pixels_are_free():
    truths = [squares(1, 2, 255, 3)] * 2
    assert davis.score_without_prompt(truths, [squares(8, 7, 7, 0, 5)] * 2).tolist() == [
        [1, 1],
        [1, 1],
        [0, 0],
    ]
    assert not davis.score_without_prompt(truths, [squares()] * 2).any()


def test_only_the_largest_twenty_proposals_count():
    crowd = squares(1)
    crowd[41:] = np.arange(crowd.shape[1]) // 16 + 2
    assert davis.score_without_prompt([squares(1)], [crowd]).tolist() == [[1, 1]]
    crowd[10:20, :16] = 0
    assert davis.score_without_prompt([squares(1)], [crowd])[0, 0] == 0


def test_pooling_weighs_objects_alike():
    report = davis.report_of({"a": np.ones((3, 2)), "b": np.array([[0.2, 0.6]])})
    assert report.pooled == pytest.approx({"J&F": 85, "J": 80, "F": 90, "objects": 4})
    assert report.table().splitlines()[2].split() == ["b", "40.0", "20.0", "60.0", "1"]


def test_motchallenge_layouts(tmp_path):
    folder = write_labels(tmp_path / "train" / "MOT17-02", walker(1, 0))
    for root in (tmp_path, tmp_path / "train", folder):
        assert find_box_sequences(root) == {"MOT17-02": folder}
    assert find_box_sequences(tmp_path, "test") == {}


@pytest.mark.parametrize(
    ("year", "listing", "value"),
    [
        ("2017", "dog\n", 1),
        ("480p", "/JPEGImages/480p/dog/00000.jpg /Annotations/480p/dog/00000.png \n", 255),
    ],
)
def test_davis_layouts(tmp_path, year, listing, value):
    for folder in ("JPEGImages/480p/dog", "JPEGImages/480p/cat", "Annotations/480p/dog"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "ImageSets" / year).mkdir(parents=True)
    (tmp_path / "ImageSets" / year / "val.txt").write_text(listing)
    label = PIL.Image.fromarray(squares(value).astype(np.uint8))
    label.save(tmp_path / "Annotations/480p/dog/00000.png")
    ((name, sequence),) = find_mask_sequences(tmp_path).items()
    assert (name, sequence.frames) == ("dog", tmp_path / "JPEGImages/480p/dog")
    assert np.array_equal(list(sequence.truths()), [squares(1)])


def test_choosing_sequences():
    names = ["MOT17-02", "MOT17-11", "TUD"]
    assert select_names(names, []) == names
    assert select_names(names, ["TUD", "*-1?"]) == names[1:]
    with pytest.raises(InputError, match="no sequence matches 'PETS'"):
        select_names(names, ["PETS"])
