"""A channel that a test steers by hand, and plain HTTP to talk to a server."""

import json
from concurrent.futures import Future
from dataclasses import replace
from http.client import HTTPConnection
from urllib.parse import urlsplit

import numpy as np

from footage import result_of
from masktrail.live.channel import Statistics
from masktrail.sources.live.feed import FeedStatus


def block_at(x=40, frame=0, size=(240, 320), **changes):
    """A result with one object, id 7, that covers x to x + 60 and rows 80 to 200."""
    ids = np.zeros(size, np.int32)
    ids[80:200, x : x + 60] = 7
    return replace(result_of(ids, frame), **changes)


class StubChannel:
    def __init__(self, name="door", state="live", problem=None):
        self.name = name
        self.result = block_at() if state == "live" else None
        self.feed = FeedStatus(state, problem, frame_rate=25, received=200, dropped=3)
        self.detail = 1.0
        self.looks = 0
        self.commands = []
        self.answer = 8  # an id, an error, or None for no answer

    @property
    def latest(self):
        self.looks += 1
        return self.result

    def statistics(self):
        return Statistics(
            self.feed, frames=197, fps=24.6, latency=(0.03, 0.048, 0.06), detail=self.detail
        )

    def add(self, box=None, *, points=None):
        return self._command(list(box or points))

    def remove(self, id):
        return self._command(id)

    def _command(self, argument):
        self.future = Future()
        if isinstance(self.answer, Exception):
            self.future.set_exception(self.answer)
        elif self.answer is not None:
            self.future.set_result(self.answer)
        self.commands.append(argument)
        return self.future


def ask(url, path, body=None, headers=None):
    """The response, with its body as `data`. A request with a body is a POST."""
    connection = HTTPConnection(urlsplit(url).netloc, timeout=60)
    data = body if isinstance(body, bytes | None) else json.dumps(body)
    headers = {"Content-Type": "application/json", **(headers or {})}
    connection.request("GET" if body is None else "POST", path, data, headers)
    response = connection.getresponse()
    response.data = response.read()
    connection.close()
    return response


def picture_of(url, camera="door", side=640, has=""):
    """What the page would draw, with its JPEG as `jpeg`, or None if there is nothing new."""
    response = ask(url, "/api/view", {"cameras": {camera: {"side": side, "has": has}}})
    line, _, jpeg = response.data.partition(b"\n")
    return next(({**picture, "jpeg": jpeg} for picture in json.loads(line)["pictures"]), None)
