"""Gets messages to an MQTT broker, in order and at least once, without making anyone wait."""

import logging
import secrets
import ssl
from collections import deque
from dataclasses import dataclass
from threading import Event, Lock, Thread
from typing import TYPE_CHECKING

from masktrail.errors import InputError
from masktrail.serving.broker import Broker

if TYPE_CHECKING:
    from paho.mqtt.client import Client
    from paho.mqtt.reasoncodes import ReasonCode

MOST_WAITING = 10_000  # messages; past that, the oldest are lost
MOST_IN_FLIGHT = 100
# Seconds:
FIRST_ANSWER = 3.0
FLUSH = 0.5
KEEP_ALIVE = 15
SHORTEST_PAUSE, LONGEST_PAUSE = 0.25, 5.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class OutboxStatus:
    connected: bool
    waiting: int
    sent: int  # acknowledged by the broker
    lost: int


class Outbox:
    """Only its own thread touches the client.

    paho's thread would hide why a connection failed, let new messages overtake old ones after a
    reconnect, and take seconds to stop.
    """

    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._client = self._new_client()
        self._lock = Lock()  # over the queue and the counts
        self._queue: deque[tuple[str, str]] = deque()
        self._in_flight = self._sent = self._lost = 0
        self._connected = self._abandoned = False
        self._problem: str | None = None  # the one last logged
        self._refusal: str | None = None  # a problem that waiting will not cure
        self._started = False
        self._answered, self._wake, self._closing = Event(), Event(), Event()
        self._thread = Thread(target=self._run, name="masktrail-mqtt", daemon=True)
        self._thread.start()
        try:
            self._answered.wait(FIRST_ANSWER)
            self._started = True
            if self._refusal:
                raise InputError(f"{broker} {self._refusal}")
        except BaseException:  # Ctrl-C too
            self.close()
            raise

    @property
    def status(self) -> OutboxStatus:
        with self._lock:
            waiting = len(self._queue) + self._in_flight
            return OutboxStatus(self._connected, waiting, self._sent, self._lost)

    def put(self, topic: str, payload: str) -> None:
        with self._lock:
            self._queue.append((topic, payload))
            if len(self._queue) > MOST_WAITING:
                self._queue.popleft()
                self._lost += 1
        self._wake.set()

    def close(self) -> None:
        if self._closing.is_set():
            return
        self._closing.set()
        self._wake.set()
        self._thread.join(FLUSH)
        self._abandoned = True
        status = self.status
        if missed := status.lost + status.waiting:
            log.warning(
                "%s did not get %d of %d events", self._broker, missed, missed + status.sent
            )

    def _new_client(self) -> "Client":
        from paho.mqtt.client import Client
        from paho.mqtt.enums import CallbackAPIVersion

        client = Client(CallbackAPIVersion.VERSION2, f"masktrail{secrets.token_hex(7)}")
        # paho sends bytes as they are, and a password need not be UTF-8.
        client.username_pw_set(self._broker.user, self._broker.password)  # type: ignore[arg-type]
        if self._broker.tls:
            client.tls_set_context(ssl.create_default_context())
        client.max_inflight_messages_set(MOST_IN_FLIGHT)
        client.on_connect = lambda _client, _data, _flags, reason, _more: self._on_answer(reason)
        client.on_publish = lambda *_: self._on_acknowledged()
        return client

    def _run(self) -> None:
        pause = SHORTEST_PAUSE
        while True:
            last_try = self._closing.is_set()
            problem = self._attempt()
            pause = SHORTEST_PAUSE if self._connected else min(2 * pause, LONGEST_PAUSE)
            self._connected = False
            if self._refusal and not self._started:
                self._answered.set()
                return  # the constructor raises it
            if problem != self._problem and not self._closing.is_set():
                log.warning("%s %s; trying again", self._broker, problem)
            self._problem = problem
            self._answered.set()
            if self._closing.wait(pause) and (last_try or self._is_done()):
                return

    def _attempt(self) -> str | None:
        """Connect and send until the connection ends, and say what was wrong, if anything."""
        self._refusal = None
        try:
            self._client.connect(self._broker.host, self._broker.port, KEEP_ALIVE)
            return None if self._send_until_done() else self._refusal or "stopped answering"
        except ssl.SSLCertVerificationError as error:
            self._refusal = f"has a certificate that is not trusted: {error.verify_message}"
            return self._refusal
        except OSError as error:
            return f"can't be reached: {error.strerror or error}"

    def _send_until_done(self) -> bool:
        while not self._is_done():
            self._wake.clear()
            while self._connected and (message := self._take()):
                self._client.publish(*message, qos=1)
            idle = self._connected and not self._in_flight
            if idle and not self._closing.is_set():
                self._wake.wait(1)
            if self._client.loop(0 if idle else 0.1):
                return False
        self._client.disconnect()
        return True

    def _take(self) -> tuple[str, str] | None:
        with self._lock:
            if not self._queue or self._in_flight >= MOST_IN_FLIGHT:
                return None
            self._in_flight += 1
            return self._queue.popleft()

    def _is_done(self) -> bool:
        return self._abandoned or (self._closing.is_set() and not self.status.waiting)

    def _on_answer(self, reason: "ReasonCode") -> None:
        if reason in ("Bad user name or password", "Not authorized"):
            given = "refused the" if self._broker.user else "needs a"
            self._refusal = f"{given} user name and password"
        elif not reason.is_failure:
            if self._problem:
                log.info("connected to %s; events lost so far: %d", self._broker, self._lost)
            self._connected, self._problem = True, None
            self._answered.set()

    def _on_acknowledged(self) -> None:
        with self._lock:
            self._in_flight -= 1
            self._sent += 1
