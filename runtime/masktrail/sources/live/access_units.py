"""Joins the RTP payloads of H.264 and H.265 into whole frames, without a frame's delay.

FFmpeg's parser ends a frame when the next begins, and FFmpeg hides RTP's own end mark. But most
senders fill every fragment of a slice except the last, and cut every frame into equally many
slices. Once a stream has kept to both rules for a while, a short payload in the last slice ends
the frame. If it breaks them after that, one frame is damaged and the guessing stops.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from masktrail.sources.decoding import Packet
from masktrail.sources.live.capture import packet_like

START_CODE = b"\0\0\0\1"  # FFmpeg puts it before each NAL unit, but not before later fragments
HEADER_BYTES = 8  # by which a unit's first fragment may be longer than the others
FRAMES_TO_TRUST = 10
LARGEST_FRAME = 32 << 20


@dataclass(frozen=True)
class Syntax:
    slice: re.Pattern[bytes]  # a slice's NAL header; the next bit is set in a frame's first
    key_slice: re.Pattern[bytes]


SYNTAXES = {
    "h264": Syntax(
        re.compile(START_CODE + rb"[\x01\x05\x21\x25\x41\x45\x61\x65](.)", re.DOTALL),
        re.compile(START_CODE + rb"[\x25\x45\x65]"),
    ),
    "hevc": Syntax(
        re.compile(START_CODE + rb"[\x00-\x3f].(.)", re.DOTALL),
        re.compile(START_CODE + rb"[\x20-\x2b]"),
    ),
}


def whole_frames(payloads: Iterable[Packet], syntax: Syntax) -> Iterator[Packet]:
    habits = _Habits()
    held = bytearray()
    last: Packet | None = None
    slices, looks_whole = 0, False
    for payload in payloads:
        content = bytes(payload)
        marks = syntax.slice.findall(content)
        continues_unit = not content.startswith(START_CODE)
        if last is not None and slices:
            if payload.pts != last.pts or (marks and marks[0][0] & 0x80):
                if held:
                    yield packet_like(last, bytes(held))
                habits.note_frame(slices, is_key=bool(syntax.key_slice.search(held)))
                held.clear()
                slices = 0
            elif looks_whole:
                habits.note_mistake()
            elif continues_unit:
                habits.note_fragments(last.size, payload.size)
        if len(held) > LARGEST_FRAME:
            held.clear()
        if held or not continues_unit:  # else the unit's start was lost
            held += content
        last, slices = payload, slices + len(marks)
        looks_whole = habits.suggest_end(slices, payload.size)
        if looks_whole and habits.are_trusted and held:
            yield packet_like(payload, bytes(held))
            held.clear()
    if last is not None and held and slices:
        yield packet_like(last, bytes(held))


class _Habits:
    """How this sender cuts up its frames."""

    def __init__(self) -> None:
        self._full_size = 0  # unknown until a unit has ended in a clearly shorter fragment
        self._most_slices = 1
        self._regular_frames = 0  # in a row, from a keyframe on: that may be cut differently
        self._has_misled = False

    @property
    def are_trusted(self) -> bool:
        return self._regular_frames >= FRAMES_TO_TRUST and not self._has_misled

    def suggest_end(self, slices: int, size: int) -> bool:
        return slices >= self._most_slices and size < self._full_size - HEADER_BYTES

    def note_fragments(self, size: int, next_size: int) -> None:
        if next_size < size - HEADER_BYTES:
            self._full_size = size

    def note_frame(self, slices: int, *, is_key: bool) -> None:
        self._most_slices = max(self._most_slices, slices)
        if self._full_size and (is_key or self._regular_frames):
            self._regular_frames += 1

    def note_mistake(self) -> None:
        self._has_misled |= self.are_trusted
        self._regular_frames = 0
