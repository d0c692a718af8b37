"""Who may talk to the server."""

import secrets
from ipaddress import ip_address
from urllib.parse import urlsplit

from aiohttp import web

TOKEN_VARIABLE = "MASKTRAIL_TOKEN"

SAFETY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cache-Control": "no-store",
}


def refuse_other_sites(request: web.Request) -> None:
    """Browsers say which site's page made a request; other clients send neither header."""
    site = request.headers.get("Sec-Fetch-Site", "none")
    origin = request.headers.get("Origin")
    # The scheme is left out, since a proxy may add TLS.
    foreign = origin is not None and origin.partition("://")[2] != request.headers.get("Host")
    if foreign or site not in ("none", "same-origin"):
        raise web.HTTPForbidden(
            text="requests from other sites' pages are refused; type or paste this address"
        )


def refuse_other_hosts(request: web.Request) -> None:
    """Any site can point its own name at 127.0.0.1, and would then count as this site."""
    if not _is_loopback(request.headers.get("Host", "")):
        raise web.HTTPForbidden(
            text=f"without a token, only localhost is served; for other names set {TOKEN_VARIABLE}"
        )


def has_token(request: web.Request, token: str) -> bool:
    scheme, _, credentials = request.headers.get("Authorization", "").partition(" ")
    given = credentials.strip() if scheme.lower() == "bearer" else request.query.get("token", "")
    return given.isascii() and secrets.compare_digest(given, token)


def _is_loopback(host_header: str) -> bool:
    try:
        name = urlsplit(f"//{host_header}").hostname or ""
        return name == "localhost" or ip_address(name).is_loopback
    except ValueError:
        return False
