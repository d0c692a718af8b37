"""Cut one object out of a video, as PNG files with a clear background.

python examples/cut_out.py dog.mov cut/ 120 300 640 900    # its box in the first frame
"""

import sys
from pathlib import Path

import numpy as np
import PIL.Image

from masktrail import Tracker, read_frames

video, folder, *corners = sys.argv[1:]
Path(folder).mkdir(parents=True, exist_ok=True)

with Tracker(detector="none") as tracker:
    for number, (frame, time) in enumerate(read_frames(video)):  # upright, as a player shows them
        if number == 0:
            wanted = tracker.add(frame, box=[float(side) for side in corners])  # x1, y1, x2, y2
        result = tracker.step(frame, time)
        alpha = (result.id_map == wanted) * np.uint8(255)
        picture = PIL.Image.fromarray(np.dstack([frame[..., ::-1], alpha]))
        picture.save(Path(folder, f"{number:05}.png"), compress_level=1)
