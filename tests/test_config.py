import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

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
        ({"labels": ["hat"]}, "need the detector none"),
        ({"labels": {-1: "hat"}}, "by class numbers from 0"),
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
        ("classes: &a [*a]", "counting its aliases"),
        pytest.param("#" * 2**20 + "\n", "larger than the 1 MiB", id="large"),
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


def printed(*arguments):
    command = [sys.executable, "-m", "masktrail", "settings", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout


CAMERAS = """
feed: {transport: udp}
cameras:
  - {name: door, source: "rtsp://admin:LOGIN@door.local/main?token=TOKEN", feed: {timeout: 9}}
  - {name: yard, source: "rtsp://yard.local/1", user: admin, password_env: YARD}
"""


def test_the_printed_settings_load_again_and_hold_no_password(tmp_path, monkeypatch):
    monkeypatch.setenv("YARD", "hunter2")
    mine, again = tmp_path / "mine.yaml", tmp_path / "again.yaml"
    mine.write_text(CAMERAS.replace("LOGIN", "hunter2 /x").replace("TOKEN", "hunter2"))
    text = printed("--config", mine, "--set", "tracks.lost_for=2", "--classes", "dog")
    assert "hunter2" not in text
    again.write_text(text)
    loaded, expected = load_config(again), load_config(mine, {"tracks.lost_for": 2}, classes="dog")
    assert loaded.model_dump(exclude={"cameras"}) == expected.model_dump(exclude={"cameras"})
    door, yard = loaded.cameras
    assert (door.feed_settings(loaded.feed).transport, door.feed.timeout) == ("udp", 9)
    assert yard == expected.cameras[1]


def test_the_schema_takes_good_files_and_refuses_bad_ones():
    jsonschema = pytest.importorskip("jsonschema")
    schema = json.loads(printed("--schema"))
    for text in (CAMERAS, *(path.read_text("utf-8") for path in PRESETS.glob("*.yaml"))):
        jsonschema.validate(yaml.safe_load(text) or {}, schema)
    for bad in ({"trakcs": {}}, {"tracks": {"lost_for": -1}}, {"precision": "int4"}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(bad, schema)


def test_the_manual_describes_every_setting():
    page, manual = printed("--explain"), Path(__file__).parents[1] / "docs/settings.md"
    lacking = [row.split("`")[1] for row in page.splitlines() if row.endswith("|  |")]
    assert lacking == [], "put a docstring under each of these settings"
    assert manual.read_text("utf-8") == page, "run: masktrail settings --explain > docs/settings.md"
