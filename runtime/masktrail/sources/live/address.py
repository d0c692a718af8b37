"""What a user's name for a live source stands for. Printing an address shows no secret."""

import os
import re
from dataclasses import dataclass
from urllib.parse import quote, unquote_to_bytes

from masktrail.sources.live.secrets import redact_url

STANDARD_INPUT = "-"
WEBCAM_PREFIX = "camera:"
LONGEST_NAME = 80

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://(.*)", re.DOTALL)
# After a host like this, an @ belongs to the path or the query and not to a password.
_CERTAIN_HOST = re.compile(
    r"([^/?#]*@)?(localhost|[\w-]+(\.[\w-]+)+|\[[\w:.%]+\])(:\d{1,5})?(?=[/?#])|[\w-]+(?=[/?#])"
)


@dataclass(frozen=True, repr=False)
class Url:
    scheme: str
    login: str  # USER:PASSWORD, escaped; or empty
    location: str  # from the host on

    @classmethod
    def parse(cls, text: str) -> "Url | None":
        """Its password may be escaped or not."""
        if not (url := _URL.fullmatch(text.strip())):
            return None
        scheme, rest = url.groups()
        host = _CERTAIN_HOST.match(rest)
        login = (host[0] if host else rest).rpartition("@")[0]
        location = rest.removeprefix(f"{login}@")
        parts = (unquote_to_bytes(os.fsencode(part)) for part in login.split(":", 1))
        return cls(scheme.lower(), ":".join(map(_escape, parts)), location)

    def with_login(self, user: str, password: str) -> "Url":
        login = f"{_escape(os.fsencode(user))}:{_escape(os.fsencode(password))}"
        return Url(self.scheme, login, self.location)

    def reveal(self) -> str:
        """The whole URL, to connect with."""
        return f"{self.scheme}://{self.login}{'@' if self.login else ''}{self.location}"

    @property
    def name(self) -> str:
        return _file_name(str(self).partition("://")[2]) or self.scheme

    def __repr__(self) -> str:
        return redact_url(self.reveal())


@dataclass(frozen=True)
class Webcam:
    device: int | str  # an index, a path or a name

    @property
    def name(self) -> str:
        if isinstance(self.device, int):
            return f"camera{self.device}"
        return _file_name(self.device.rpartition("/")[2]) or "camera"

    def __str__(self) -> str:
        return f"camera {self.device!r}"


@dataclass(frozen=True)
class StandardInput:
    name: str = "stdin"

    def __str__(self) -> str:
        return "standard input"


def live_address(source: object) -> Url | Webcam | StandardInput | None:
    """None for what can only be a file or a folder. A file called 0 wins over camera 0."""
    if isinstance(source, int):
        return Webcam(source)
    text = str(source)
    if source == STANDARD_INPUT:
        return StandardInput()
    if text.startswith(("/dev/video", "/dev/v4l/")):
        return Webcam(text)
    if not isinstance(source, str) or os.path.exists(text):  # noqa: PTH110, never raises
        return None
    if url := Url.parse(text):
        return url
    device = text.removeprefix(WEBCAM_PREFIX)
    if device.isdecimal():
        return Webcam(int(device))
    return Webcam(device) if device != text else None


def _escape(part: bytes) -> str:
    return quote(part, safe="!$&'()*,;=")


def _file_name(text: str) -> str:
    return "-".join(re.findall(r"\w+(?:\.\w+)*", text))[:LONGEST_NAME]
