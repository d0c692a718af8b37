"""Prometheus metrics. They are read from the channels when scraped, so tracking pays nothing."""

from collections.abc import Iterator, Mapping
from operator import attrgetter

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from masktrail.live.channel import Channel
from masktrail.serving.health import STATES, CameraHealth
from masktrail.serving.mqtt import EventPublisher

# Kind, name, attribute of CameraHealth, help.
_PER_CAMERA: list[tuple[type[Counter] | type[Gauge], str, str, str]] = [
    (Counter, "frames_received", "statistics.feed.received", "Frames that arrived."),
    (Counter, "frames_dropped", "statistics.feed.dropped", "Frames replaced by a newer one."),
    (Counter, "frames_tracked", "statistics.frames", "Frames that gave a result."),
    (Counter, "keyframes", "statistics.keyframes", "Frames that the detector looked at."),
    (Counter, "damaged_packets", "statistics.feed.damaged", "Packets that did not decode."),
    (Counter, "reconnects", "statistics.feed.reconnects", "Reconnects to the camera."),
    (Counter, "ids", "statistics.ids", "Ids that were started."),
    (Gauge, "objects", "objects", "Objects visible in the latest result."),
    (Gauge, "source_fps", "statistics.feed.frame_rate", "Frames that arrive in a second."),
    (Gauge, "fps", "statistics.fps", "Frames tracked in a second."),
    (Gauge, "detail_ratio", "statistics.detail", "Share of the masks' budget in use."),
    (Gauge, "result_age_seconds", "age", "Time since the latest result's frame arrived."),
]


def build_registry(
    channels: Mapping[str, Channel], mqtt: EventPublisher | None
) -> CollectorRegistry:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_Cameras(channels))
    if mqtt:
        registry.register(_Broker(mqtt))
    return registry


class _Cameras(Collector):
    def __init__(self, channels: Mapping[str, Channel]) -> None:
        self._channels = channels

    def collect(self) -> Iterator[Metric]:
        cameras = {name: CameraHealth.of(channel) for name, channel in self._channels.items()}
        for kind, name, attribute, meaning in _PER_CAMERA:
            family = kind(f"masktrail_{name}", meaning, labels=["camera"])
            for label, camera in cameras.items():
                if (value := attrgetter(attribute)(camera)) is not None:
                    family.add_metric([label], value)
            yield family

        states = Gauge("masktrail_state", "1 for the camera's state.", labels=["camera", "state"])
        latencies = Gauge(
            "masktrail_latency_seconds",
            "From a frame's arrival to its result, over the last few seconds.",
            labels=["camera", "percentile"],
        )
        for label, camera in cameras.items():
            for state in STATES:
                states.add_metric([label, state], int(camera.state == state))
            for rank, seconds in zip(("50", "95", "99"), camera.statistics.latency, strict=True):
                if seconds:  # 0 stands for no recent frames
                    latencies.add_metric([label, rank], seconds)
        yield from (states, latencies)


class _Broker(Collector):
    def __init__(self, mqtt: EventPublisher) -> None:
        self._mqtt = mqtt

    def collect(self) -> Iterator[Metric]:
        status = self._mqtt.status
        yield Gauge("masktrail_mqtt_connected", "1 while connected.", int(status.connected))
        yield Gauge("masktrail_mqtt_waiting", "Events not yet acknowledged.", status.waiting)
        yield Counter("masktrail_mqtt_sent", "Events that the broker acknowledged.", status.sent)
        yield Counter("masktrail_mqtt_lost", "Events that were given up.", status.lost)
