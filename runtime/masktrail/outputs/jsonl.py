"""One line of JSON for each frame."""

import json
from datetime import datetime, timezone

from masktrail.result import Result


def json_line(result: Result, source: str) -> str:
    masks = result.rles() if result.patches else None
    objects = [
        {
            "id": int(result.ids[row]),
            "label": result.labels[row],
            "score": round(float(result.scores[row]), 3),
            "box": [round(side, 2) for side in result.boxes[row].tolist()],
            "mask": masks[row] if masks else None,
            "origin": result.origins[row],
            "quality": round(float(result.qualities[row]), 3),
        }
        for row in range(len(result))
    ]
    record = {
        "source": source,
        "frame": result.frame,
        "time": round(result.time, 6),
        **live_fields(result),
        "objects": objects,
        "events": [{"type": event.type, "id": int(event.id)} for event in result.events],
    }
    if result.overflow:
        record["overflow"] = result.overflow
    return json.dumps(record, separators=(",", ":"))


def live_fields(result: Result) -> dict[str, str]:
    fields = {}
    if result.utc is not None:
        moment = datetime.fromtimestamp(result.utc, timezone.utc)
        fields["utc"] = moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    if result.run_id is not None:
        fields["run"] = result.run_id
    return fields
