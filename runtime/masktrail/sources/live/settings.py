"""Settings of live sources, and of one entry in a list of cameras."""

import os
import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SecretStr,
    field_validator,
    model_validator,
)

from masktrail.errors import InputError
from masktrail.section import Section
from masktrail.sources.live.address import Url


class FeedSettings(Section):
    frozen_after: float = Field(2.0, gt=0, le=3600)
    """Seconds without a frame, after which a source counts as frozen."""
    timeout: float = Field(3.0, gt=0, le=3600)
    """Seconds more, after which it connects anew."""

    transport: Literal["tcp", "udp"] = "tcp"
    """Of RTSP."""
    low_latency: bool = True
    """Decode an RTSP frame without waiting for the start of the next."""
    verify_tls: bool = True
    """Check the certificate of an `https` or `rtsps` source."""
    ca_file: Path | None = None
    """Certificates to trust, in place of the public authorities'."""

    size: str | None = None
    """Of a webcam, such as `1280x720`."""
    rate: float | None = Field(None, gt=0, le=1000)
    """Of a webcam, in frames a second."""
    pixel_format: str | None = Field(None, pattern=r"^\w+$")
    """Of a webcam, as FFmpeg names it."""

    replay: bool = False
    """Play a file at its own rate, as if it were live."""
    loop: bool = False
    """Start a replayed file again at its end."""

    hardware: str | None = None
    """FFmpeg's name for a kind of decoder: `cuda`, `videotoolbox`, `d3d11va`."""
    decode_threads: int = Field(1, ge=1, le=16)
    """Threads that decode. Each after the first delays by a frame."""

    @field_validator("size")
    @classmethod
    def _check_size(cls, size: str | None) -> str | None:
        if size is not None and not re.fullmatch(r"[1-9]\d{0,4}x[1-9]\d{0,4}", size):
            raise ValueError("expected WIDTHxHEIGHT, such as 1280x720")
        return size

    @property
    def longest_silence(self) -> float:
        """Seconds without data after which a connection is given up."""
        return self.frozen_after + self.timeout


Point = tuple[float, float]  # x and y, as shares of the frame's width and height


def _check_polygon(points: tuple[Point, ...]) -> tuple[Point, ...]:
    if not all(0 <= value <= 1 for point in points for value in point):
        raise ValueError("a region's points run from 0 to 1, as shares of the width and height")
    if len(points) < 3:
        raise ValueError("a region needs at least three points")
    x0, y0 = points[0]
    x1, y1 = max(points, key=lambda point: abs(point[0] - x0) + abs(point[1] - y0))
    if all(abs((x1 - x0) * (y - y0) - (y1 - y0) * (x - x0)) < 1e-9 for x, y in points):
        raise ValueError("a region's points lie on one line")
    return points


def _one_as_several(regions: object) -> object:
    match regions:
        case [[int() | float(), *_], *_]:
            return [regions]
    return regions


Polygon = Annotated[tuple[Point, ...], AfterValidator(_check_polygon)]
Polygons = Annotated[tuple[Polygon, ...], BeforeValidator(_one_as_several)]


class CameraSettings(Section):
    name: str
    """Stands for the camera in outputs, and for `{source}` in paths."""
    source: SecretStr
    """A URL, a webcam or a file."""
    user: str | None = Field(None, min_length=1)
    """The user name for a URL that has none."""
    password_env: str | None = Field(None, repr=False)
    """The environment variable that holds the user's password."""
    feed: FeedSettings = FeedSettings()
    """Any `feed` settings, for this camera alone."""
    watch: Polygons = ()
    """Polygons to track in, in place of `regions.watch`."""
    ignore: Polygons = ()
    """Polygons not to track in, besides `regions.ignore`."""

    def address(self) -> str:
        """The source as `open_feed` takes it, password included: never show it."""
        source = self.source.get_secret_value()
        url = Url.parse(source)
        if url is None or self.user is None:
            return source
        password = os.environ.get(self.password_env) if self.password_env else ""
        if password is None:
            raise InputError(
                f"camera {self.name} takes its password from the environment variable "
                f"{self.password_env}, which is not set"
            )
        return url.with_login(self.user, password).reveal()

    def feed_settings(self, common: FeedSettings) -> FeedSettings:
        """The settings of all cameras, with this one's own over them."""
        return common.model_copy(update=self.feed.model_dump(exclude_unset=True))

    @model_validator(mode="before")
    @classmethod
    def _refuse_password(cls, values: object) -> object:
        if isinstance(values, dict) and "password" in values:
            raise ValueError("put the password in an environment variable, named by password_env")
        return values

    @field_validator("name", "source", "user", mode="before")
    @classmethod
    def _number_as_text(cls, value: object) -> object:
        return str(value) if type(value) is int or isinstance(value, Path) else value

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if not re.fullmatch(r"\w[\w.-]{0,63}", name):
            raise ValueError("a camera's name has up to 64 letters, digits, '_', '-' and '.'")
        return name

    @field_validator("password_env")
    @classmethod
    def _check_variable(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
            raise ValueError("expected the name of an environment variable, in capitals")
        return name

    @model_validator(mode="after")
    def _check_login(self) -> "CameraSettings":
        if not self.source.get_secret_value().strip():
            raise ValueError("the source is empty")
        if self.password_env and not self.user:
            raise ValueError("password_env needs a user")
        url = Url.parse(self.source.get_secret_value())
        if self.user and url is None:
            raise ValueError("a user goes only with a source that is a URL")
        if self.user and url and url.login:
            raise ValueError("give the user in the source or as user, not both")
        return self
