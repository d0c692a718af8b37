"""Count the people who cross a line down the middle of a camera's picture.

pip install supervision
python examples/count_people.py rtsp://192.0.2.7/stream    # or a webcam's 0, a video, or demo
"""

import sys

import supervision as sv

from masktrail import track

line = None
for result in track(sys.argv[1], classes=["person"]):
    if line is None and result.image is not None:
        height, width = result.image.shape[:2]
        top, bottom = sv.Point(width / 2, 0), sv.Point(width / 2, height)
        line = sv.LineZone(top, bottom, triggering_anchors=[sv.Position.CENTER])
    if line:
        rightwards, leftwards = line.trigger(result.to_supervision(masks=False))
        for side, crossed in (("right", rightwards), ("left", leftwards)):
            for person in result.ids[crossed]:
                total = line.in_count + line.out_count
                print(f"{result.time:.1f} s: person {person} went {side}; {total} so far")
