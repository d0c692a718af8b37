"""Events through a real broker, mosquitto, on the loopback interface."""

import getpass
import json
import logging
import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager
from threading import Event as Flag
from urllib.parse import quote

import numpy as np
import pytest

from channels import ask, block_at
from footage import result_of
from masktrail.errors import InputError
from masktrail.result import Event
from masktrail.serving import outbox
from masktrail.serving.broker import Broker
from masktrail.serving.mqtt import EventPublisher
from masktrail.serving.server import serve
from rtsp import PATIENCE, free_port, wait_until

MOSQUITTO = shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin")
PASSWORD = "s3same/p@ss:#%é"


class Mosquitto:
    """Anyone may use `port`; `login_port` needs ann's password."""

    def __init__(self, folder):
        self.folder, self.port, self.login_port = folder, free_port(), free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        passwords = folder / "passwords"
        subprocess.run(["mosquitto_passwd", "-c", "-b", passwords, "ann", PASSWORD], check=True)
        self.settings = [
            f"user {getpass.getuser()}",
            "per_listener_settings true",
            "persistence true",
            f"persistence_location {folder}/",
            f"listener {self.login_port} 127.0.0.1",
            f"password_file {passwords}",
            f"listener {self.port} 127.0.0.1",
            "allow_anonymous true",
        ]

    def start(self):
        (self.folder / "conf").write_text("\n".join([*self.settings, ""]))
        self.process = subprocess.Popen(
            [MOSQUITTO, "-c", self.folder / "conf"], stderr=subprocess.DEVNULL
        )
        wait_until(self._is_listening)

    def stop(self):
        self.process.send_signal(signal.SIGCONT)
        self.process.terminate()
        self.process.wait()

    def _is_listening(self):
        assert self.process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    @contextmanager
    def subscriber(self):
        """A list that fills with topics and messages. Its session outlives a restart."""
        from paho.mqtt.client import CallbackAPIVersion, Client

        got, subscribed = [], Flag()
        client = Client(CallbackAPIVersion.VERSION2, "test", clean_session=False)
        client.on_message = lambda _, __, item: got.append((item.topic, json.loads(item.payload)))
        client.on_subscribe = lambda *_: subscribed.set()
        client.reconnect_delay_set(0.1, 0.1)
        client.connect("127.0.0.1", self.port)
        client.subscribe("#", qos=1)
        client.loop_start()
        try:
            assert subscribed.wait(PATIENCE)
            yield got
        finally:
            client.disconnect()
            client.loop_stop()


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """The limits are for people, not for a loaded test machine."""
    monkeypatch.setattr(outbox, "FIRST_ANSWER", PATIENCE)
    monkeypatch.setattr(outbox, "FLUSH", PATIENCE)
    monkeypatch.delenv("MASKTRAIL_MQTT_PASSWORD", raising=False)


@pytest.fixture
def broker(tmp_path):
    pytest.importorskip("paho", reason="needs the mqtt extra")
    if not MOSQUITTO:
        pytest.skip("needs mosquitto (Debian has it)")
    mosquitto = Mosquitto(tmp_path)
    mosquitto.start()
    yield mosquitto
    mosquitto.stop()


def nobody(frame, *events):
    result = result_of(np.zeros((4, 4), np.int32), frame)
    result.events.extend(events)
    return result


def starts(ids):
    return nobody(0, *(Event("start", id) for id in ids))


def test_each_event_is_one_message_with_the_last_known_label_and_box(broker):
    with broker.subscriber() as got:
        with closing(EventPublisher(broker.url)) as publisher:
            publisher.publish("door", block_at(utc=1_700_000_000.25, run_id="r1"))
            publisher.publish("door", block_at(x=50, frame=1))
            publisher.publish("roof", nobody(2, Event("lost", 7)))
            publisher.publish("door", nobody(2, Event("lost", 7), Event("end", 7)))
        wait_until(lambda: len(got) == 4)
    assert got[0][1] == {
        "source": "door",
        "id": 7,
        "type": "start",
        "label": "person",
        "box": [40, 80, 100, 200],
        "frame": 0,
        "time": 0,
        "utc": "2023-11-14T22:13:20.250Z",
        "run": "r1",
    }
    assert [(topic, message["label"], message["box"]) for topic, message in got[1:]] == [
        ("masktrail/roof/lost", None, None),
        ("masktrail/door/lost", "person", [50, 80, 110, 200]),
        ("masktrail/door/end", "person", [50, 80, 110, 200]),
    ]


def test_any_source_name_is_one_level_of_the_topic(broker):
    names = ["a/b", "a%2Fb", "+", "#", "$SYS", "nul\0", "caf\udce9", "门", "x" * 70_000]
    with broker.subscriber() as got, closing(EventPublisher(f"{broker.url}/site/1")) as publisher:
        for name in names:
            publisher.publish(name, starts([1]))
        wait_until(lambda: len(got) == len(names))
    assert [message["source"] for _, message in got] == names
    assert len({topic for topic, _ in got}) == len(names)
    assert all(topic.startswith("site/1/") and topic.count("/") == 3 for topic, _ in got)


@pytest.mark.parametrize("where", ["url", "environment"])
def test_a_password_lets_events_through(broker, monkeypatch, where):
    login = f"ann:{quote(PASSWORD, safe='')}" if where == "url" else "ann"
    monkeypatch.setenv("MASKTRAIL_MQTT_PASSWORD", "unused" if where == "url" else PASSWORD)
    with closing(EventPublisher(f"mqtt://{login}@127.0.0.1:{broker.login_port}")) as publisher:
        publisher.publish("door", starts([1]))
    assert publisher.status.sent == 1


@pytest.mark.parametrize(("login", "message"), [("ann:s3same@", "refused the"), ("", "needs a")])
def test_a_refused_password_is_a_clear_error(broker, caplog, login, message):
    with pytest.raises(InputError, match=f"{message} user name and password") as error:
        EventPublisher(f"mqtt://{login}127.0.0.1:{broker.login_port}")
    assert "s3same" not in str(error.value)
    assert caplog.text == ""


@pytest.mark.parametrize(
    "url",
    [
        "ann:s3same@localhost",
        "http://ann:s3same@localhost",
        "mqtt://ann:s3same",
        "mqtt://ann:s3same@",
        "mqtt://ann:s3same/x@localhost",
        "mqtt://ann:12/s3same@localhost",
        "mqtt://ann:12#s3same@localhost",
        "mqtt://ann:s3same@[localhost",
        "mqtt://:s3same@localhost",
        "mqtt://ann:s3same@localhost/a/+",
        "mqtt://ann:s3same@localhost/$SYS",
    ],
)
def test_a_bad_url_is_refused_without_being_quoted(url):
    with pytest.raises(InputError, match="MQTT") as error:
        Broker.parse(url)
    assert "s3same" not in str(error.value)
    assert error.value.__context__ is None or error.value.__suppress_context__


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "paho", None)
    with pytest.raises(InputError, match="mqtt extra"):
        EventPublisher(f"mqtt://127.0.0.1:{free_port()}")


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_tls_needs_a_trusted_certificate(broker, tmp_path, monkeypatch):
    key, certificate, port = tmp_path / "key", tmp_path / "certificate", free_port()
    request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*request.split(), *names], check=True, capture_output=True)
    broker.stop()
    broker.settings += [f"listener {port} 127.0.0.1", "allow_anonymous true"]
    broker.settings += [f"keyfile {key}", f"certfile {certificate}"]
    broker.port = port
    broker.start()

    with pytest.raises(InputError, match="certificate that is not trusted"):
        EventPublisher(f"mqtts://127.0.0.1:{port}")
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    with closing(EventPublisher(f"mqtts://127.0.0.1:{port}")) as publisher:
        publisher.publish("door", starts(range(300)))
    assert publisher.status.sent == 300


def test_an_outage_keeps_the_newest_events_in_order_and_counts_the_rest(
    broker, monkeypatch, caplog
):
    monkeypatch.setattr(outbox, "MOST_WAITING", 250)
    caplog.set_level(logging.INFO, "masktrail")
    with ExitStack() as stack:
        got = stack.enter_context(broker.subscriber())
        publisher = stack.enter_context(closing(EventPublisher(broker.url)))
        server = stack.enter_context(serve([], "0", token="t", mqtt=publisher))
        broker.stop()
        wait_until(lambda: not publisher.status.connected)
        publisher.publish("door", starts(range(300)))
        metrics = ask(server.url, "/metrics?token=t").data.decode().splitlines()
        broker.start()
        wait_until(lambda: len(got) == 250)
    assert [message["id"] for _, message in got] == list(range(50, 300))
    assert {"masktrail_mqtt_lost_total 50.0", "masktrail_mqtt_waiting 250.0"} <= set(metrics)
    assert "trying again" in caplog.text and "did not get 50 of 300 events" in caplog.text


def test_events_in_flight_when_the_broker_dies_are_sent_again(broker):
    with closing(EventPublisher(broker.url)) as publisher:
        broker.process.send_signal(signal.SIGSTOP)
        publisher.publish("door", starts(range(150)))
        wait_until(lambda: len(publisher._outbox._queue) == 150 - outbox.MOST_IN_FLIGHT)
        broker.process.kill()
        broker.process.wait()
        broker.start()
    assert (publisher.status.sent, publisher.status.waiting) == (150, 0)


def test_a_broker_that_starts_late_gets_the_events(broker, caplog):
    broker.stop()
    with closing(EventPublisher(broker.url)) as publisher:
        assert "can't be reached" in caplog.text
        publisher.publish("door", starts([1]))
        broker.start()
    assert publisher.status.sent == 1


def test_a_hung_broker_blocks_neither_publishing_nor_closing(broker, monkeypatch, caplog):
    monkeypatch.setattr(outbox, "FLUSH", 0.1)
    with closing(EventPublisher(broker.url)) as publisher:
        broker.process.send_signal(signal.SIGSTOP)
        publisher.publish("door", starts(range(12_000)))
        assert publisher.status.waiting <= outbox.MOST_WAITING + outbox.MOST_IN_FLIGHT
    assert "did not get 12000 of 12000 events" in caplog.text


def test_the_program_publishes_the_events_that_it_saves(broker, tmp_path):
    rows = [f"{frame},-1,{10 + frame},10,40,80,0.9" for frame in range(1, 9)]
    (tmp_path / "det.txt").write_text("\n".join(rows))
    command = [sys.executable, "-m", "masktrail", "track", "demo", "--max-frames", "8"]
    command += ["--detections", tmp_path / "det.txt", "--save-jsonl", "-"]
    command += ["--mqtt", f"mqtt://ann@127.0.0.1:{broker.login_port}"]
    environment = {**os.environ, "MASKTRAIL_MQTT_PASSWORD": PASSWORD}
    with broker.subscriber() as got:
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        saved = [event for line in done.stdout.splitlines() for event in json.loads(line)["events"]]
        wait_until(lambda: len(got) >= len(saved))
    assert [{"type": message["type"], "id": message["id"]} for _, message in got] == saved
    assert [saved[0]["type"], saved[-1]["type"]] == ["start", "end"]
    assert "s3same" not in done.stdout + done.stderr
