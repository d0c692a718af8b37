"""Videos as phones, recorders and editors write them."""

import struct
import threading
from contextlib import closing
from dataclasses import replace
from fractions import Fraction

import av
import numpy as np
import PIL.Image
import pytest

from footage import noise, result_of, write_video
from masktrail import InputError
from masktrail.outputs.behind import WriteBehind
from masktrail.outputs.video import VideoWriter
from masktrail.sources.clock import Clock
from masktrail.sources.select import open_source

COLOUR = (30, 120, 220)
X265 = {"x265-params": "log-level=none:pools=none:frame-threads=1", "preset": "ultrafast"}


def flat(colour=COLOUR, count=1, size=(64, 96), **conversion):
    image = np.full((*size, 3), colour, np.uint8)
    pictures = (av.VideoFrame.from_ndarray(image, "bgr24") for _ in range(count))
    return [picture.reformat(**{"format": "yuv420p"} | conversion) for picture in pictures]


def add_track(container, pictures, codec="libx264", options=None, rate=10, **tags):
    stream = container.add_stream(codec, rate, dict(options or {}))
    stream.codec_context.width, stream.codec_context.height = pictures[0].width, pictures[0].height
    stream.codec_context.pix_fmt = pictures[0].format.name
    for name, value in tags.items():
        setattr(stream.codec_context, name, value)
    return stream


def fill(container, stream, pictures, first=0):
    for index, picture in enumerate(pictures, first):
        picture.pts, picture.time_base = index, 1 / Fraction(stream.codec_context.framerate)
        container.mux(stream.encode(picture))
    container.mux(stream.encode())


def encode(path, pictures, *arguments, first=0, **tags):
    with av.open(str(path), "w") as container:
        fill(container, add_track(container, pictures, *arguments, **tags), pictures, first)
    return path


def first_image(path):
    return next(iter(open_source(path))).image


def set_matrix(path, matrix):
    content = bytearray(path.read_bytes())
    place = content.index(b"tkhd") + 44  # the track's display matrix
    a, b, c, d = (value << 16 for value in matrix)
    content[place : place + 20] = struct.pack(">5i", a, b, 0, c, d)
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("matrix", "shown"),
    [
        ((0, 1, -1, 0), lambda image: np.rot90(image, -1)),
        ((0, -1, 1, 0), np.rot90),
        ((-1, 0, 0, -1), lambda image: np.rot90(image, 2)),
        ((-1, 0, 0, 1), np.fliplr),
        ((1, 0, 0, -1), np.flipud),
        ((0, 1, 1, 0), lambda image: image.swapaxes(0, 1)),
        ((0, -1, -1, 0), lambda image: np.rot90(image, 2).swapaxes(0, 1)),
    ],
)
def test_rotation_and_mirror_tags_are_applied(tmp_path, matrix, shown):
    path = write_video(tmp_path / "phone.mp4", noise(2))
    expected = shown(first_image(path))
    set_matrix(path, matrix)
    assert np.array_equal(first_image(path), expected)
    assert open_source(path).size == expected.shape[:2]


def test_a_turn_that_only_the_first_picture_states_holds_for_all(tmp_path):
    path = encode(tmp_path / "a.h264", flat(count=4))
    content = path.read_bytes()
    quarter_turn = bytes.fromhex("00000001 06 2f 03 080009 80")  # H.264's orientation message
    place = content.index(bytes.fromhex("000001 65"))
    path.write_bytes(content[:place] + quarter_turn + content[place:])
    assert [frame.image.shape for frame in open_source(path)] == [(96, 64, 3)] * 4


@pytest.mark.parametrize(
    ("name", "codec", "options", "layout"),
    [
        ("a.mov", "libx265", X265, "yuv420p10le"),
        ("a.mp4", "libx265", X265, "gray"),
        ("a.webm", "libvpx-vp9", {"deadline": "realtime"}, "yuv420p"),
        ("a.mp4", "libsvtav1", {"preset": "12", "svtav1-params": "lp=1"}, "yuv420p"),
        ("a.avi", "mjpeg", {}, "yuvj422p"),
        ("a.avi", "libx264", {"x264-params": "bframes=3:b-adapt=0"}, "yuv420p"),
        ("a.h264", "libx264", {}, "yuv420p"),
        ("a.h265", "libx265", X265, "yuv420p"),
    ],
)
def test_codecs_give_their_frames_in_order_and_on_time(
    tmp_path, caplog, name, codec, options, layout
):
    if codec not in av.codecs_available:
        pytest.skip(f"this build of PyAV has no {codec}")
    greys = list(range(20, 240, 20))
    pictures = [flat(grey, format=layout)[0] for grey in greys]
    frames = list(open_source(encode(tmp_path / name, pictures, codec, options)))
    assert [frame.image.mean() for frame in frames] == pytest.approx(greys, abs=6)
    assert [frame.time for frame in frames] == pytest.approx(np.arange(len(greys)) / 10)
    assert not caplog.records


def test_a_bare_stream_without_a_rate_has_that_of_the_settings(tmp_path):
    path = encode(tmp_path / "a.mjpeg", flat(count=3, format="yuvj420p"), "mjpeg")
    assert [frame.time for frame in open_source(path, frame_rate=2)] == [0, 0.5, 1]


@pytest.mark.parametrize("colour_range", [1, 2])
@pytest.mark.parametrize(("matrix", "tag"), [("itu709", 1), ("itu601", 6), ("itu601", 10)])
def test_colour_matrices_and_ranges(tmp_path, matrix, tag, colour_range):
    """FFmpeg can't convert from matrix 10, which then counts as no tag."""
    pictures = flat(dst_colorspace=matrix, dst_color_range=colour_range)
    path = encode(tmp_path / "a.mp4", pictures, colorspace=tag, color_range=colour_range)
    assert first_image(path)[30, 30].tolist() == pytest.approx(COLOUR, abs=4)


@pytest.mark.parametrize(
    ("curve", "signals"), [(16, (0, 0.38, 0.58, 0.75)), (18, (0, 0.38, 0.75, 1))]
)
def test_hdr_looks_as_on_an_ordinary_screen(tmp_path, curve, signals):
    """The signals are BT.2408's for black, a grey card and white, and that for 1000 nits."""
    pictures = [flat(round(255 * signal), format="yuv420p10le")[0] for signal in signals]
    path = encode(tmp_path / "a.mkv", pictures, "libx265", X265, color_trc=curve, color_primaries=9)
    greys = [frame.image.mean() for frame in open_source(path)]
    assert greys == pytest.approx([0, 108, 232, 251], abs=7)


def test_interlaced_video_has_no_combs(tmp_path):
    image = np.zeros((64, 96, 3), np.uint8)
    image[0::2, :32] = image[1::2, 32:64] = 255  # a bar that moved between the fields
    picture = av.VideoFrame.from_ndarray(image, "bgr24").reformat(format="yuv420p")
    path = encode(tmp_path / "a.mp4", [picture], "libx264", {"x264-params": "tff=1"})
    shown = first_image(path)
    assert shown[:, :30].min() > 230
    assert shown[:, 34:].max() < 25


def test_the_default_track_is_read_and_longer_sound_is_no_truncation(tmp_path, caplog):
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        sound = container.add_stream("pcm_s16le", 8000, layout="mono")
        preview, main = flat(size=(16, 16)), flat(count=5)
        tracks = add_track(container, preview), add_track(container, main)
        tracks[1].disposition = av.stream.Disposition.default.value
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 16_000), np.int16), "s16", "mono")
        silence.sample_rate, silence.pts = 8000, 0
        container.mux(sound.encode(silence))
        fill(container, tracks[0], preview)
        fill(container, tracks[1], main)
    assert [frame.image.shape for frame in open_source(tmp_path / "a.mkv")] == [(64, 96, 3)] * 5
    assert not caplog.records


def test_an_edit_list_hides_what_was_trimmed(tmp_path, caplog):
    pictures = [flat(8 * index)[0] for index in range(30)]
    path = encode(tmp_path / "a.mp4", pictures, "libx264", {"g": "5", "bf": "0"}, first=-22)
    source = open_source(path)
    frames = list(source)
    assert source.length == len(frames) == 8
    assert (frames[0].time, frames[0].image.mean()) == pytest.approx((0, 8 * 22), abs=3)
    assert not caplog.records


def test_an_unfinished_mp4_is_explained(tmp_path):
    path = encode(tmp_path / "a.mp4", flat(count=5))
    path.write_bytes(path.read_bytes().partition(b"moov")[0][:-4])
    with pytest.raises(InputError, match="no valid index"):
        open_source(path)


def test_a_title_need_not_be_utf8(tmp_path):
    with av.open(str(tmp_path / "a.avi"), "w") as container:
        container.metadata["title"] = "cafe of old"
        pictures = flat(count=3)
        fill(container, add_track(container, pictures, "mpeg4"), pictures)
    saved = (tmp_path / "a.avi").read_bytes()
    assert b"cafe of old" in saved
    (tmp_path / "a.avi").write_bytes(saved.replace(b"cafe of old", "café of old".encode("latin-1")))
    assert len(list(open_source(tmp_path / "a.avi"))) == 3


def test_a_single_image_is_no_pattern(tmp_path):
    PIL.Image.new("L", (8, 6)).save(tmp_path / "100%d.jpg")
    assert [frame.image.shape for frame in open_source(tmp_path / "100%d.jpg")] == [(6, 8, 3)]


@pytest.mark.parametrize("average_rate", [0.1, 2, 60])
def test_a_repeated_stamp_shifts_no_later_frame(average_rate):
    """A screen recording comes in bursts, so its average rate says little."""
    stamps = [0, 1 / 60, 2 / 60, 2 / 60, *(np.arange(3, 20) / 60), 30]
    clock = Clock(average_rate)
    times = [clock.time_of(stamp) for stamp in stamps]
    assert times[:3] + times[6:] == pytest.approx(stamps[:3] + stamps[6:])
    assert (np.diff(times) > 0).all()


def save_video(source, path):
    with closing(WriteBehind(VideoWriter(path, source.frame_rate, source.pixel_aspect))) as writer:
        for frame in source:
            nothing = result_of(np.zeros(source.size, np.int32), frame.index, frame.time)
            writer.write(replace(nothing, image=frame.image))
    return open_source(path)


@pytest.mark.parametrize("is_turned", [False, True])
def test_the_saved_video_keeps_the_shape_of_wide_pixels(tmp_path, is_turned):
    path = encode(tmp_path / "wide.mp4", flat(count=2), sample_aspect_ratio=Fraction(2))
    if is_turned:
        set_matrix(path, (0, 1, -1, 0))
    source = open_source(path)
    saved = save_video(source, tmp_path / "saved.mp4")
    expected = ((96, 64), (192, 64)) if is_turned else ((64, 96), (64, 192))
    assert (source.size, saved.size) == expected
    assert {frame.pixel_aspect for frame in source} == {0.5 if is_turned else 2}


@pytest.mark.parametrize("ending", [".mp4", ".mkv", ".webm"])
def test_the_saved_video_keeps_the_timing_of_a_screen_recording(tmp_path, caplog, ending):
    times = [0, 0.016, 0.033, 40, 40.016, 90]
    source = open_source(write_video(tmp_path / "screen.mp4", noise(len(times)), times))
    saved = save_video(source, tmp_path / f"saved{ending}")
    assert [frame.time for frame in saved] == pytest.approx(times, abs=0.001)
    assert not caplog.records


def test_a_failure_behind_is_raised_and_an_abandoned_source_leaves_no_thread(tmp_path):
    before = set(threading.enumerate())
    frames = iter(open_source("demo"))
    writer = WriteBehind(VideoWriter(tmp_path / "a.mp4", 10))
    writer.write(replace(result_of(np.zeros((8, 8), np.int32)), image=None))
    with pytest.raises(InputError, match="no image"):
        writer.close()
    next(frames)
    del frames
    assert set(threading.enumerate()) <= before
