"""The HTTP interface."""

import asyncio
import json
import math
import time
from collections.abc import Mapping
from concurrent.futures import Future
from importlib.resources import files
from pathlib import PurePath
from typing import TypeVar

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client.exposition import choose_encoder
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, ValidationError

from masktrail.errors import InputError, MasktrailError
from masktrail.live.channel import Channel
from masktrail.serving import guard
from masktrail.serving.gallery import Gallery, Wish
from masktrail.serving.health import health_report
from masktrail.serving.metrics import build_registry
from masktrail.serving.mqtt import EventPublisher

LARGEST_BODY = 64 * 1024  # bytes
COMMAND_TIMEOUT = 10.0  # seconds
REPORT_LIFE = 0.4  # seconds; figures that change faster can't be read
CONTENT_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}


class _Body(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")


class _View(_Body):
    cameras: dict[str, Wish] | None  # None from a page that knows no camera yet


class _Add(_Body):
    camera: str
    box: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat] | None = None
    points: list[list[FiniteFloat]] | None = None


class _Remove(_Body):
    camera: str
    id: int = Field(gt=0, lt=2**63)


Body = TypeVar("Body", bound=_Body)
Answer = TypeVar("Answer")


def build_app(
    channels: Mapping[str, Channel], token: str | None, mqtt: EventPublisher | None
) -> web.Application:
    site = _Site(channels, token, mqtt)
    app = web.Application(middlewares=[site.admit], client_max_size=LARGEST_BODY)
    app.on_response_prepare.append(_add_safety_headers)
    app.add_routes(
        [
            web.get("/", site.page),
            web.get("/page/{file}", site.page, name="file"),
            web.get("/health", site.health),
            web.get("/metrics", site.metrics),
            web.post("/api/view", site.view),
            web.post("/api/add", site.add),
            web.post("/api/remove", site.remove),
        ]
    )
    return app


def valid_unicode(text: str) -> str:
    """A file's name may hold bytes that are not UTF-8, which no label, URL or page can."""
    return text.encode(errors="backslashreplace").decode()


class _Site:
    def __init__(
        self, channels: Mapping[str, Channel], token: str | None, mqtt: EventPublisher | None
    ) -> None:
        self._channels = channels
        self._token = token
        self._gallery = Gallery(channels)
        self._registry = build_registry(channels, mqtt)
        self._report: dict[str, object] = {}
        self._reported_at = -math.inf
        self._files = {
            file.name: file.read_bytes()
            for file in (files("masktrail.serving") / "page").iterdir()
            if PurePath(file.name).suffix in CONTENT_TYPES
        }

    @web.middleware
    async def admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        guard.refuse_other_sites(request)
        is_public = request.match_info.route.name == "file"  # the same for every installation
        if self._token is None:
            guard.refuse_other_hosts(request)
        elif not is_public and not guard.has_token(request, self._token):
            return self._ask_for_token(request)
        try:
            return await handler(request)
        except MasktrailError as error:
            status = 400 if isinstance(error, InputError) else 503
            return web.Response(status=status, text=valid_unicode(str(error)))

    async def page(self, request: web.Request) -> web.Response:
        return self._file(request.match_info.get("file", "index.html"))

    async def health(self, request: web.Request) -> web.Response:
        names = request.query.getall("camera", list(self._channels))
        report = health_report({name: self._channel(name) for name in names})
        return web.json_response(report, status=503 if report["status"] == "down" else 200)

    async def metrics(self, request: web.Request) -> web.Response:
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        return web.Response(body=encode(self._registry), headers={"Content-Type": content_type})

    async def view(self, request: web.Request) -> web.Response:
        """One line of JSON, then its pictures' JPEGs. One request serves all cameras."""
        wishes = (await _read(request, _View)).cameras
        news = {} if wishes is None else await self._gallery.news(wishes)
        if time.monotonic() - self._reported_at > REPORT_LIFE:
            self._report, self._reported_at = health_report(self._channels), time.monotonic()
        pictures = [
            {"camera": name, "tag": picture.tag, "bytes": len(picture.jpeg), **picture.scene}
            for name, picture in news.items()
        ]
        line = json.dumps({**self._report, "pictures": pictures}, separators=(",", ":"))
        jpegs = (picture.jpeg for picture in news.values())
        return web.Response(body=b"".join([line.encode(), b"\n", *jpegs]))

    async def add(self, request: web.Request) -> web.Response:
        body = await _read(request, _Add)
        if (body.box is None) == (body.points is None):
            raise InputError("give either a box or points")
        command = self._channel(body.camera).add(body.box, points=body.points)
        return web.json_response({"id": await _done(command)})

    async def remove(self, request: web.Request) -> web.Response:
        body = await _read(request, _Remove)
        await _done(self._channel(body.camera).remove(body.id))
        return web.json_response({"id": body.id})

    def _channel(self, name: str) -> Channel:
        if name not in self._channels:
            raise web.HTTPNotFound(text=f"no camera is called {name!r}")
        return self._channels[name]

    def _file(self, name: str) -> web.Response:
        if name not in self._files:
            raise web.HTTPNotFound
        content_type = CONTENT_TYPES[PurePath(name).suffix]
        return web.Response(body=self._files[name], content_type=content_type, charset="utf-8")

    def _ask_for_token(self, request: web.Request) -> web.Response:
        if request.path == "/":
            response = self._file("token.html")
        else:
            response = web.Response(text="a token is needed: send Authorization: Bearer TOKEN")
        response.set_status(401)
        response.headers["WWW-Authenticate"] = "Bearer"
        return response


async def _add_safety_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(guard.SAFETY_HEADERS)


async def _read(request: web.Request, model: type[Body]) -> Body:
    # No other site's form can send this type.
    if request.content_type != "application/json":
        raise web.HTTPUnsupportedMediaType(text="send JSON, as Content-Type: application/json")
    try:
        return model.model_validate_json(await request.read())
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the body"
        raise InputError(f"{place}: {first['msg']}") from None


async def _done(command: "Future[Answer]") -> Answer:
    """A command that nobody waits for any more is cancelled."""
    try:
        return await asyncio.wait_for(asyncio.wrap_future(command), COMMAND_TIMEOUT)
    except asyncio.TimeoutError:
        raise MasktrailError("the camera tracks no frames at the moment") from None
