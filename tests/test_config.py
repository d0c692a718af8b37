from pathlib import Path

import pytest

from masktrail import Config, InputError, load_config
from masktrail.config import PRESETS, parse_overrides


def test_the_default_preset_is_the_defaults():
    assert load_config() == Config()


@pytest.mark.parametrize("preset", sorted(path.stem for path in PRESETS.glob("*.yaml")))
def test_every_preset_loads(preset):
    assert isinstance(load_config(preset), Config)


def test_overrides_beat_the_file_and_short_forms_beat_both(tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text("precision: fp32\nclasses: [cat]\ntracks:\n  lost_for: 1\n  max_objects: 7\n")
    config = load_config(
        path, {"tracks.lost_for": 2, "classes": "dog"}, classes="car, bus", detector=Path("y.onnx")
    )
    assert (config.precision, config.tracks.max_objects, config.tracks.lost_for) == ("fp32", 7, 2)
    assert (config.classes, config.detector.name) == (("car", "bus"), "y.onnx")


def test_a_config_can_be_the_base_of_another():
    base = load_config("default", {"tracks.max_objects": 7})
    changed = load_config(base, {"tracks": {"lost_for": 2}})
    assert (changed.tracks.max_objects, changed.tracks.lost_for) == (7, 2)
    assert load_config(base) == base


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(tmp_path, encoding):
    path = tmp_path / "mine.yaml"
    path.write_bytes("frame_rate: 12.5\r\nmasks:\r\n\r\ntracks.lost_for: 3\r\n".encode(encoding))
    assert load_config(path) == load_config("default", {"frame_rate": 12.5, "tracks.lost_for": 3})


def test_values_from_the_command_line_get_their_types():
    overrides = parse_overrides(["tracks.lost_for=1e-1", "detector.name=none", "classes=[a, b]"])
    config = load_config("default", overrides)
    assert (config.tracks.lost_for, config.detector.name) == (0.1, "none")
    assert config.classes == ("a", "b")
    with pytest.raises(InputError, match="KEY=VALUE"):
        parse_overrides(["precision"])


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"precison": "fp32"}, "did you mean 'precision'"),
        ({"track.lost_for": 1}, "did you mean 'tracks.lost_for'"),
        ({"lost_for": 1}, "did you mean 'tracks.lost_for'"),
        ({"detector": "detr"}, "detector is a section.*detector.name"),
        ({"precision": "int4"}, "precision can't be 'int4'.*fp32"),
        ({"frame_rate": 0}, "frame_rate can't be 0"),
        ({"frame_rate": float("nan")}, "frame_rate can't be nan"),
        ({"classes": ","}, "classes can't be"),
        ({"classes": [0]}, "classes can't be"),
    ],
)
def test_a_bad_setting_is_named(overrides, message):
    with pytest.raises(InputError, match=message):
        load_config("default", overrides)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tracks:\n\tlost_for: 1", "line 2"),
        ("- person", "key: value"),
        ("trakcs: {lost_for: 1}", "mine.yaml: unknown setting 'trakcs'; did you mean 'tracks'"),
    ],
)
def test_a_bad_file_is_named(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_config(tmp_path / "mine.yaml")


def test_unknown_presets_and_missing_files():
    with pytest.raises(InputError, match="did you mean 'default'"):
        load_config("defualt")
    with pytest.raises(InputError, match=r"missing\.yaml: No such file"):
        load_config("missing.yaml")
