"""Keeps passwords and tokens out of text."""

import re

HIDDEN = "***"
# Some cameras take a key in the place of a path. Words that people choose are shorter.
LONGEST_PLAIN_WORD = 15

_SCHEME = r"[A-Za-z][A-Za-z0-9+.-]{1,15}:/+"
# A password may hold anything, spaces too: it ends at the last @ before the next URL.
_URL = re.compile(rf"({_SCHEME})((?:(?!\s['\"(]?{_SCHEME}).)*@)?(\S*)")
_LOGIN_WITHOUT_SCHEME = re.compile(r"(?<![^\s/'\"=])([^\s/:'\"=]+):(?!/)\S*@")
_PLAIN_WORD = re.compile(rf"[\w.*-]{{0,{LONGEST_PLAIN_WORD}}}")
_PLAIN_PARAMETER = re.compile(r"(?i)(camera|channel|profile|stream|subtype)=\d{1,3}")


def redact(text: str) -> str:
    """The text, with the logins of its URLs removed and what may be a token replaced by ***."""
    return _LOGIN_WITHOUT_SCHEME.sub(rf"\1:{HIDDEN}@", _URL.sub(_redact_match, text))


def redact_url(url: str) -> str:
    """As `redact`, for text that is one URL from end to end."""
    scheme, _, rest = url.partition("://")
    return f"{scheme}://{_without_tokens(rest)}"


def _redact_match(url: re.Match[str]) -> str:
    scheme, login, rest = url.groups(default="")
    address = rest.rstrip("'\",.:;)")  # the sentence's own punctuation
    return scheme + _without_tokens(login + address) + rest[len(address) :]


def _without_tokens(address: str) -> str:
    if re.match(r"[^/?#]*[:@]", address):
        login, _, address = address.rpartition("@")
        if re.search(r"[?/].*=", login):
            return HIDDEN  # the @ is in a password or in a token, so neither side is safe to show
    address, _, query = address.partition("#")[0].partition("?")
    host, *path = address.split("/")
    if not re.fullmatch(r"([\w.*-]*|\[[\w:.%]+\])(:\d{1,5})?", host):
        return HIDDEN
    words = [word if _PLAIN_WORD.fullmatch(word) else HIDDEN for word in path]
    pairs = [pair if _PLAIN_PARAMETER.fullmatch(pair) else HIDDEN for pair in query.split("&")]
    return "/".join([host, *words]) + ("?" + "&".join(dict.fromkeys(pairs)) if query else "")
