"""Decides when pictures are made: only while a viewer asks, once for all, within a CPU budget.

Viewers pull, and nothing is kept for any one of them, so a slow viewer only sees fewer pictures.
"""

import asyncio
import math
import time
import weakref
from collections.abc import Mapping

from pydantic import BaseModel, Field

from masktrail.live.channel import Channel
from masktrail.result import Result
from masktrail.serving.picture import Picture

SIDES = (320, 480, 640, 960, 1280)  # that a picture's longer side is shrunk to
MOST_FPS = 12.5  # every second frame of most cameras; a browser without a GPU pays for each
FILE_FPS = 6.0  # a file leaves no time to spare, so each picture slows its tracking
CPU_SHARE = 0.1  # of one core, for the pictures of all cameras
LONGEST_WAIT = 0.5  # seconds; then the viewer gets fresh statistics without a picture
RETRY = 0.02  # seconds between looks for a new result
WISH_LIFE = 1.0  # seconds


class Wish(BaseModel):
    """What a viewer asks of one camera."""

    side: int = Field(gt=0)  # pixels on its screen, along the picture's longer side
    has: str = ""  # the tag of the picture that it shows now


class Gallery:
    """Use it from one event loop."""

    def __init__(self, channels: Mapping[str, Channel]) -> None:
        self._easels = {name: _Easel(channel) for name, channel in channels.items()}
        self._next_round = 0.0
        self._painting = asyncio.Lock()

    async def news(self, wishes: Mapping[str, Wish]) -> dict[str, Picture]:
        """The pictures that the viewer lacks, as soon as there are any."""
        easels = {name: self._easels[name] for name in wishes if name in self._easels}
        for name, easel in easels.items():
            easel.wish_for(wishes[name].side)
        deadline = time.monotonic() + LONGEST_WAIT
        while True:
            await self._paint_if_due()
            news = {
                name: easel.picture
                for name, easel in easels.items()
                if easel.picture and easel.picture.tag != wishes[name].has
            }
            now = time.monotonic()
            if news or now >= deadline:
                return news
            await asyncio.sleep(min(self._next_round, deadline) - now)

    async def _paint_if_due(self) -> None:
        async with self._painting:
            started, cpu = time.monotonic(), time.thread_time()
            if started < self._next_round:
                return
            rest = RETRY
            for easel in self._easels.values():
                if easel.paint():
                    rest = max(1 / easel.most_fps, (time.thread_time() - cpu) / CPU_SHARE)
                    await asyncio.sleep(0)  # lets health checks and a stop through
            self._next_round = started + rest


class _Easel:
    """One camera's newest picture, at the largest size that anyone asked for lately."""

    def __init__(self, channel: Channel) -> None:
        self.picture: Picture | None = None
        self.most_fps = MOST_FPS
        self._channel = channel
        self._wished_at = dict.fromkeys(SIDES, -math.inf)
        self._side = 0
        self._painted: weakref.ref[Result] | None = None  # weak, to let its frame go

    def wish_for(self, side: int) -> None:
        enough = next((step for step in SIDES if step >= side), SIDES[-1])
        self._wished_at[enough] = time.monotonic()

    def paint(self) -> bool:
        """Whether there was anything to do."""
        since = time.monotonic() - WISH_LIFE
        side = max((step for step, at in self._wished_at.items() if at > since), default=0)
        result = self._channel.latest if side else None
        if result is None or (self._painted and self._painted() is result and side <= self._side):
            return False
        self.picture = Picture.of(result, side)
        self.most_fps = FILE_FPS if result.utc is None else MOST_FPS
        self._painted, self._side = weakref.ref(result), side
        return True
