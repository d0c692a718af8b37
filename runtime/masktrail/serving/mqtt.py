"""Tracks' events as MQTT messages."""

import json
from collections import OrderedDict, defaultdict
from dataclasses import dataclass
from importlib.util import find_spec
from urllib.parse import quote

from masktrail.errors import InputError
from masktrail.outputs.jsonl import live_fields
from masktrail.result import Result
from masktrail.serving.broker import Broker
from masktrail.serving.outbox import Outbox, OutboxStatus

MOST_REMEMBERED = 4096  # objects of one source
LONGEST_NAME = 256  # characters of a source's name in a topic


@dataclass(frozen=True)
class _Sighting:
    label: str
    box: list[float]


class EventPublisher:
    """Sends each event to PREFIX/SOURCE/TYPE. Each source may call it from a thread of its own."""

    def __init__(self, url: str) -> None:
        """Raises InputError for a refused password or certificate; an absent broker is retried."""
        broker = Broker.parse(url)
        if find_spec("paho") is None:
            raise InputError('MQTT needs the mqtt extra: pip install ".[mqtt]" in a clone')
        self._prefix = broker.prefix
        self._outbox = Outbox(broker)
        # An object that is lost or ends is no longer in the result.
        self._last_seen: dict[str, OrderedDict[int, _Sighting]] = defaultdict(OrderedDict)

    @property
    def status(self) -> OutboxStatus:
        return self._outbox.status

    def publish(self, source_name: str, result: Result) -> None:
        """Give it every result, also those without events. It never waits for the network."""
        seen = self._remember(source_name, result)
        for event in result.events:
            object_id = int(event.id)
            sighting = seen.pop(object_id, None) if event.type == "end" else seen.get(object_id)
            message = {
                "source": source_name,
                "id": object_id,
                "type": event.type,
                "label": sighting and sighting.label,
                "box": sighting and [round(side, 2) for side in sighting.box],
                "frame": result.frame,
                "time": round(result.time, 6),
                **live_fields(result),
            }
            level = quote(source_name[:LONGEST_NAME], safe="", errors="backslashreplace")
            self._outbox.put(f"{self._prefix}/{level}/{event.type}", json.dumps(message))

    def close(self) -> None:
        """Send what still waits, for half a second at most."""
        self._outbox.close()

    def _remember(self, source_name: str, result: Result) -> OrderedDict[int, _Sighting]:
        seen = self._last_seen[source_name]
        visible = zip(result.ids.tolist(), result.labels, result.boxes.tolist(), strict=True)
        for object_id, label, box in visible:
            seen[object_id] = _Sighting(label, box)
            seen.move_to_end(object_id)
        while len(seen) > MOST_REMEMBERED:  # a tracker that is reset ends nothing
            seen.popitem(last=False)
        return seen
