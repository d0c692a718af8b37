"""The page, in a real browser."""

import base64
import io
import json
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from urllib.parse import urlsplit

import numpy as np
import PIL.Image
import pytest

from channels import StubChannel, ask, block_at, picture_of
from masktrail.errors import InputError
from masktrail.outputs.overlay import colour_of
from masktrail.serving.server import serve
from rtsp import PATIENCE, wait_until

playwright = pytest.importorskip("playwright.sync_api", reason="needs the playwright package")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH (Debian has it)")

expect = playwright.expect
expect.set_options(timeout=1000 * PATIENCE)
MARKUP = '<img src=x onerror="document.title=1">&amp;'
STUB_SIZE, DEMO_SIZE = (320, 240), (768, 576)
GREY = 128
TINTED = 0.58 * GREY + 0.42 * np.array(colour_of(7)[::-1])


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(
            executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"]
        )


@pytest.fixture
def page(browser, monkeypatch):
    """A tab. A script error, or anything that the page's policy blocks, fails the test."""
    monkeypatch.delenv("MASKTRAIL_TOKEN", raising=False)
    page = browser.new_page(viewport={"width": 1280, "height": 900}, has_touch=True)
    page.set_default_timeout(1000 * PATIENCE)
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda line: "Security Policy" in line.text and errors.append(line.text))
    yield page
    page.close()
    assert errors == []


def in_canvas(width, height, x, y, size):
    """Where a frame's pixel lies when the frame is fitted into the middle of a canvas."""
    scale = min(width / size[0], height / size[1])
    return width / 2 + (x - size[0] / 2) * scale, height / 2 + (y - size[1] / 2) * scale


def on_page(canvas, x, y, size=STUB_SIZE):
    box = canvas.bounding_box()
    left, top = in_canvas(box["width"], box["height"], x, y, size)
    return box["x"] + left, box["y"] + top


def colour_at(canvas, x, y, size=STUB_SIZE):
    png = base64.b64decode(canvas.evaluate("canvas => canvas.toDataURL()").partition(",")[2])
    image = PIL.Image.open(io.BytesIO(png)).convert("RGB")
    return np.array(image.getpixel(tuple(map(int, in_canvas(*image.size, x, y, size)))))


def wait_for_colour(canvas, x, y, colour):
    wait_until(lambda: np.allclose(colour_at(canvas, x, y), colour, atol=6))


def drag(canvas, start, end, size=STUB_SIZE):
    mouse = canvas.page.mouse
    mouse.move(*on_page(canvas, *start, size))
    mouse.down()
    mouse.move(*on_page(canvas, *end, size), steps=2)
    mouse.up()


@contextmanager
def watching_the_demo(page, options=""):
    """The running program, its address, and its canvas once that shows a frame."""
    command = "track demo --set feed.replay=true --set feed.loop=true --detector none --serve 0"
    arguments = [sys.executable, "-m", "masktrail", *command.split(), *options.split()]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as program:
        try:
            url = next(
                found[0] for line in program.stderr if (found := re.search(r"http\S+", line))
            )
            page.goto(url)
            canvas = page.get_by_role("img", name="Picture of demo")
            wait_until(lambda: colour_at(canvas, 384, 288, DEMO_SIZE).any())
            yield program, url, canvas
        finally:
            program.kill()


def test_a_user_follows_a_thing_and_drops_it(page):
    with watching_the_demo(page) as (program, url, canvas):
        expect(page.locator(".state")).to_have_text("Live")
        expect(page.locator(".latency")).to_have_text(re.compile(r"\d+ ms"))

        page.mouse.click(*on_page(canvas, 687, 66, DEMO_SIZE))
        expect(page.get_by_role("status")).to_contain_text("points need the accurate preset")
        drag(canvas, (650, 42), (724, 98), DEMO_SIZE)  # the parked van
        expect(page.get_by_role("status")).to_have_text("Following object 1")
        expect(page.locator(".objects")).to_have_text("1")
        [van] = wait_until(lambda: picture_of(url, "demo")["objects"])
        assert van["outlines"] and np.allclose(van["box"], [650, 42, 724, 98], atol=25)

        page.mouse.click(*on_page(canvas, 687, 66, DEMO_SIZE))
        expect(page.get_by_role("status")).to_have_text("Dropped object 1")
        expect(page.locator(".objects")).to_have_text("0")
        assert json.loads(ask(url, "/health").data)["cameras"][0]["frames"] > 0

        program.send_signal(signal.SIGTERM)
        assert program.wait(PATIENCE) == 0
        expect(page.get_by_role("alert")).to_contain_text("does not answer")


def test_with_the_accurate_preset_a_click_follows_a_thing(page):
    with watching_the_demo(page, "--config accurate --set propagator.size=256") as (_, url, canvas):
        page.mouse.click(*on_page(canvas, 687, 66, DEMO_SIZE))
        expect(page.get_by_role("status")).to_have_text("Following object 1")
        [van] = wait_until(lambda: picture_of(url, "demo")["objects"])
        assert van["outlines"] and np.allclose(van["box"], [650, 42, 724, 98], atol=25)


def test_masks_tags_and_trails_are_drawn_and_can_be_hidden(page):
    door = StubChannel()
    with serve([door], "0") as server:
        page.goto(server.url)
        canvas = page.locator("canvas")
        wait_for_colour(canvas, 70, 140, TINTED)
        door.result = block_at(x=200, frame=1)
        wait_for_colour(canvas, 230, 140, TINTED)
        door.result = block_at(x=240, frame=2)
        wait_for_colour(canvas, 270, 140, TINTED)
        wait_for_colour(canvas, 70, 140, GREY)
        for layer, place in {"Masks": (270, 140), "Ids": (272, 76), "Trails": (190, 200)}.items():
            assert not np.allclose(colour_at(canvas, *place), GREY, atol=6)
            page.get_by_role("button", name=layer).click()
            wait_for_colour(canvas, *place, GREY)


def test_nine_cameras_show_at_once_and_one_can_be_enlarged(page):
    cameras = [StubChannel(f"camera {n}") for n in range(8)]
    cameras.append(StubChannel(MARKUP, "reconnecting", MARKUP))
    cameras[1].detail = 0.6
    with serve(cameras, "0") as server:
        page.goto(server.url)
        tiles = page.locator(".tile:visible")
        expect(page.locator("#summary")).to_have_text("8 of 9 cameras live")
        for n in range(8):
            wait_for_colour(tiles.nth(n).locator("canvas"), 70, 140, TINTED)
        expect(tiles.first.locator("dd")).to_have_text(["24.6", "48 ms", "1.5%", "1"])
        expect(page.locator(".reduced:visible")).to_have_text("Under load · 60% detail")
        expect(tiles.last.locator(".name, .state, .problem")).to_have_text(
            [MARKUP, "Reconnecting", MARKUP]
        )

        tiles.nth(7).get_by_role("button", name="Enlarge").click()
        expect(tiles.locator(".name")).to_have_text(["camera 7"])
        with page.expect_request(lambda request: len(request.post_data_json["cameras"]) == 1):
            pass  # the others are no longer asked for
        page.keyboard.press("Escape")
        expect(tiles).to_have_count(9)


def test_boxes_arrive_in_the_frames_pixels_and_errors_come_back_as_text(page):
    door = StubChannel()
    door.result = replace(door.result, labels=[MARKUP])
    with serve([StubChannel("roof"), door], "0") as server:
        page.goto(server.url)
        canvas = page.get_by_role("img", name="Picture of door")
        wait_for_colour(canvas, 70, 140, TINTED)
        page.mouse.click(*on_page(canvas, 70, 140))
        expect(page.get_by_role("status")).to_have_text(f"Dropped {MARKUP} 7")
        door.answer = InputError(MARKUP)
        drag(canvas, (300, 200), (60, 100))
        expect(page.get_by_role("status")).to_have_text(MARKUP)
    assert door.commands == [7, pytest.approx([60, 100, 300, 200], abs=1)]


def test_on_a_phone_a_tap_enlarges_before_it_drops(page):
    door = StubChannel()
    page.set_viewport_size({"width": 360, "height": 740})
    with serve([door, StubChannel("roof" * 30)], "0") as server:
        page.goto(server.url)
        canvas = page.get_by_role("img", name="Picture of door")
        wait_for_colour(canvas, 70, 140, TINTED)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        page.touchscreen.tap(*on_page(canvas, 70, 140))
        expect(page.locator(".tile:visible")).to_have_count(1)
        page.touchscreen.tap(*on_page(canvas, 70, 140))
        expect(page.get_by_role("status")).to_have_text("Dropped person 7")
    assert door.commands == [7]


def test_the_page_asks_for_the_token_and_outlives_a_restart(page):
    with serve([StubChannel()], "0", token="se&same") as server:
        page.goto(server.url)
        page.get_by_placeholder("Token").fill("se&same")
        page.keyboard.press("Enter")
        wait_for_colour(page.get_by_role("img", name="Picture of door"), 70, 140, TINTED)
    port = str(urlsplit(server.url).port)
    with serve([StubChannel()], port, token="another"):
        expect(page.get_by_role("alert")).to_contain_text("no longer valid")
    with serve([StubChannel("roof")], port, token="se&same"):
        wait_for_colour(page.get_by_role("img", name="Picture of roof"), 70, 140, TINTED)
        expect(page.get_by_role("alert")).to_be_hidden()


def test_another_sites_page_can_neither_command_nor_frame_it(browser, tmp_path):
    door = StubChannel()
    with serve([door], "0") as server, browser.new_page() as other:
        (tmp_path / "other.html").write_text(f'<iframe src="{server.url}"></iframe>')
        other.goto((tmp_path / "other.html").as_uri())
        assert other.frames[1].locator("#cameras").count() == 0
        send = """url => fetch(url, {
            method: "POST", mode: "no-cors", body: '{"camera": "door", "id": 7}',
        }).catch(() => {})"""
        other.evaluate(send, f"{server.url}api/remove")
    assert (door.commands, door.looks) == ([], 0)
