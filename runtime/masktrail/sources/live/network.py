"""Streams over RTSP and HTTP."""

import errno
import socket
import ssl
from collections.abc import Iterator
from itertools import islice
from urllib.parse import urlsplit

import av
from av.container import Flags

from masktrail.errors import InputError
from masktrail.sources.decoding import Packet
from masktrail.sources.live.access_units import SYNTAXES, whole_frames
from masktrail.sources.live.address import Url
from masktrail.sources.live.capture import BRIEF_PROBING, Capture, open_capture
from masktrail.sources.live.connection import Connection, LoginError
from masktrail.sources.live.settings import FeedSettings

RTSP_SCHEMES = ("rtsp", "rtsps")
HTTP_SCHEMES = ("http", "https")
TLS_SCHEMES = ("rtsps", "https")
LONGEST_RTSP_LOGIN = 127  # FFmpeg cuts a longer one short
PLAYLIST_FORMATS = ("hls", "dash")  # they come several seconds at a time


def read_url(url: Url, settings: FeedSettings, connection: Connection) -> None:
    _check(url, settings)
    # A little later than the feed gives up, whose message then counts.
    options = {"timeout": str(min(round((settings.longest_silence + 0.5) * 1e6), 2**31 - 1))}
    if url.scheme in TLS_SCHEMES:
        options["tls_verify"] = str(int(settings.verify_tls))
        # PyAV's TLS library looks for the system's authorities where its build machine had them.
        if authorities := settings.ca_file or ssl.get_default_verify_paths().cafile:
            options["ca_file"] = str(authorities)
    read = _read_rtsp if url.scheme in RTSP_SCHEMES else _read_http
    try:
        read(url, options, settings, connection)
    except av.FFmpegError as error:
        if connection.has_delivered:
            raise InputError(f"the connection to {url} broke: {error.strerror}") from None
        raise explain(error, url, settings) from None


def explain(error: av.FFmpegError, url: Url, settings: FeedSettings) -> InputError:
    """Why a stream did not start."""
    if isinstance(error, av.error.HTTPUnauthorizedError):
        cause = "refused the user or password" if url.login else "needs a user and a password"
        return LoginError(f"{url} {cause}")
    if isinstance(error, av.error.HTTPForbiddenError):
        return LoginError(f"{url} forbids access: the account may lack the right or be locked")
    if isinstance(error, av.error.HTTPNotFoundError | av.error.HTTPBadRequestError):
        return InputError(f"{url} has no stream: the server answers, so check the path")
    if isinstance(error, ConnectionRefusedError):
        return InputError(f"{url} refused the connection: check the port, and that the server runs")
    if isinstance(error, TimeoutError):
        return InputError(f"{url} timed out")
    if error.errno == errno.EIO and not _host_exists(url):
        return InputError(f"can't reach {url}: there is no such host")
    if error.errno == errno.EIO and url.scheme in TLS_SCHEMES and settings.verify_tls:
        return InputError(
            f"can't make a trusted connection to {url}: if it signs its own certificate, "
            "set feed.ca_file to that (it must name this host), or feed.verify_tls to false"
        )
    if isinstance(error, av.error.InvalidDataError) or (
        error.errno == errno.EIO and url.scheme == "http"
    ):
        return InputError(f"{url} answers, but holds no video")
    return InputError(f"can't open {url}: {error.strerror}")


def _check(url: Url, settings: FeedSettings) -> None:
    if url.scheme not in RTSP_SCHEMES + HTTP_SCHEMES:
        schemes = ", ".join(RTSP_SCHEMES + HTTP_SCHEMES)
        raise InputError(f"{url.scheme} URLs are not supported, only {schemes}")
    try:
        parts = urlsplit(f"//{url.location}")
        is_sound = parts.hostname and parts.port != 0 and url.location.isprintable()
    except ValueError:
        is_sound = False
    if not is_sound:
        raise InputError(f"expected a URL like {url.scheme}://HOST:PORT/PATH, got {url}")
    if url.scheme in RTSP_SCHEMES and len(url.login) > LONGEST_RTSP_LOGIN:
        raise InputError(
            f"the user and password of {url} are too long: "
            f"escaped, they may have {LONGEST_RTSP_LOGIN} characters together"
        )
    if url.scheme in TLS_SCHEMES and settings.ca_file and not settings.ca_file.is_file():
        raise InputError(f"feed.ca_file: {settings.ca_file} does not exist")


def _read_rtsp(
    url: Url, options: dict[str, str], settings: FeedSettings, connection: Connection
) -> None:
    options = options | {
        # Over UDP, the video of an rtsps URL would travel in the clear.
        "rtsp_transport": "tcp" if url.scheme in TLS_SCHEMES else settings.transport,
        "probesize": "32",  # the server has described the stream
        "max_delay": "100000",  # microseconds to wait for a UDP packet that is out of order
        "buffer_size": str(4 << 20),  # of the socket: a keyframe comes in one burst
        "fflags": "+noparse+nofillin" if settings.low_latency else "+genpts",
    }
    only_video = options | {"allowed_media_types": "video"}
    try:
        with open_capture(url.reveal(), only_video, settings, str(url)) as capture:
            packets = _unparsed_to_whole(capture, connection) if settings.low_latency else None
            capture.play(connection, packets)
    except (av.error.HTTPServerError, av.error.HTTPOtherClientError):
        # A server also objects when it is asked to play nothing. If so, this says "no video".
        with open_capture(url.reveal(), options, settings, str(url)):
            raise


def _unparsed_to_whole(capture: Capture, connection: Connection) -> Iterator[Packet]:
    if syntax := SYNTAXES.get(capture.stream.codec_context.codec.canonical_name):
        return whole_frames(capture.packets(connection), syntax)
    # Other codecs get FFmpeg's parser back, which has missed the packet that was read to probe.
    capture.container.flags &= ~(Flags.no_parse | Flags.no_fillin).value
    return islice(capture.packets(connection), 1, None)


def _read_http(
    url: Url, options: dict[str, str], settings: FeedSettings, connection: Connection
) -> None:
    options = options | BRIEF_PROBING | {"rw_timeout": options["timeout"]}
    with open_capture(url.reveal(), options, settings, str(url)) as capture:
        format = capture.container.format.name
        # Some MJPEG cameras announce a huge size, and a playlist's size is that of its text.
        has_size = (capture.container.size or 0) > 0 and format not in ("mpjpeg", *PLAYLIST_FORMATS)
        connection.finite = has_size or capture.states_its_length
        connection.paced = connection.finite or format in PLAYLIST_FORMATS
        capture.play(connection, _until_hang_up(capture.packets(connection), has_size))


def _until_hang_up(packets: Iterator[Packet], has_size: bool) -> Iterator[Packet]:
    """A server that states no size may mark the end by hanging up, which FFmpeg calls an error."""
    try:
        yield from packets
    except av.FFmpegError as error:
        if has_size or error.errno != errno.EIO:
            raise


def _host_exists(url: Url) -> bool:
    try:
        socket.getaddrinfo(urlsplit(f"//{url.location}").hostname, None)
    except (OSError, UnicodeError):
        return False
    return True
