"""A new process for each case, so that none inherits another's memory or threads."""

import multiprocessing
import signal
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import TypeVar, cast

from masktrail.errors import MasktrailError

Answer = TypeVar("Answer")


def in_new_process(work: Callable[[], Answer], prepare: Callable[[], None] | None = None) -> Answer:
    """Both functions travel through a pipe, so no password shows in the list of processes."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_serve, args=(work, prepare, sender), daemon=True)
    with receiver:
        with sender:
            process.start()
        try:
            answer = receiver.recv()
        except EOFError:
            process.join()
            hint = "; it may have run out of memory" if process.exitcode == -9 else ""
            raise MasktrailError(
                f"its process ended with status {process.exitcode}{hint}"
            ) from None
        finally:
            process.kill()
            process.join()
    if isinstance(answer, Exception):
        raise answer
    return cast(Answer, answer)


def _serve(
    work: Callable[[], object], prepare: Callable[[], None] | None, sender: Connection
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends it, without a traceback
    if prepare:
        prepare()
    try:
        sender.send(work())
    except (MasktrailError, OSError) as error:
        sender.send(error)
