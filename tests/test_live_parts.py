"""The logic inside live sources: time, joining RTP payloads, and webcams' options."""

from itertools import pairwise

import av
import numpy as np
import pytest
from av.device import DeviceInfo
from hypothesis import given, settings
from hypothesis import strategies as st

from footage import noise, write_video
from masktrail import InputError
from masktrail.sources.live.access_units import START_CODE, SYNTAXES, whole_frames
from masktrail.sources.live.address import Webcam
from masktrail.sources.live.clock import LiveClock
from masktrail.sources.live.settings import FeedSettings
from masktrail.sources.live.webcam import Device, find_device

FULL = 100  # bytes in a fragment


@settings(derandomize=True)
@given(st.lists(st.tuples(st.none() | st.floats(-1e5, 1e5), st.floats(0, 9)), min_size=1))
def test_live_time_rises_and_keeps_near_the_real_steps_whatever_the_stamps(frames):
    clock = LiveClock()
    stamps, gaps = zip(*frames, strict=True)
    times = [clock.time_of(*frame) for frame in zip(stamps, np.cumsum(gaps), strict=True)]
    assert times[0] == 0
    assert all(earlier < later for earlier, later in pairwise(times))
    assert np.diff(times) == pytest.approx(gaps[1:], abs=1.001)


def test_stamps_count_over_jitter_and_a_hold_up_counts_once():
    clock = LiveClock()
    stamps = np.arange(100) / 10
    arrivals = stamps + np.random.default_rng(0).uniform(0, 0.02, 100)
    arrivals[30:60] = 6 + np.arange(30) / 1e4
    times = [clock.time_of(500 + stamp, at) for stamp, at in zip(stamps, arrivals, strict=True)]
    assert times[:30] == pytest.approx(stamps[:30])
    assert times[60:] == pytest.approx(stamps[60:], abs=0.05)
    clock.restart()
    assert clock.time_of(510.5, arrivals[-1] + 0.3) == pytest.approx(times[-1] + 0.3)


@pytest.fixture
def join(tmp_path):
    """Cuts frames, given as their slices' sizes, as a sender would, and joins them again."""
    with av.open(write_video(tmp_path / "a.mp4", noise(1))) as container:

        def run(frames, cut=lambda size: FULL):
            sent, wholes = [], []

            def payloads():
                for number, sizes in enumerate(frames):
                    wholes.append(b"")
                    for place, size in enumerate(sizes):
                        header = bytes([0x41 if number % 20 else 0x65, 0x40 if place else 0x80])
                        unit = START_CODE + header + b"x" * size
                        wholes[-1] += unit
                        for start in range(0, len(unit), step := cut(len(unit))):
                            packet = av.Packet(unit[start : start + step])
                            packet.stream, packet.pts = container.streams[0], number
                            packet.time_base = container.streams[0].time_base
                            sent.append(number)
                            yield packet

            joined = [
                (bytes(p), sent[-1] - p.pts) for p in whole_frames(payloads(), SYNTAXES["h264"])
            ]
            return wholes, *map(list, zip(*joined, strict=True))

        yield run


@pytest.mark.parametrize("slices", [1, 3])
def test_a_regular_senders_frames_end_without_waiting_for_the_next(join, slices):
    sizes = np.random.default_rng(0).integers(1, 500, (200, slices))
    wholes, joined, delays = join(sizes)
    assert joined == wholes
    looks_cut_off = (sizes[:, -1] + 5) % FULL >= FULL - 9
    assert delays[25:-1] == looks_cut_off[25:-1].tolist()


def test_a_sender_that_cuts_evenly_is_never_second_guessed(join):
    sizes = np.random.default_rng(0).integers(1, 900, (200, 1))
    wholes, joined, delays = join(sizes, cut=lambda size: -(-size // -(-size // FULL)))
    assert joined == wholes
    assert set(delays[:-1]) == {1}


def test_a_sender_that_changes_its_ways_costs_one_frame(join):
    wholes, joined, _ = join([[250]] * 30 + [[250, 250]] * 30 + [[250] * 3] * 30)
    assert joined[:30] + joined[32:] == wholes[:30] + wholes[31:]


def test_webcam_options_have_the_names_that_each_systems_driver_takes(monkeypatch):
    devices = [
        DeviceInfo("@mic", "Microphone (C920)", False, ["audio"]),
        DeviceInfo("@built-in", "Integrated Camera", False, ["video"]),
        DeviceInfo("@c920", "HD Pro Webcam C920", False, ["video"]),
    ]
    monkeypatch.setattr(av, "enumerate_input_devices", lambda format: devices)
    mode = FeedSettings(size="1280x720", rate=15, pixel_format="nv12")
    common = {"video_size": "1280x720", "framerate": "15", "probesize": "32"}
    assert find_device(Webcam(1), mode, "darwin") == Device(
        "avfoundation", "1:none", common | {"pixel_format": "nv12"}
    )
    assert find_device(Webcam(0), FeedSettings(), "darwin").options["framerate"] == "30"
    for choice in (1, "c920"):
        assert find_device(Webcam(choice), mode, "win32") == Device(
            "dshow", "video=@c920", common | {"pixel_format": "nv12", "rtbufsize": "64M"}
        )
    with pytest.raises(InputError, match=r"no camera 2 \(cameras found: 'Integrated Camera', 'HD"):
        find_device(Webcam(2), mode, "win32")
    devices = [DeviceInfo(f"/dev/{n}", "C920", False, []) for n in ("vbi0", "video10", "video2")]
    assert find_device(Webcam("c920"), mode, "linux") == Device(
        "v4l2", "/dev/video2", common | {"input_format": "nv12"}
    )
