"""The webcam path against the vivid driver, whose camera is /dev/video0. run.sh starts this."""

import fcntl
import logging
import struct
import threading
from contextlib import closing
from pathlib import Path

from masktrail import InputError
from masktrail.sources.live.select import open_feed
from masktrail.sources.live.settings import FeedSettings

PATIENCE = 60
SET_CONTROL, DISCONNECT = 0xC008561C, 0x00F0F041  # VIDIOC_S_CTRL, and vivid's "Disconnect" button


def camera(source=0, **settings):
    return closing(open_feed(source, FeedSettings(timeout=PATIENCE, **settings), name=str(source)))


def wait_until_released():
    for thread in threading.enumerate():
        if thread.name.startswith("masktrail-"):
            thread.join()


def check_frames(source, shape, **settings):
    with camera(source, **settings) as feed:
        frames = [feed.take(PATIENCE) for _ in range(6)]
        print(source, settings, frames[-1].image.shape, feed.status)
    wait_until_released()
    assert frames[-1].image.shape == shape
    assert frames[-1].time > frames[0].time
    blue, green, red = frames[-1].image[-9, shape[1] * 11 // 16].tolist()  # the red colour bar
    assert red > 150 > 50 > max(blue, green)


def check_refusal(message, source=0, **settings):
    with camera(source, **settings) as feed:
        try:
            feed.take(PATIENCE)
        except InputError as error:
            print("refused:", error)
            assert message in str(error)
        else:
            raise AssertionError(f"expected: {message}")


logging.basicConfig(level=logging.INFO, format="log: %(message)s")
check_frames(0, (360, 640, 3))
check_frames("/dev/video0", (180, 320, 3), size="320x180", rate=10, pixel_format="nv12")
check_frames("camera:vivid", (180, 320, 3), size="320x180", pixel_format="bgr24")
for unsupported in ({"size": "333x222"}, {"rate": 240}, {"pixel_format": "mjpeg"}):
    check_refusal("does not support", **unsupported)
    wait_until_released()
check_refusal("there is no camera 9", 9)
check_refusal("cameras found: 'vivid'", "camera:other")
check_refusal("no device that captures video", 1)

with camera() as first:
    first.take(PATIENCE)
    check_refusal("is busy")
    with Path("/dev/video0").open("rb", buffering=0) as device:
        fcntl.ioctl(device, SET_CONTROL, struct.pack("Ii", DISCONNECT, 1))
    while first.status.state != "reconnecting":
        first.take(0.1)
    print("unplugged:", first.status)
