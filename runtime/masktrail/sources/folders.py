"""Folders of frames: plain images, or a sequence as MOTChallenge lays it out."""

import configparser
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel, Field, PositiveInt, ValidationError

from masktrail.errors import InputError
from masktrail.frame import Frame
from masktrail.limits import MAX_FRAME_NUMBER, MAX_SETTINGS_BYTES
from masktrail.sources.images import IMAGE_ENDINGS, list_files, open_images
from masktrail.sources.source import Source
from masktrail.sources.text import read_text
from masktrail.sources.video import open_video

VIDEO_ENDINGS = {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".ts", ".mpg", ".mpeg", ".wmv"}
UNREAD_ENDINGS = {".heic", ".heif", ".avif", ".dng", ".exr"}
INFO_FILE = "seqinfo.ini"


class SequenceInfo(BaseModel):
    """What a seqinfo.ini says. Its parser gives the keys in lower case."""

    frame_rate: float | None = Field(None, alias="framerate", gt=0, allow_inf_nan=False)
    length: PositiveInt | None = Field(None, alias="seqlength", le=MAX_FRAME_NUMBER)
    image_folder: str = Field("img1", alias="imdir")


def read_sequence_info(folder: Path) -> SequenceInfo:
    path = folder / INFO_FILE
    parser = configparser.ConfigParser(interpolation=None)
    try:
        if path.exists():
            parser.read_string(read_text(path, MAX_SETTINGS_BYTES), path.name)
        values = {key: value for section in parser.values() for key, value in section.items()}
        return SequenceInfo.model_validate(values)
    except configparser.Error as error:
        raise InputError(f"can't read {path}: {' '.join(error.message.split())}") from None
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"{path}: {fault['loc'][0]}={fault['input']}: {fault['msg']}") from None


def open_folder(folder: Path, frame_rate: float) -> Source:
    """The folder's images or its one video. A sequence with neither has frames without images."""
    info = read_sequence_info(folder)
    frame_rate = info.frame_rate or frame_rate
    image_folder = folder / info.image_folder
    images = list_files(image_folder if image_folder.is_dir() else folder, IMAGE_ENDINGS)
    videos = list_files(folder, VIDEO_ENDINGS)
    if len(images) > len(videos):  # one image beside a video is its thumbnail
        source = open_images(images, frame_rate)
    elif len(videos) == 1:
        source = open_video(videos[0], frame_rate)
        if info.frame_rate:
            source = _evenly_spaced(source, info.frame_rate)
    elif videos:
        raise InputError(f"{folder} holds {len(videos)} videos: name the ones to track")
    elif info.length:
        source = _without_images(info.length, frame_rate)
    elif others := list_files(folder, UNREAD_ENDINGS):
        raise InputError(f"{folder} holds {others[0].suffix} images: convert them to JPEG or PNG")
    else:
        raise InputError(f"{folder} holds no images, no video and no {INFO_FILE} with a seqLength")
    return replace(source, paths=(*source.paths, folder / INFO_FILE))


def _evenly_spaced(source: Source, frame_rate: float) -> Source:
    def read() -> Iterator[Frame]:
        return (replace(frame, time=frame.index / frame_rate) for frame in source)

    return replace(source, frame_rate=frame_rate, read=read)


def _without_images(length: int, frame_rate: float) -> Source:
    def read() -> Iterator[Frame]:
        return (Frame(index, index / frame_rate, None) for index in range(length))

    return Source(frame_rate, length, None, (), read)
