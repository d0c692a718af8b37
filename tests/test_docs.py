"""The manual's commands, code, settings and links, held against the product."""

import re
import shlex
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import cv2
import pytest
import typer

from masktrail import Config, load_config
from masktrail.commands.main import _build_app
from masktrail.config import _keys, parse_overrides
from test_detectors import write_yolo

CHECKOUT = Path(__file__).resolve().parents[1]
MANUAL = sorted(CHECKOUT.glob("docs/*.md"))
PAGES = [CHECKOUT / "README.md", CHECKOUT / "CHANGELOG.md", *MANUAL]
TUTORIALS = ["docs/getting-started.md", "docs/from-ultralytics.md"]

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def calls(text):
    """The arguments of each call of masktrail, on a line of its own, in a chain or in backticks."""
    text = text.replace("\\\n", " ").replace("[--set KEY=VALUE]", "")
    text = re.sub(r"\[(--[^\]]+|SOURCE)\]", r"\1", text)  # optional parts are given
    start = r"(?:^ *(?:\w+=\S+ )?|`|\| |bin/)"
    found = re.findall(rf"(?m)^ +masktrail (.*)|{start}masktrail ([^`\n]*)", text)
    code = "\n".join(re.findall(r"(?s)```.*?```", text))
    lines = [
        indented or other
        for indented, other in found
        if indented or f"masktrail {other}" in code or f"`masktrail {other}`" in text
    ]
    return [shlex.split(line, comments=True) for line in lines]


def without_redirection(arguments):
    return (arguments[:-2], arguments[-1]) if ">" in arguments else (arguments, "stdout.txt")


@pytest.fixture(scope="module")
def commands():
    return typer.main.get_command(_build_app([])).commands


@pytest.fixture
def users_folder(tmp_path, monkeypatch, demo_frames):
    """The files that the tutorials take a reader to have."""
    monkeypatch.chdir(tmp_path)
    video = cv2.VideoWriter("video.mp4", cv2.VideoWriter.fourcc(*"mp4v"), 10, (768, 576))
    for frame in demo_frames[:3]:
        video.write(frame)
    video.release()
    write_yolo(tmp_path, names="{0: 'person', 1: 'car'}").rename("yolo11n.onnx")


def test_calls_are_found_in_every_form():
    page = (
        "masktrail is no call, but `masktrail eval D` is.\n\n    masktrail bench\n"
        "```sh\nA=b masktrail fetch # why\ncat v \\\n | masktrail track -\n"
        "bin/masktrail eval D [--no-prompt] [--set KEY=VALUE]\n```"
    )
    expected = ["eval D", "bench", "fetch", "track -", "eval D --no-prompt"]
    assert calls(page) == [call.split() for call in expected]


@every_page
def test_commands_parse_with_their_settings(page, commands, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for call in calls(page.read_text("utf-8")):
        name, *arguments = without_redirection(call)[0]
        command = commands[name]
        if arguments in ([], ["--sam"]):  # only named in a sentence
            continue
        if name == "eval":  # its data set must exist
            Path(arguments[0]).mkdir(parents=True, exist_ok=True)
        given = command.make_context(name, arguments).params
        config = given.get("config", "default")
        is_readers_own = config == "FILE" or config.endswith(".yaml")
        load_config(
            "default" if is_readers_own else config,
            parse_overrides(given.get("settings") or given.get("overrides") or []),
            **{option: given.get(option) for option in ("classes", "detector", "backend")},
        )


@every_page
def test_settings_exist_and_take_their_values(page, tmp_path):
    for block in blocks(page, "yaml"):
        if "scrape_configs" not in block:  # which is Prometheus's
            (tmp_path / "page.yaml").write_text(block, "utf-8")
            load_config(tmp_path / "page.yaml")
    key = rf"(?:{'|'.join(Config.model_fields)})\.(?!py`|txt`)\w+"
    for name, value in re.findall(
        rf"`(?:--set )?({key})(?:=([^`A-Z]+))?`", page.read_text("utf-8")
    ):
        assert name in _keys()
        load_config("default", parse_overrides([f"{name}={value}"] if value else []))


@every_page
def test_python_blocks_compile(page):
    assert all(compile(block, page.name, "exec") for block in blocks(page, "python"))


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", *TUTORIALS])
def test_python_blocks_run(page, users_folder):
    examples = blocks(CHECKOUT / page, "python")
    assert examples
    for example in examples:
        if "import supervision" in example and not find_spec("supervision"):
            continue
        names = {}
        exec(example, names)
        assert len(names["result"]) > 0


@pytest.mark.parametrize("page", TUTORIALS)
def test_commands_without_a_camera_run(page, users_folder):
    script = "".join(f"```\n{block}```\n" for block in blocks(CHECKOUT / page, "sh"))
    runnable = [call for call in calls(script) if "--show" not in call]
    assert runnable
    for call in runnable:
        arguments, printed = without_redirection(call)
        with Path(printed).open("w") as output:
            subprocess.run(
                [sys.executable, "-m", "masktrail", *arguments], stdout=output, check=True
            )
        saved = re.findall(r"--save-\w+ (\S+)", " ".join(arguments)) or [printed]
        assert all(Path(path).stat().st_size for path in saved)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@every_page
def test_links_lead_to_files_and_headings(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_leads_to_every_page():
    table = (CHECKOUT / "README.md").read_text("utf-8").partition("## Manual")[2]
    assert [page.name for page in MANUAL if f"(docs/{page.name})" not in table] == []
