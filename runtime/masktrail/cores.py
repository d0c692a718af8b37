"""The process's cores, and which threads get them first."""

import os
import sys
import threading

import cv2

CAN_GIVE_WAY = sys.platform == "linux"  # elsewhere a priority holds for the whole process
_NICENESS = 5  # a third of the usual share, so that a busy machine does not starve the thread


def usable_cores() -> int:
    """OpenCV's count heeds affinity masks and container quotas, which `os.cpu_count` does not."""
    return cv2.getNumberOfCPUs()


def give_way() -> None:
    """Let other threads go before this one, and before those that it starts."""
    if CAN_GIVE_WAY:
        thread = threading.get_native_id()
        os.setpriority(os.PRIO_PROCESS, thread, os.getpriority(os.PRIO_PROCESS, thread) + _NICENESS)
