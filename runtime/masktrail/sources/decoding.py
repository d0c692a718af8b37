"""From packets to BGR images: what files and live streams have in common."""

from fractions import Fraction
from typing import Any, TypeAlias, cast

import av
import cv2
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from masktrail.arrays import Image
from masktrail.limits import MAX_PIXELS
from masktrail.sources.hdr import HDR_CURVES, tone_mapped
from masktrail.sources.orientation import Orientation

Packet: TypeAlias = "av.Packet[av.stream.Stream]"

# FFmpeg plays text files as if they were typed on a terminal.
TEXT_FORMATS = {"tty", "bin", "idf", "adf", "xbin"}
NO_STAMPS = av.format.Flags.no_timestamps.value
# Opening a container decodes a picture too, so it takes these as well. FFmpeg counts padded rows.
DECODER_OPTIONS = {"max_pixels": str(MAX_PIXELS + (MAX_PIXELS >> 6))}
# Before PyAV 19, which Python 3.10 can't have, a title that is not UTF-8 would be an error.
ANY_TITLE: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__ < "19" else {}
# FFmpeg's numbers for the colour matrices that its converter knows. Any other counts as untagged.
MATRICES, UNTAGGED = {0, 1, 4, 5, 6, 7, 9}, 2


def find_video(container: InputContainer) -> av.VideoStream | None:
    """The stream of moving pictures that a player would choose, of those with a decoder."""
    streams = [
        stream
        for stream in container.streams.video
        if stream.codec_context and not stream.disposition & av.stream.Disposition.attached_pic
    ]
    if not streams or container.format.name in TEXT_FORMATS:
        return None
    chosen = max(streams, key=lambda stream: av.stream.Disposition.default in stream.disposition)
    chosen.codec_context.options = dict(DECODER_OPTIONS)
    return chosen


def has_stamps(container: InputContainer) -> bool:
    """Where a format has none, FFmpeg makes them up at 25 a second."""
    return not (container.format.flags & NO_STAMPS or container.format.name.endswith("_pipe"))


def decode_packet(
    stream: av.VideoStream, packet: "Packet | None"
) -> tuple[list[av.VideoFrame], bool]:
    """The pictures that the packet completes (None drains the decoder), and whether it failed."""
    try:
        pictures = stream.decode(packet)
    except av.FFmpegError:
        return [], True
    for picture in pictures:
        picture.time_base = stream.time_base  # drained pictures come without one before PyAV 18
    return pictures, any(picture.is_corrupt for picture in pictures)


class Converter:
    """Keep one for a whole stream: setting it up costs more than converting a picture."""

    def __init__(self) -> None:
        self._reformatter = VideoReformatter()
        self._orientation: Orientation | None = None

    def pixel_aspect(self, stream: av.VideoStream, picture: av.VideoFrame) -> Fraction:
        """Of the upright image. One near 1 comes from rounding, and an extreme one is a fault."""
        ratio = stream.sample_aspect_ratio or stream.codec_context.sample_aspect_ratio
        aspect = Fraction(ratio.numerator, ratio.denominator) if ratio else Fraction(1)
        if not 1.01 < max(aspect, 1 / aspect) <= 4:
            return Fraction(1)
        return 1 / aspect if self._orientation_of(picture).transposed else aspect

    def to_image(
        self, picture: av.VideoFrame, width: int | None = None, height: int | None = None
    ) -> Image:
        """BGR as a player shows it, scaled to the size if one is given, then turned upright."""
        if picture.colorspace not in MATRICES:
            picture.colorspace = UNTAGGED
        converted = self._reformatter.reformat(picture, width, height, "bgr24", threads=1)
        image = cast(Image, converted.to_ndarray())
        if converted is picture:  # the decoder may still build the next picture on these pixels
            image = image.copy()
        if picture.interlaced_frame:
            _keep_top_field(image)
        if picture.color_trc in HDR_CURVES:
            image = tone_mapped(image, picture.color_trc, picture.color_primaries)
        return self._orientation_of(picture).apply(image)

    def _orientation_of(self, picture: av.VideoFrame) -> Orientation:
        """The first picture's holds for all: later ones may not say."""
        self._orientation = self._orientation or Orientation.of(picture)
        return self._orientation


def _keep_top_field(image: Image) -> None:
    """The other field shows another moment, which gives whatever moves the edge of a comb."""
    if len(image) > 2:
        image[1:-1:2] = cv2.addWeighted(image[:-2:2], 0.5, image[2::2], 0.5, 0)
    if len(image) % 2 == 0:
        image[-1] = image[-2]
