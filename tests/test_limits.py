"""Input past the stated limits is refused before it is unpacked."""

import struct
import tracemalloc
import zlib
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from masktrail import InputError, limits
from masktrail.checks import checked_image
from masktrail.sources import mot_table, text
from masktrail.sources.first_mask import read_first_mask
from masktrail.sources.mot_table import read_mot_table
from masktrail.sources.select import open_source
from masktrail.yaml_text import parse_yaml

ROW = "1,-1,1,2,3,4,1\n"


def png_that_claims(width, height):
    def chunk(kind, content):
        checksum = zlib.crc32(kind + content)
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", checksum)

    header = chunk(b"IHDR", struct.pack(">2I5B", width, height, 8, 0, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(bytes(99)))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"")


def test_the_manual_states_the_limits():
    manual = (Path(__file__).parents[1] / "docs" / "limits.md").read_text("utf-8")
    for name, limit in vars(limits).items():
        if name.startswith("MAX_"):
            assert (f"{limit >> 20:,} MiB" if "BYTES" in name else f"{limit:,}") in manual


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("size", [(16_385, 1), (8193, 8192), (12_000, 12_000), (10**5, 10**5)])
def test_huge_frames(tmp_path, size):
    (tmp_path / "1.png").write_bytes(png_that_claims(*size))
    for refused in (
        lambda: open_source(tmp_path),
        lambda: open_source(tmp_path / "1.png"),
        lambda: read_first_mask(tmp_path / "1.png"),
        lambda: checked_image(np.broadcast_to(np.uint8(0), size)),
    ):
        with pytest.raises(InputError, match="16,384 pixels a side"):
            refused()


@pytest.mark.parametrize("size", [(16_400, 2), (8400, 8400)])
def test_huge_videos(tmp_path, size):
    with av.open(str(tmp_path / "a.mov"), "w") as container:
        stream = container.add_stream("png", 1, {"compression_level": "1"}, pix_fmt="monob")
        stream.codec_context.width, stream.codec_context.height = size
        picture = av.VideoFrame(*size, "monob")
        picture.planes[0].update(bytes(picture.planes[0].buffer_size))
        container.mux([*stream.encode(picture), *stream.encode()])
    with pytest.raises(InputError, match="16,384 pixels a side"):
        open_source(tmp_path / "a.mov")


@pytest.mark.parametrize("name", ["1.png", "seqinfo.ini", "det.txt"])
def test_huge_files(tmp_path, name):
    with (tmp_path / name).open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    source, detections = ("demo", tmp_path / name) if name == "det.txt" else (tmp_path, None)
    with pytest.raises(InputError, match=f"{name} is larger than"):
        open_source(source, detections=detections)


@pytest.mark.parametrize(
    ("line", "count", "message"),
    [
        ("1e15,-1,1,2,3,4,1\n", 1, "line 2: frame numbers go up to"),
        ("2,-1,1e39,2,3,4,1\n", 1, "line 2: coordinates go up to"),
        (ROW, limits.MAX_DETECTIONS, "detections in frame 1"),
        ("1,", limits.MAX_LINE_LENGTH, "a line of more than"),
    ],
)
def test_huge_detections(tmp_path, line, count, message):
    (tmp_path / "det.txt").write_text(ROW + line * count)
    with pytest.raises(InputError, match=message):
        open_source("demo", detections=tmp_path / "det.txt")


def test_too_many_rows_and_frames(tmp_path, monkeypatch):
    monkeypatch.setattr(mot_table, "MAX_ROWS", 9)
    (tmp_path / "det.txt").write_text(ROW * 10)
    with pytest.raises(InputError, match="more than the 9 rows"):
        read_mot_table(tmp_path / "det.txt")
    (tmp_path / "seqinfo.ini").write_text(f"[Sequence]\nseqLength={10**12}")
    with pytest.raises(InputError, match=f"seqlength.*{limits.MAX_FRAME_NUMBER}"):
        open_source(tmp_path)


def test_yaml_that_grows_without_end():
    levels = [f"- &a{n + 1} [{f'*a{n}, ' * 9}]" for n in range(12)]
    for content in ("\n".join(["- &a0 x", *levels]), "&a [*a]"):
        with pytest.raises(InputError, match="counting its aliases"):
            parse_yaml(content, "a.yaml")
    with pytest.raises(InputError, match="too deeply"):
        parse_yaml("- " * 5000, "a.yaml")


def test_yaml_may_share_values_and_a_repeated_key_is_pointed_out(caplog):
    shared = parse_yaml("a: &a {x: 1, y: 1}\nb: {<<: *a, y: 2}", "a.yaml")
    assert shared == {"a": {"x": 1, "y": 1}, "b": {"x": 1, "y": 2}}
    assert not caplog.records
    assert parse_yaml("tracks: {x: 1}\ntracks: {y: 2}", "a.yaml") == {"tracks": {"y": 2}}
    assert "'tracks' more than once" in caplog.text


def test_a_long_file_takes_little_more_memory_than_its_numbers(tmp_path):
    (tmp_path / "det.txt").write_text("17,-1,100.25,200.25,30.25,40.25,0.875,-1,-1,-1\n" * 100_000)
    tracemalloc.start()
    try:
        table = read_mot_table(tmp_path / "det.txt")
        assert tracemalloc.get_traced_memory()[1] < 2 * table.nbytes
    finally:
        tracemalloc.stop()


@settings(derandomize=True, deadline=None)
@given(
    rows=st.lists(st.tuples(st.lists(st.integers(1, 99), min_size=6, max_size=10), st.booleans())),
    block=st.integers(1, 200),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_where_a_file_is_cut_into_blocks_changes_nothing(tmp_path_factory, rows, block, line_end):
    path = tmp_path_factory.getbasetemp() / "blocks.txt"
    lines = [",".join(map(str, row)) + line_end * (1 + has_gap) for row, has_gap in rows]
    content = f"a title{line_end}{''.join(lines)}1,1,1,1,1,1"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "BLOCK", block)
        path.write_bytes(content.encode())
        assert read_mot_table(path)[:-1].tolist() == [[*row, 1, 1][:8] for row, _ in rows]
        path.write_bytes(f"{content}{line_end}0,1,1,1,1,1{line_end}".encode())
        with pytest.raises(InputError, match=f"line {content.count(line_end) + 2}: frame"):
            read_mot_table(path)
