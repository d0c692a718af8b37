"""What `masktrail train` checks before its hours of work."""

import pytest

from footage import noise, write_video
from masktrail import InputError
from masktrail_export.chain import train_all


def test_data_with_no_held_out_frame_is_refused_at_once(tmp_path):
    for name in ("davis/train/bear", "mot-train/MOT16-11a"):
        (tmp_path / name).mkdir(parents=True)
        write_video(tmp_path / name / "video.mp4", noise(3))
    with pytest.raises(InputError, match=r"never sees.*flamingo"):
        train_all(tmp_path, tmp_path / "work", 1, None)
    assert not (tmp_path / "work").exists()
