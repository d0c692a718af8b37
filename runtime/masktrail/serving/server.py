"""The web server's life: it runs on a thread of its own for as long as a `with` block."""

import asyncio
import logging
import os
import re
import secrets
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from ipaddress import ip_address
from threading import Thread
from urllib.parse import urlencode

from aiohttp import web
from aiohttp.http import HttpProcessingError

from masktrail.errors import InputError
from masktrail.live.channel import Channel
from masktrail.serving.address import LOOPBACK, listen
from masktrail.serving.app import build_app, valid_unicode
from masktrail.serving.guard import TOKEN_VARIABLE
from masktrail.serving.mqtt import EventPublisher


@dataclass(frozen=True)
class Server:
    url: str  # to show to the user: it holds a generated token, but never the user's own
    browser_url: str = field(repr=False)  # to open on this machine: it holds either


@contextmanager
def serve(
    channels: Sequence[Channel],
    address: str,
    *,
    token: str | None = None,
    mqtt: EventPublisher | None = None,
) -> Iterator[Server]:
    """Serve the view, health and metrics (those of `mqtt` too) on [HOST:]PORT.

    `token` defaults to MASKTRAIL_TOKEN. Without either, one is generated unless HOST is loopback.
    """
    own_token = token or os.environ.get(TOKEN_VARIABLE) or None
    if own_token and not re.fullmatch(r"[!-~]+", own_token):
        raise InputError(f"the token ({TOKEN_VARIABLE}) must be printable ASCII, without spaces")
    by_name = {valid_unicode(channel.name): channel for channel in channels}
    if len(by_name) < len(channels):
        names = ", ".join(repr(channel.name) for channel in channels)
        raise InputError(f"to be served, each source needs a name of its own; got {names}")

    with listen(address) as listener:
        host, port = listener.getsockname()[:2]
        ip = ip_address(host)
        generated = None if own_token or ip.is_loopback else secrets.token_urlsafe(24)
        local = (LOOPBACK if ip.version == 4 else "::1") if ip.is_unspecified else host
        with _running(build_app(by_name, own_token or generated, mqtt), listener):
            yield Server(
                url=_url(socket.gethostname() if ip.is_unspecified else host, port, generated),
                browser_url=_url(local, port, own_token or generated),
            )


def _url(host: str, port: int, token: str | None) -> str:
    place = f"[{host}]" if ":" in host else host
    return f"http://{place}:{port}/" + (f"?{urlencode({'token': token})}" if token else "")


@contextmanager
def _running(app: web.Application, listener: socket.socket) -> Iterator[None]:
    runner = web.AppRunner(
        app,
        access_log=None,
        logger=_request_logger(),
        handler_cancellation=True,
        auto_decompress=False,
        keepalive_timeout=75,
        shutdown_timeout=0.05,
    )
    loop = asyncio.new_event_loop()
    thread = Thread(target=loop.run_forever, name="masktrail-server", daemon=True)
    thread.start()
    try:
        asyncio.run_coroutine_threadsafe(_start(runner, listener), loop).result()
        yield
    finally:
        asyncio.run_coroutine_threadsafe(_stop(runner), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


async def _start(runner: web.AppRunner, listener: socket.socket) -> None:
    await runner.setup()
    await web.SockSite(runner, listener).start()


async def _stop(runner: web.AppRunner) -> None:
    # A polite close would wait for a stalled viewer to read what was sent.
    for connection in runner.server.connections if runner.server else []:
        if connection.transport:
            connection.transport.abort()
    await runner.cleanup()


def _request_logger() -> logging.Logger:
    """Our own faults are logged. A client's garbage is not: aiohttp quotes it, token and all."""
    logger = logging.Logger(__name__)
    logger.parent = logging.getLogger(__name__)
    logger.addFilter(
        lambda record: (
            record.levelno >= logging.WARNING
            and not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))
        )
    )
    return logger
