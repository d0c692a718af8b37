import wave
from itertools import pairwise

import av
import cv2
import numpy as np
import PIL.Image
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from footage import noise, write_video
from masktrail import InputError
from masktrail.sources.clock import Clock
from masktrail.sources.id_image import davis_palette, read_id_image
from masktrail.sources.select import open_source


def write_sequence(folder, length=4, rate=5):
    folder.mkdir()
    info = f"\ufeff[Sequence]\r\nimDir=img1\r\nframeRate={rate}\r\nseqLength={length}\r\n"
    (folder / "seqinfo.ini").write_bytes(info.encode())
    return folder


def test_the_demo_clip(demo_frames):
    source = open_source("demo")
    frames = list(source)
    assert (source.name, source.length, source.size) == ("demo", 60, (576, 768))
    assert [frame.index for frame in frames] == list(range(60))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(60) / 10)
    assert np.array_equal(frames[17].image, demo_frames[17])


def test_a_shortened_source_can_be_read_twice_and_warns_of_nothing(caplog):
    source = open_source("demo", max_frames=3)
    assert source.length == len(list(source)) == len(list(source)) == 3
    assert not caplog.records


@pytest.mark.parametrize("ending", [".mp4", ".mkv", ".ts"])
def test_uneven_times_are_kept(tmp_path, caplog, ending):
    path = write_video(tmp_path / f"a{ending}", noise(5), [2, 2.1, 2.15, 3, 3.1])
    assert [f.time for f in open_source(path)] == pytest.approx([0, 0.1, 0.15, 1, 1.1])
    assert not caplog.records


def test_joined_recordings_keep_rising_time_and_their_first_size(tmp_path):
    first = write_video(tmp_path / "a.ts", noise(20))
    second = write_video(tmp_path / "b.ts", noise(20, 96, 128))
    first.write_bytes(first.read_bytes() + second.read_bytes())
    frames = list(open_source(first))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(40) / 10)
    assert {frame.image.shape for frame in frames} == {(48, 64, 3)}


@settings(derandomize=True)
@given(st.lists(st.none() | st.floats(-1e5, 1e5), min_size=1))
def test_time_starts_at_zero_and_rises_whatever_the_stamps(stamps):
    clock = Clock(25)
    times = [clock.time_of(stamp) for stamp in stamps]
    assert times[0] == 0
    assert all(earlier < later for earlier, later in pairwise(times))


@pytest.mark.parametrize(
    ("codec", "layout", "colour_range"),
    [("mjpeg", "yuvj420p", 2), ("libvpx-vp9", "yuv420p", 2), ("ffv1", "yuv420p10le", 1)],
)
def test_colours_are_right_in_other_pixel_formats(tmp_path, codec, layout, colour_range):
    colour = (30, 120, 220)
    picture = av.VideoFrame.from_ndarray(np.full((33, 47, 3), colour, np.uint8), "bgr24")
    with av.open(tmp_path / "a.mkv", "w") as container:
        stream = container.add_stream(codec, 10, width=47, height=33, pix_fmt=layout)
        stream.codec_context.color_range = colour_range
        container.mux(stream.encode(picture.reformat(format=layout, dst_color_range=colour_range)))
        container.mux(stream.encode())
    (frame,) = open_source(tmp_path / "a.mkv")
    assert frame.image.shape == (33, 47, 3)
    assert frame.image[16, 20].tolist() == pytest.approx(colour, abs=4)


@pytest.mark.parametrize("ending", [".mp4", ".mkv", ".avi"])
def test_a_truncated_video_gives_what_it_has_and_says_so(tmp_path, caplog, ending):
    path = write_video(tmp_path / f"cut{ending}", noise(40))
    assert len(list(open_source(path))) == 40
    assert not caplog.records
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert 12 < len(list(open_source(path))) < 24
    assert caplog.text.count("is truncated") == 1


def test_a_damaged_stretch_is_passed_over(tmp_path, caplog):
    path = write_video(tmp_path / "damaged.mp4", noise(40))
    content = bytearray(path.read_bytes())
    middle, length = len(content) // 2, len(content) // 10
    content[middle : middle + length] = b"\xff" * length
    path.write_bytes(content)
    frames = list(open_source(path))
    assert 28 < len(frames) < 40
    assert frames[-1].time == pytest.approx(3.9)
    assert "is damaged" in caplog.text


@pytest.mark.parametrize("name", ["12:30.mp4", "café 100%d.mp4", "0"])
def test_awkward_file_names(tmp_path, monkeypatch, name):
    write_video(tmp_path / "a.mp4", noise(3)).rename(tmp_path / name)
    monkeypatch.chdir(tmp_path)
    assert len(list(open_source(name))) == 3


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("empty.mp4", b"", "is empty"),
        ("words.mp4", b"no video here\n" * 99, "can't read .* as a video"),
        ("notes.txt", b"no video here\n" * 999, "video"),
        ("words.jpg", b"no video here\n" * 99, "no frame"),
    ],
)
def test_files_that_are_no_video(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        open_source(tmp_path / name)


def test_sound_missing_files_and_empty_folders(tmp_path):
    with pytest.raises(InputError, match="holds no images"):
        open_source(tmp_path)
    with pytest.raises(InputError, match="does not exist"):
        open_source(tmp_path / "sound.wav")
    with wave.open(str(tmp_path / "sound.wav"), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(8000))
    with pytest.raises(InputError, match="holds no video"):
        open_source(tmp_path / "sound.wav")


@pytest.mark.parametrize(
    "source",
    ["rtsp://me:secret@cam.invalid/1", "http://cam.invalid/?key=secret", "me:secret@cam", 0],
)
def test_live_sources_are_refused_without_their_password(source):
    with pytest.raises(InputError) as refusal:
        open_source(source)
    assert "secret" not in str(refusal.value)


def test_image_folders_are_in_natural_order_without_stray_files(tmp_path):
    for grey, name in enumerate(["1.png", "2.PNG", "10.bmp", "11.png"]):
        PIL.Image.new("L", (8, 6), grey).save(tmp_path / name)
    for stray in ("._1.png", "Thumbs.db", "overlay.mp4"):
        (tmp_path / stray).write_text("stray")
    frames = list(open_source(tmp_path, frame_rate=2))
    assert [(frame.image[0, 0, 2], frame.time) for frame in frames] == [
        (n, n / 2) for n in range(4)
    ]


@pytest.mark.parametrize("as_video", [False, True])
def test_a_sequence_has_the_rate_of_its_info_file(tmp_path, as_video):
    folder = write_sequence(tmp_path / "MOT17-02.v2")
    if as_video:
        write_video(folder / "video.mp4", noise(4), rate=30)
    else:
        (folder / "img1").mkdir()
        for number, image in enumerate(noise(4), 1):
            cv2.imwrite(str(folder / "img1" / f"{number:06}.jpg"), image)
    source = open_source(folder)
    assert (source.name, source.size) == ("MOT17-02.v2", (48, 64))
    assert [frame.time for frame in source] == pytest.approx([0, 0.2, 0.4, 0.6])


def test_a_bad_info_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"seqinfo\.ini: framerate=0"):
        open_source(write_sequence(tmp_path / "a", rate=0))


@pytest.mark.parametrize(
    "text",
    [
        "1,-1,1.5,2,3,4,0.5,-1,-1,-1\n1,-1,9,9,9,9,0.25,-1,-1,-1\n3,-1,5,6,7,8,1,-1,-1,-1\n",
        "\ufeffframe,id,x,y,w,h,conf\r\n3,-1,5,6,7,8,1\r\n\r\n1,-1,9,9,9,9,.25\r\n1,-1,1.5,2,3,4,.5",
        "My detections\n1;-1;1,5;2;3;4;0,5;;\n;;;;\n1;-1;9;9;9;9;0,25\n3;-1;5;6;7;8\n",
        "# saved by numpy\n1e0 -1 1.5 2 3 4 0.5\n1.0 -1 9 9 9 9 0.25\n  3  -1  5  6  7  8  1\n",
        '"1", "-1", "1.5", "2", "3", "4", "0.5"\n1\t-1\t9\t9\t9\t9\t0.25\n3,-1,5,6,7,8,1,person\n',
    ],
)
def test_given_detections_make_every_frame_a_keyframe(tmp_path, text):
    (tmp_path / "det.txt").write_bytes(text.encode())
    folder = write_sequence(tmp_path / "a")
    with pytest.raises(InputError, match="needs --detections"):
        open_source(folder)
    frames = list(open_source(folder, detections=tmp_path / "det.txt"))
    assert [len(frame.detections) for frame in frames] == [2, 0, 1, 0]
    assert frames[0].detections.boxes.tolist() == [[1.5, 2, 4.5, 6], [9, 9, 18, 18]]
    assert frames[0].detections.scores.tolist() == [0.5, 0.25]
    assert frames[2].detections.scores.tolist() == [1]
    assert frames[0].image is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,-1,1,2,3,4,1", "line 1: .*count from 1"),
        ("1,-1,1,2,3,4,1\n2,-1,1,2", "line 2: expected numbers"),
        ("1,-1,1,2,nan,4,1", "line 1: expected numbers"),
        ('1,-1,"1,010",2,3,4,1', "line 1: expected numbers"),
        ("1,-1,1,2,-3,4,1", "negative"),
        ("frame,id,x1,y1,x2,y2,score\n1,-1,1,2,3,4,1", "line 1: the columns must be"),
        ("just some words", "no rows"),
    ],
)
def test_bad_detections_are_named(tmp_path, text, message):
    (tmp_path / "det.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        open_source("demo", detections=tmp_path / "det.txt")


def test_unbounded_scores_become_ranks_and_late_rows_are_reported(tmp_path, caplog):
    rows = [f"1,-1,1,2,3,4,{score}" for score in (-0.4, 3.1, 0.7)] + ["99,-1,1,2,3,4,0"]
    (tmp_path / "det.txt").write_text("\n".join(rows))
    (frame,) = open_source("demo", detections=tmp_path / "det.txt", max_frames=1)
    assert frame.detections.scores.tolist() == [1, 0.75, 0.25]
    assert "ranks" in caplog.text
    assert "up to frame 99" in caplog.text


def test_id_images_of_every_kind(tmp_path):
    ids = np.array([[0, 1, 2], [9, 9, 0]], np.uint8)
    palette = PIL.Image.fromarray(ids)
    palette.putpalette(davis_palette().tobytes())
    grey = PIL.Image.fromarray(ids)
    painted = np.array([[[0, 0, 0], [0, 0, 255], [250, 3, 3]]], np.uint8)
    on_clear = np.array([[[255, 255, 255, 0], [255, 0, 0, 255]]], np.uint8)
    assert davis_palette()[[1, 2, 9]].tolist() == [[128, 0, 0], [0, 128, 0], [192, 0, 0]]
    for image, expected in [
        (palette, ids),
        (palette.convert("RGB"), ids),
        (grey, ids),
        (grey.convert("RGB"), ids),
        (PIL.Image.fromarray(ids > 0), ids > 0),
        (PIL.Image.fromarray(ids.astype(np.uint16) * 1000), ids.astype(int) * 1000),
        (PIL.Image.fromarray(painted), [[0, 1, 2]]),
        (PIL.Image.fromarray(on_clear), [[0, 1]]),
    ]:
        image.save(tmp_path / "ids.png")
        assert np.array_equal(read_id_image(tmp_path / "ids.png"), expected), image.mode


def test_images_that_hold_no_ids(tmp_path):
    PIL.Image.fromarray(noise(1)[0]).save(tmp_path / "photo.png")
    PIL.Image.new("L", (8, 8)).save(tmp_path / "mask.jpg")
    (tmp_path / "words.png").write_text("words")
    messages = {"photo.png": "colours", "mask.jpg": "JPEG", "words.png": "no image", "x": "No such"}
    for name, message in messages.items():
        with pytest.raises(InputError, match=message):
            read_id_image(tmp_path / name)
