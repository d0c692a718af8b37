"""An MQTT broker's URL."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import unquote, unquote_to_bytes, urlsplit

from masktrail.errors import InputError

PASSWORD_VARIABLE = "MASKTRAIL_MQTT_PASSWORD"
PORTS = {"mqtt": 1883, "mqtts": 8883}


@dataclass(frozen=True)
class Broker:
    host: str
    port: int
    tls: bool
    user: str | None
    password: bytes | None = field(repr=False)
    prefix: str  # of every topic

    @classmethod
    def parse(cls, url: str) -> "Broker":
        # No message quotes the URL: in a wrong one, any part may be the password.
        wrong = InputError(
            "an MQTT broker's URL is mqtt[s]://[USER[:PASSWORD]@]HOST[:PORT][/PREFIX]; "
            "in a password, write / ? # [ ] % as %2F %3F %23 %5B %5D %25"
        )
        try:
            parts = urlsplit(url)
            host, port = parts.hostname or "", parts.port
            host.encode("idna")
        except ValueError:
            raise wrong from None
        if parts.scheme not in PORTS or not host or port == 0:
            raise wrong
        if "@" in parts.path or "?" in url or "#" in url:
            raise wrong

        prefix = unquote(parts.path).strip("/") or "masktrail"
        if not prefix.isprintable() or not re.fullmatch(r"(?!\$)[^+#]{1,256}", prefix):
            raise InputError(
                "an MQTT topic prefix is up to 256 printable characters, "
                "without + or # and with no $ in front"
            )
        password = (
            unquote_to_bytes(os.fsencode(parts.password))
            if parts.password
            else os.fsencode(os.environ.get(PASSWORD_VARIABLE, ""))
        )
        if password and not parts.username:
            raise InputError("an MQTT password needs a user name, as in mqtt://USER@HOST")
        user = unquote(parts.username) if parts.username else None
        tls = parts.scheme == "mqtts"
        return cls(host, port or PORTS[parts.scheme], tls, user, password or None, prefix)

    def __str__(self) -> str:
        return f"the MQTT broker at {self.host}:{self.port}"
