"""A real RTSP server on the loopback interface, and a camera that publishes to it."""

import base64
import hashlib
import json
import os
import shutil
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

import av

Value = TypeVar("Value")

MISSING = "needs mediamtx on PATH (conda-forge has it)"
PATIENCE = 60.0


def has_mediamtx() -> bool:
    return shutil.which("mediamtx") is not None


def wait_until(condition: Callable[[], Value], seconds: float = PATIENCE) -> Value:
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds:g} s in vain")
        time.sleep(0.01)
    return value


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _free_udp_pair() -> int:
    """An even port for RTP, with the next one free for RTCP."""
    while True:
        port = free_port() & ~1
        with (
            suppress(OSError),
            socket.socket(type=socket.SOCK_DGRAM) as rtp,
            socket.socket(type=socket.SOCK_DGRAM) as rtcp,
        ):
            rtp.bind(("127.0.0.1", port))
            rtcp.bind(("127.0.0.1", port + 1))
            return port


class Server:
    """mediamtx, which runs inside `with`. Anyone may publish; readers need the login, if any.

    `tls` is a key and a certificate, with which it also serves rtsps on `tls_port`.
    """

    def __init__(
        self,
        folder: Path,
        login: tuple[str, str] | None = None,
        tls: tuple[Path, Path] | None = None,
    ) -> None:
        self.port, self.tls_port = free_port(), free_port()
        self._process: subprocess.Popen[bytes] | None = None
        self._config = folder / f"mediamtx-{self.port}.yml"
        rtp, srtp = _free_udp_pair(), _free_udp_pair()
        reader = (
            {"user": _hashed(login[0]), "pass": _hashed(login[1])} if login else {"user": "any"}
        )
        config: dict[str, object] = {
            **dict.fromkeys(("rtmp", "hls", "webrtc", "srt", "api", "metrics", "playback"), False),
            "logLevel": "error",
            "readTimeout": "60s",  # a paused publisher stays connected
            "rtspTransports": ["tcp", "udp"],
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtpAddress": f"127.0.0.1:{rtp}",
            "rtcpAddress": f"127.0.0.1:{rtp + 1}",
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "publish"}]},
                {**reader, "permissions": [{"action": "read"}]},
            ],
            "paths": {"all_others": {}},
        }
        if tls:
            config |= {
                "rtspEncryption": "optional",
                "rtspsAddress": f"127.0.0.1:{self.tls_port}",
                "srtpAddress": f"127.0.0.1:{srtp}",
                "srtcpAddress": f"127.0.0.1:{srtp + 1}",
                "rtspServerKey": str(tls[0]),
                "rtspServerCert": str(tls[1]),
            }
        self._config.write_text(json.dumps(config))

    def url(self, path: str = "cam", login: str = "") -> str:
        """`login` is USER:PASSWORD, and goes into the URL as it is."""
        return f"rtsp://{login}{'@' if login else ''}127.0.0.1:{self.port}/{path}"

    def start(self) -> None:
        self._process = subprocess.Popen(
            ["mediamtx", self._config], cwd=self._config.parent, stdout=subprocess.DEVNULL
        )
        wait_until(self._is_listening)

    def stop(self) -> None:
        """Without a goodbye, as in a crash."""
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None

    def restart(self) -> None:
        self.stop()
        self.start()

    def freeze(self, frozen: bool = True) -> None:
        """Connections stay open, but nothing is sent or answered."""
        assert self._process
        os.kill(self._process.pid, signal.SIGSTOP if frozen else signal.SIGCONT)

    def _is_listening(self) -> bool:
        assert self._process and self._process.poll() is None, "mediamtx did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def __enter__(self) -> "Server":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def _hashed(text: str) -> str:
    """In the clear, mediamtx allows only some characters."""
    return "sha256:" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


class Publisher:
    """Inside `with`, sends a file's packets in a loop at their own rate, and outlives the server.

    `on_send` gets each packet's number in the file just before it is sent, and `alter` may
    return other content for it. While `paused` is set, the stream is frozen.
    """

    def __init__(
        self,
        video: Path,
        url: str,
        on_send: Callable[[int], None] = lambda number: None,
        alter: Callable[[int, bytes], bytes] = lambda number, content: content,
    ) -> None:
        self.paused, self.connected = threading.Event(), threading.Event()
        self._video, self._url, self._on_send, self._alter = video, url, on_send, alter
        self._stopped, self._leaving = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self) -> "Publisher":
        self._thread.start()
        wait_until(self.connected.is_set)
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self._thread.join()

    def reconnect(self) -> None:
        """The server then drops its readers."""
        self._leaving.set()

    def _run(self) -> None:
        with av.open(self._video) as file:
            source = file.streams[0]
            packets = [(bytes(p), p.pts or 0, p.is_keyframe) for p in file.demux(source) if p.size]
            while not self._stopped.is_set():
                with suppress(av.FFmpegError):
                    self._publish(source, packets)
                self.connected.clear()
                self._stopped.wait(0.02)

    def _publish(self, source: av.stream.Stream, packets: list[tuple[bytes, int, bool]]) -> None:
        stamps, tick = sorted(pts for _, pts, _ in packets), source.time_base
        assert tick
        step = (stamps[-1] - stamps[0]) / (len(stamps) - 1)
        options = {"rtsp_transport": "tcp", "pkt_size": "1400", "timeout": "5000000"}
        with av.open(self._url, "w", "rtsp", options) as server:
            stream = server.add_stream_from_template(source)
            server.start_encoding()
            _send_without_delay(urlsplit(self._url).port)
            self._leaving.clear()
            self.connected.set()
            started = time.monotonic()
            for sent in count():
                due = started + float(sent * step * tick)
                if self._stopped.wait(due - time.monotonic()) or self._leaving.is_set():
                    return
                if self.paused.is_set():
                    continue
                number = sent % len(packets)
                content, pts, is_keyframe = packets[number]
                packet: av.Packet[av.stream.Stream] = av.Packet(self._alter(number, content))
                packet.stream, packet.time_base, packet.is_keyframe = stream, tick, is_keyframe
                packet.pts = pts - stamps[0] + round((sent - number) * step)
                packet.dts = round((sent - 3) * step)  # early enough for B-frames
                self._on_send(number)
                server.mux(packet)


def _send_without_delay(port: int | None) -> None:
    """FFmpeg leaves Nagle's algorithm on, which holds back the end of a frame for 40 ms."""
    for entry in Path("/dev/fd").iterdir():
        with suppress(OSError):
            if entry.is_socket():
                with socket.socket(fileno=os.dup(int(entry.name))) as link:
                    if link.getpeername() == ("127.0.0.1", port):
                        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
