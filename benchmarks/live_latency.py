"""Time from sender to result and frames dropped, for masktrail and for Ultralytics in turn.

python benchmarks/live_latency.py DATA
"""

import os
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import masktrail
from against_ultralytics import CONTENDERS, Contender
from live_measurement import Seen, load, watch
from live_rig import RATE, arguments, encoded_clip, open_rig
from masktrail.config import parse_overrides
from peer import Peer
from summary import cpu_name

SIZE = (576, 768)
PEER_SCRIPT = Path(__file__).with_name("live_run_ultralytics.py")


def run(
    contender: Contender, url: str, seconds: float, peer: Peer, settings: list[str]
) -> list[Seen]:
    model = peer.onnx_file(SIZE) if contender.model == "onnx" else None
    if contender.peer_options is None:
        chosen = parse_overrides(settings)
        tracked = masktrail.track(url, classes=["person"], detector=model, settings=chosen)
        with closing(tracked) as results:
            return watch((result.image for result in results), seconds)
    with TemporaryDirectory() as scratch:
        report = Path(scratch, "seen.json")
        tracker = contender.peer_options[0]
        peer.run(PEER_SCRIPT, url, model or peer.weights, str(seconds), report, tracker)
        return load(report)


def main() -> None:
    names = ["default", "peer-pytorch", "yolo", "peer-onnx"]
    parser = arguments(__doc__)
    parser.add_argument("--contenders", nargs="+", choices=names, default=names)
    parser.add_argument("--seconds", type=float, default=27, help="for each, after its warm-up")
    parser.add_argument("--peer-python", type=Path, help="a Python with Ultralytics")
    parser.add_argument("--cache", type=Path, default=Path("runs/peer"), help="keeps the peer")
    options = parser.parse_args()
    seconds = 2 if options.short else options.seconds
    clip, peer = encoded_clip(options.data), Peer(options.cache, options.peer_python)

    print(
        f"RTSP at {RATE} FPS, {seconds:g} s each, people only. "
        f"{cpu_name()}, {os.cpu_count()} cores. Ultralytics {peer.version}.\n\n"
        "| | sender to result, p50 | p95 | p99 | frames dropped |\n|---|---|---|---|---|"
    )
    for name in options.contenders:
        with open_rig(clip) as rig:
            seen = run(CONTENDERS[name], rig.url, seconds, peer, options.settings)
            places, sent_at = np.array(rig.sendings_of(seen)).T
        delays = np.percentile(np.array(seen)[:, 1] - sent_at, [50, 95, 99])
        dropped = 1 - len(set(places)) / (places[-1] - places[0] + 1)
        cells = [CONTENDERS[name].title, *(f"{1000 * d:.0f} ms" for d in delays), f"{dropped:.1%}"]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
