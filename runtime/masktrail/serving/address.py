"""Where the server listens."""

import socket
from urllib.parse import urlsplit

from masktrail.errors import InputError

LOOPBACK = "127.0.0.1"


def listen(address: str) -> socket.socket:
    """A listening socket for [HOST:]PORT. Port 0 takes a free one."""
    host, port = _host_and_port(address)
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        # A name with both kinds of address takes IPv4, which every client tries.
        family, *_, place = min(found, key=lambda entry: entry[0])
        return socket.create_server(place, family=family)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise InputError(f"can't serve on {address}: {cause}") from error


def _host_and_port(address: str) -> tuple[str, int]:
    wrong = InputError(
        f"an address to serve on is [HOST:]PORT, such as 8080, 0.0.0.0:8080 or [::1]:8080, "
        f"got {address!r}"
    )
    whole = address if ":" in address else f"{LOOPBACK}:{address}"
    try:
        parts = urlsplit(f"//{whole}")
        host, port = parts.hostname, parts.port
    except ValueError:
        raise wrong from None
    if not host or port is None or parts.netloc != whole or "@" in whole:
        raise wrong
    return host, port
