"""The programs in examples/, run as their docstrings say."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

from footage import write_video
from masktrail import InputError, read_frames
from scenes import ball_frame, ball_row, iou

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"


def run(name, *arguments):
    command = [sys.executable, EXAMPLES / name, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_counting_people(tmp_path, demo_frames):
    pytest.importorskip("supervision")
    lines = run("count_people.py", write_video(tmp_path / "walk.mp4", demo_frames[32:46]))
    assert re.fullmatch(r"[\d.]+ s: person \d+ went left; 1 so far\n", lines)


def test_cutting_an_object_out_of_a_video(tmp_path):
    frames, masks = zip(*(ball_frame(100 + 6 * number) for number in range(6)), strict=True)
    write_video(tmp_path / "my ball.mov", frames)
    run("cut_out.py", tmp_path / "my ball.mov", tmp_path / "cut", *ball_row(100)[:4])
    for path, mask in zip(sorted(tmp_path.glob("cut/*.png")), masks, strict=True):
        picture = np.asarray(PIL.Image.open(path))
        assert iou(picture[..., 3] > 0, mask) > 0.8
        assert picture[mask].mean(axis=0)[:3].argmax() == 0  # the ball is red


def test_a_detector_of_ones_own(tmp_path, demo_frames):
    write_video(tmp_path / "walk.mp4", demo_frames[:10])
    lines = run("own_detector.py", tmp_path / "walk.mp4", tmp_path / "last.jpg")
    assert len(re.findall(r"frame 9: upright \d+ has \d{3,} pixels", lines)) >= 2
    assert PIL.Image.open(tmp_path / "last.jpg").size == (768, 576)


def test_frames_are_read_with_their_times(demo_frames):
    frames = list(read_frames("demo"))
    assert [time for _, time in frames] == pytest.approx(np.arange(len(demo_frames)) / 10)
    assert np.abs(frames[7][0].astype(int) - demo_frames[7]).mean() < 2
    with pytest.raises(InputError, match="live source"):
        read_frames("-")
    with pytest.raises(InputError, match=r"missing\.mp4"):
        read_frames("missing.mp4")
