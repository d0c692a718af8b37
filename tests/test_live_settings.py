"""Addresses, names, secrets and settings of live sources. Nothing here connects anywhere."""

import subprocess
import sys
from urllib.parse import quote, unquote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from masktrail import InputError
from masktrail.sources.live.address import StandardInput, Url, Webcam, live_address
from masktrail.sources.live.secrets import redact
from masktrail.sources.live.select import is_live
from masktrail.sources.live.settings import CameraSettings, FeedSettings
from masktrail.sources.select import open_source, source_name

AWKWARD = [*"@:/#?%&=+ '\"\\[].", "%40", "%2f", "é"]
# Every stretch of a password has a Z in it, and nothing else in these tests has.
passwords = st.lists(st.sampled_from(AWKWARD), max_size=6).map(lambda marks: f"Z{'Z'.join(marks)}Z")


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("rtsp://me:secret@10.0.0.5:554/Channels/101", "10.0.0.5-554-Channels-101"),
        ("RTSP://nvr/cam?channel=2&token=secret", "nvr-cam-channel-2"),
        ("rtsp://nvr/user=me&password=secret&channel=1.sdp", "nvr"),
        ("rtsps://nvr:7441/secretsecret1234?enableSrtp", "nvr-7441"),
        ("http://[::1]:80/../a%20b#secret", "1-80"),
        ("http://cam.invalid/video?token=se@secret", "cam.invalid-video"),
        (0, "camera0"),
        ("12", "camera12"),
        ("/dev/video2", "video2"),
        ("camera:HD Pro (046d:082d)", "HD-Pro-046d-082d"),
        ("-", "stdin"),
    ],
)
def test_live_sources_have_plain_names_and_are_refused_where_a_file_is_needed(source, name):
    assert is_live(source, FeedSettings())
    assert source_name(source) == name
    with pytest.raises(InputError, match="is a live source") as refusal:
        open_source(source)
    assert "secret" not in str(refusal.value) + redact(f"can't open {source!r}")


def test_files_are_live_only_when_replayed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "0").touch()
    for source in ("0", "demo", "missing.mp4", "C:/videos/a.mp4", tmp_path):
        assert not is_live(source, FeedSettings())
        assert is_live(source, FeedSettings(replay=True))
    assert live_address(0) == live_address("camera:0") == Webcam(0)
    assert live_address("-") == StandardInput()


@settings(derandomize=True, max_examples=300)
@given(passwords, st.booleans())
def test_a_password_shows_nowhere_whether_or_not_it_is_escaped(password, escaped):
    url = f"rtsp://me:{quote(password, safe='') if escaped else password}@cam.invalid:554/live"
    message = redact(f"[Errno 5] I/O error: {url!r}; then {url} failed")
    assert "Z" not in f"{message} {live_address(url)!r} {source_name(url)}"
    if escaped:
        assert message.count("rtsp://cam.invalid:554/live") == 2
        assert unquote(Url.parse(url).login) == f"me:{password}"


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("rtsp://me:p@s:s/w#o?r%d@cam/1", "rtsp://me:p%40s%3As%2Fw%23o%3Fr%25d@cam/1"),
        ("rtsp://me:12/34@cam", "rtsp://me:12%2F34@cam"),
        ("rtsp://me@home.invalid:a%40b@cam/1", "rtsp://me%40home.invalid:a%40b@cam/1"),
        (" HTTP://cam.invalid:80/v?to=a@b\n", "http://cam.invalid:80/v?to=a@b"),
        ("http://me:pw@10.0.0.5/a@b", "http://me:pw@10.0.0.5/a@b"),
    ],
)
def test_logins_are_escaped_once(typed, meant):
    assert Url.parse(typed).reveal() == Url.parse(meant).reveal() == meant


@pytest.mark.parametrize(
    "text",
    ["can't read C:/videos/a long name.mp4 at 12:30", "see http://127.0.0.1:8000/metrics.", "a@b"],
)
def test_harmless_text_is_left_alone(text):
    assert redact(text) == text


def test_a_cameras_password_comes_from_the_environment_as_it_is(monkeypatch):
    camera = CameraSettings(name="gate", source="rtsp://cam/1", user="me", password_env="GATE")
    monkeypatch.delenv("GATE", raising=False)
    with pytest.raises(InputError, match="variable GATE, which is not set"):
        camera.address()
    monkeypatch.setenv("GATE", "a%40/b")
    assert live_address(camera.address()).reveal() == "rtsp://me:a%2540%2Fb@cam/1"


def test_a_camera_shows_no_password_and_survives_a_dump():
    camera = CameraSettings(name=1, source="rtsp://me:secret@cam/1", feed={"transport": "udp"})
    assert "secret" not in f"{camera} {camera!r} {camera.model_dump()} {camera.model_dump_json()}"
    again = CameraSettings.model_validate(camera.model_dump(exclude_unset=True))
    assert again.address() == "rtsp://me:secret@cam/1"
    own = again.feed_settings(FeedSettings(frozen_after=9))
    assert (own.transport, own.frozen_after) == ("udp", 9)
    assert CameraSettings(name="desk", source=0).address() == "0"


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"password": "secret"}, "named by password_env"),
        ({"user": "me", "password_env": "secret"}, "name of an environment variable"),
        ({"password_env": "GATE"}, "needs a user"),
        ({"user": "me"}, "not both"),
        ({"user": "me", "source": 0}, "only with a source that is a URL"),
        ({"name": "../up"}, "name has up to"),
        ({"feed": {"size": "HD"}}, "WIDTHxHEIGHT"),
        ({"watch": [[[0, 0], [640, 0], [0, 480]]]}, "from 0 to 1"),
        ({"watch": [[[0, 0], [1, 1]]]}, "three points"),
        ({"ignore": [[[0, 0], [0.5, 0.5], [1, 1]]]}, "one line"),
    ],
)
def test_bad_cameras_are_refused_without_their_password(values, message):
    with pytest.raises(ValidationError, match=message) as refusal:
        CameraSettings.model_validate({"name": "a", "source": "rtsp://me:secret@cam"} | values)
    assert "secret" not in str(refusal.value)


def test_the_settings_load_no_video_library():
    check = "import sys, masktrail.sources.live.settings; print({'av', 'cv2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "set()\n"
