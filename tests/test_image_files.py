"""Image folders, first masks and arrays, as cameras, editors and other libraries make them."""

import os
from contextlib import closing

import cv2
import numpy as np
import PIL.Image
import pytest

from footage import noise, result_of
from masktrail import InputError, Tracker
from masktrail.checks import checked_image
from masktrail.outputs.id_images import IdImageWriter
from masktrail.sources.first_mask import read_first_mask
from masktrail.sources.id_image import read_id_image
from masktrail.sources.image_file import read_image
from masktrail.sources.images import list_files
from masktrail.sources.select import open_source

ORIENTATION = 0x112


def turned_tag():
    tags = PIL.Image.Exif()
    tags[ORIENTATION] = 6  # show it a quarter turn clockwise
    return tags


def disc(centre=(40, 30), radius=20):
    return cv2.circle(np.zeros((60, 120), np.uint8), centre, radius, 1, -1)


def soft(mask, blur=1):
    return cv2.GaussianBlur(mask * np.uint8(255), (0, 0), blur)


@pytest.mark.parametrize(
    ("name", "mode"),
    [("a.JPG", "RGB"), ("a.jpg", "CMYK"), ("a.png", "RGBA"), ("a.png", "P"), ("a.tif", "RGB")],
)
def test_images_are_turned_by_their_tag(tmp_path, name, mode):
    stored = np.zeros((16, 32, 3), np.uint8)
    stored[:, :16, 0] = 255
    PIL.Image.fromarray(stored).convert(mode).save(tmp_path / name, exif=turned_tag())
    (frame,) = open_source(tmp_path)
    assert frame.image.shape == (32, 16, 3)
    assert frame.image[4, 8].tolist() == pytest.approx([0, 0, 255], abs=8)


def test_deep_and_transparent_images(tmp_path):
    image = noise(1)[0]
    cv2.imwrite(str(tmp_path / "deep.png"), image.astype(np.uint16) * 257)
    cv2.imwrite(str(tmp_path / "grey.tif"), image[..., 0].astype(np.uint16) * 257)
    alpha = np.where(image[..., :1] > 99, 255, 0).astype(np.uint8)
    cv2.imwrite(str(tmp_path / "clear.png"), np.dstack([image, alpha]))
    assert np.array_equal(read_image(tmp_path / "deep.png"), image)
    assert np.array_equal(read_image(tmp_path / "grey.tif"), image[..., [0, 0, 0]])
    assert np.array_equal(read_image(tmp_path / "clear.png"), image * (alpha > 0))


def test_a_folder_outlasts_a_damaged_image_and_another_size_but_not_another_shape(tmp_path, caplog):
    for number, size in enumerate([(8, 6), (8, 6), (16, 12), (4, 3), (9, 9)]):
        PIL.Image.new("L", size, 99).save(tmp_path / f"{number}.png")
    (tmp_path / "1.png").write_bytes(b"")
    frames = iter(open_source(tmp_path, frame_rate=1))
    for index in (0, 2, 3):
        frame = next(frames)
        assert (frame.index, frame.time, frame.image.shape) == (index, index, (6, 8, 3))
    with pytest.raises(InputError, match=r"4\.png is 9x9"):
        next(frames)
    assert "1.png is damaged" in caplog.text
    assert caplog.text.count("scaled") == 1


def test_unix_times_are_in_order(tmp_path):
    names = ["1700000000.05.png", "1700000000.25.png", "1700000000.5.png", "1700000001.0.png"]
    for name in names:
        (tmp_path / name).touch()
    assert [path.name for path in list_files(tmp_path, {".png"})] == names


@pytest.mark.parametrize("name", ["café 100%d [1]", "-x", "a'b\"c {time}"])
def test_awkward_folder_names(tmp_path, name):
    (tmp_path / name).mkdir()
    PIL.Image.new("L", (8, 6)).save(tmp_path / name / f"{name}.png")
    source = open_source(tmp_path / name)
    assert (source.name, len(list(source))) == (name, 1)


def test_what_cannot_be_read_is_named(tmp_path):
    (tmp_path / "IMG_1.HEIC").touch()
    with pytest.raises(InputError, match="HEIC images: convert them"):
        open_source(tmp_path)
    if hasattr(os, "mkfifo"):
        os.mkfifo(tmp_path / "pipe")
        with pytest.raises(InputError, match="is a pipe"):
            open_source(tmp_path / "pipe")


def shuffled_palette():
    image = PIL.Image.fromarray(1 - disc())
    image.putpalette([255, 0, 0, 0, 0, 0])
    return image


def on_clear(colours):
    return PIL.Image.fromarray(np.dstack([np.broadcast_to(colours, (60, 120, 3)), soft(disc())]))


@pytest.mark.parametrize(
    ("image", "object_id"),
    [
        (PIL.Image.fromarray(soft(disc())), 255),
        (PIL.Image.fromarray(soft(disc(), 3)), 255),
        (PIL.Image.fromarray(soft(disc())).convert("RGBA"), 255),
        (PIL.Image.fromarray(soft(disc())[..., None] * np.uint8([1, 0, 0])), 1),
        (PIL.Image.fromarray(soft(disc()).astype(np.uint16) * 257), 65535),
        (PIL.Image.fromarray(soft(disc()) / np.float32(255)), 1),
        (on_clear(np.uint8(0)), 1),
        (on_clear(np.uint8([0, 200, 255])), 1),
        (on_clear(noise(1, 60, 120)[0]), 1),
        (shuffled_palette(), 1),
    ],
)
def test_first_masks_from_editors_hold_one_object(tmp_path, caplog, image, object_id):
    path = tmp_path / ("mask.tif" if image.mode == "F" else "mask.png")
    image.save(path)
    ids = read_first_mask(path)
    assert np.unique(ids).tolist() == [0, object_id]
    assert np.count_nonzero((ids > 0) != disc()) < 0.1 * disc().sum()
    assert "corner" not in caplog.text


def test_two_objects_with_soft_edges(tmp_path):
    green, red = soft(disc()), soft(disc((90, 30)))
    cv2.imwrite(str(tmp_path / "mask.png"), np.dstack([0 * red, green, red]))
    ids = read_first_mask(tmp_path / "mask.png")
    assert (ids.max(), ids[30, 40], ids[30, 90], ids[30, 65]) == (2, 1, 2, 0)


def test_thin_objects_are_no_soft_edge_and_a_mask_is_turned_by_its_tag(tmp_path):
    ids = disc() * 200
    for number in range(1, 9):
        ids[10:50, 70 + 4 * number] = number
    PIL.Image.fromarray(ids).save(tmp_path / "mask.png", exif=turned_tag())
    assert np.array_equal(read_first_mask(tmp_path / "mask.png"), np.rot90(ids, -1))


def test_an_inverted_mask_is_pointed_out_and_a_photo_is_refused(tmp_path, caplog):
    cv2.imwrite(str(tmp_path / "inverted.png"), 255 - 255 * disc())
    assert read_first_mask(tmp_path / "inverted.png")[0, 0] == 255
    assert "make it black" in caplog.text
    cv2.imwrite(str(tmp_path / "photo.png"), noise(1)[0][..., 0])
    with pytest.raises(InputError, match="one for each object"):
        read_first_mask(tmp_path / "photo.png")


@pytest.mark.parametrize("highest", [254, 255, 65_535, 65_536, 10**9])
def test_saved_masks_hold_any_id(tmp_path, highest):
    ids = disc().astype(np.int32) * highest + disc((90, 30)) * 7
    with closing(IdImageWriter(tmp_path)) as writer:
        writer.write(result_of(ids))
    assert np.array_equal(read_id_image(tmp_path / "00000.png"), ids)
    assert np.array_equal(read_first_mask(tmp_path / "00000.png"), ids)
    pixels = np.asarray(PIL.Image.open(tmp_path / "00000.png")).astype(int)
    if highest > 65_535:
        red, green, blue, alpha = np.moveaxis(pixels, 2, 0)
        pixels = red + 256 * green + 65_536 * blue + 16_777_216 * (255 - alpha)
    assert np.array_equal(pixels, ids)


def read_only(image):
    image = image.copy()
    image.flags.writeable = False
    return image


def test_arrays_of_every_layout_give_the_same_results(demo_frames):
    greys = [cv2.cvtColor(frame[120:360, 400:720], cv2.COLOR_BGR2GRAY) for frame in demo_frames[:3]]
    layouts = [
        lambda grey: np.dstack([grey] * 3),
        lambda grey: grey,
        lambda grey: grey[..., None],
        lambda grey: np.dstack([grey] * 3 + [0 * grey]),
        lambda grey: (np.dstack([grey] * 3).astype(np.uint16) * 257).astype(">u2"),
        lambda grey: np.asfortranarray(np.dstack([grey] * 3))[..., ::-1],
        lambda grey: read_only(np.dstack([grey] * 3)),
    ]
    mask = np.zeros((240, 320, 1), bool)
    mask[40:110, 100:130] = True
    runs = []
    with Tracker(detector="none") as tracker:
        for layout in layouts:
            tracker.reset()
            tracker.add(layout(greys[0]), mask=mask)
            results = [tracker.step(layout(grey)) for grey in greys]
            assert np.array_equal(results[0].masks, mask[None, ..., 0])
            assert np.array_equal(results[2].image, np.dstack([greys[2]] * 3))
            runs.append([result.id_map for result in results])
    assert all(np.array_equal(run, runs[0]) for run in runs)


def test_a_bgr_frame_is_not_copied_and_ambiguous_arrays_are_refused():
    image = noise(1)[0]
    assert checked_image(image) is image
    for wrong in (image / 255, image.astype(np.int16), image.transpose(2, 0, 1), image[None]):
        with pytest.raises(InputError, match=f"got {wrong.dtype} of shape"):
            checked_image(wrong)
