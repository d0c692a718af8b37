"""A video stream on standard input."""

import os
import stat

import av

from masktrail.errors import InputError
from masktrail.sources.live.address import StandardInput
from masktrail.sources.live.capture import BRIEF_PROBING, open_capture
from masktrail.sources.live.connection import Connection
from masktrail.sources.live.settings import FeedSettings


def read_standard_input(
    pipe: StandardInput, settings: FeedSettings, connection: Connection
) -> None:
    if os.isatty(0):
        raise InputError(f"{pipe} is a terminal: pipe a video stream into it")
    try:
        # FFmpeg reads it itself: a thread that waits in sys.stdin would abort Python's exit.
        with open_capture("fd:", BRIEF_PROBING, settings, str(pipe)) as capture:
            is_file = stat.S_ISREG(os.fstat(0).st_mode)
            connection.paced = settings.replay or is_file or capture.states_its_length
            capture.play(connection)
    except av.FFmpegError as error:
        raise InputError(f"can't read {pipe} as a video: {error.strerror}") from None
