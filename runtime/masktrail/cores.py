"""How many cores this process has."""

import cv2


def usable_cores() -> int:
    """OpenCV's count heeds affinity masks and container quotas, which `os.cpu_count` does not."""
    return cv2.getNumberOfCPUs()
