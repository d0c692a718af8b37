"""The tracker: one stream of frames in, ids and masks out."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from numbers import Integral
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from masktrail.arrays import Array, Floats, Image
from masktrail.checks import checked_box, checked_image, checked_mask
from masktrail.class_names import UNNAMED, ClassNames
from masktrail.config import ConfigChoice, Labels, load_config
from masktrail.detections import Detections
from masktrail.detectors.stretched import detect_as_shown
from masktrail.errors import InputError
from masktrail.frame import Frame
from masktrail.given import GivenDetections, read_given
from masktrail.glance import Glance
from masktrail.lookahead import read_ahead
from masktrail.masks.points import mask_at
from masktrail.masks.stream import MaskStream
from masktrail.parts import Parts
from masktrail.patch import Patch
from masktrail.record import Record
from masktrail.regions import Regions
from masktrail.result import Event, Result
from masktrail.state.file import reading_state, write_state
from masktrail.state.tracks import dump_tracks, restore_tracks
from masktrail.stream_clock import StreamClock
from masktrail.tracking.camera import camera_motion
from masktrail.tracking.keyframes import Schedule, worth_a_look
from masktrail.tracking.tracks import Tracks

_MOST_AHEAD = 9  # frames

Answer = Callable[[], Detections]  # waits for a keyframe's detections


class Tracker:
    """Follows the objects of one stream. Use it from one thread at a time."""

    _masks: MaskStream | None  # None until the first image

    def __init__(
        self,
        config: ConfigChoice = "default",
        *,
        classes: Iterable[str] | None = None,
        labels: Labels | None = None,
        detector: str | os.PathLike[str] | None = None,
        backend: str | None = None,
        settings: Mapping[str, object] | None = None,
        parts: Parts | None = None,
    ) -> None:
        """`config` is a preset or a YAML file; `settings` overrides it by dotted keys.

        `labels` are the class names of your own detections.
        `parts` are the models of another tracker with the same settings, to be shared.
        """
        self.config = load_config(
            config, settings, classes=classes, labels=labels, detector=detector, backend=backend
        )
        self.parts, self._owns_parts = parts or Parts.load(self.config), parts is None
        self.backend = self.parts.backend
        spacing = self.parts.detector.spacing if self.parts.detector else 1
        self.keyframe_spacing = self.config.keyframes.every or spacing
        self._regions = Regions(self.config.regions)
        self._worker = ThreadPoolExecutor(1, "masktrail-detector")
        self._closed = False
        self.reset()

    def __enter__(self) -> "Tracker":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def step(
        self,
        frame: Image | None = None,
        time: float | None = None,
        detections: GivenDetections | None = None,
    ) -> Result:
        """Track one frame: BGR uint8, at `time` seconds.

        `detections`, rows of x1, y1, x2, y2, score, class, or supervision's, make it a keyframe;
        no rows means that nothing was seen. With detections the frame may be None, and then there
        are no masks.
        """
        time = self._clock.next_time if time is None else time
        given = None if detections is None else read_given(detections, frame, self._names)
        accepted = self._accept(Frame(self._clock.next_index, time, frame, given))
        answer = self._look(accepted)  # on a keyframe, the detector starts on its own thread
        return self._advance(accepted, answer)

    def _advance(self, frame: Frame, answer: Answer | None) -> Result:
        """The pipeline, which `step`, `run` and live streams share."""
        keyframe = answer is not None
        self._predict(frame)  # boxes move with the camera, and on their course
        self._propagate(frame, keyframe)  # masks follow their objects
        if answer:
            self._associate(frame, answer())  # detections confirm tracks, or start them
        return self._settle(frame, keyframe)  # pixels, memory and events

    def run(self, frames: Iterable[Frame], *, finish: bool = True) -> Iterator[Result]:
        """Track a whole file. It gives what `step` gives, but the detector works ahead.

        With `finish`, the last result also ends every track.
        """
        submitted = ((frame, self._look(frame)) for frame in map(self._accept, frames))
        ahead = min(3 * self.keyframe_spacing, _MOST_AHEAD)
        for (frame, answer), is_last in read_ahead(submitted, ahead):
            result = self._advance(frame, answer)
            if is_last and finish:
                result = replace(result, events=result.events + self.finish())
            yield result

    def add(
        self,
        frame: Image,
        *,
        box: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        points: ArrayLike | None = None,
        id: int | None = None,
    ) -> int:
        """Follow the object in a box, under a mask or at points, and return its id.

        `frame` is the one that was last given to `step`, or the one that will be given next.
        `points` are rows of x, y, or of x, y and 1 for on the object or 0 for beside it.
        """
        self._check_open()
        image = checked_image(frame)
        self._check_size(image)
        if id is not None and not isinstance(id, Integral):
            raise InputError(f"an id must be a whole number, got {id!r}")
        if sum(prompt is not None for prompt in (box, mask, points)) != 1:
            raise InputError("give either a box, a mask or points")
        if points is not None:
            mask = mask_at(points, image, self.parts.propagator)
        patch = None if mask is None else Patch.around(checked_mask(mask, image))
        corners = patch.box if patch else checked_box(box, image)
        row = self._tracks.start(corners, UNNAMED, id)
        self._masks = self._masks or self._new_masks(self._tracks, image.shape)
        self._masks.start(row, image, corners, patch)
        return int(self._tracks.ids[row])

    def remove(self, id: int) -> None:
        """Stop following an object. Its end event comes with the next result."""
        if not isinstance(id, Integral):
            raise InputError(f"an id must be a whole number, got {id!r}")
        self._tracks.end(id)

    def finish(self) -> list[Event]:
        """End every track, as at the end of a stream, and return the events that say so."""
        return self._tracks.end_all()

    def reset(self) -> None:
        """Forget the stream, and keep the models. Ids start again from 1."""
        self._tracks = Tracks(self.config.tracks, self.parts.matcher)
        self._schedule = Schedule(self.config.keyframes, self.keyframe_spacing)
        self._thumbnail: Array | None = None  # of the last frame
        self._masks = None
        self._clock = StreamClock(self.config.frame_rate)
        self._names = ClassNames(self.parts.labels)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the stream's state. The file is replaced whole or not at all."""
        write_state(Path(path), self.dump())

    def dump(self) -> Record:
        """The stream's state, sharing no array that later frames change."""
        self._check_open()
        return {
            "tracks": dump_tracks(self._tracks.table, self._names),
            "names": self._names.dump(),
            "masks": self._masks and self._masks.dump(),
            "clock": self._clock.dump(),
            "keyframes": self._schedule.dump(),
            "thumbnail": self._thumbnail,
        }

    def load(self, path: str | os.PathLike[str], *, new_clock: bool = False) -> None:
        """Go on from a saved state, as if there had been no break.

        With `new_clock`, the frames that follow count their time from a new start.
        """
        self._check_open()
        with reading_state(Path(path)) as saved:
            tracks = Tracks(self.config.tracks, self.parts.matcher)
            names, clock = ClassNames(self.parts.labels), StreamClock(self.config.frame_rate)
            names.restore(saved["names"])
            restore_tracks(tracks.table, names, saved["tracks"])
            clock.restore(saved["clock"], new_clock)
            masks = None
            if saved["masks"]:
                masks = self._new_masks(tracks, saved["masks"]["size"].tolist())
                masks.restore(saved["masks"])
        self._tracks, self._masks, self._names, self._clock = tracks, masks, names, clock
        self._schedule.restore(saved["keyframes"])
        self._thumbnail = saved["thumbnail"]

    def close(self) -> None:
        """Stop the detector's thread, and free what is held on a GPU, but no shared parts."""
        self._worker.shutdown(cancel_futures=True)
        if self._masks:
            self._masks.close()
        self._masks, self._closed = None, True
        if self._owns_parts:
            self.backend.close()

    def _predict(self, frame: Frame) -> None:
        tracks, glance, camera = self._tracks, frame.glance, None
        if glance and self.config.masks.camera_motion and len(tracks.rows):
            camera = camera_motion(glance, tracks.boxes[tracks.visible])
        tracks.predict(frame.time, camera)
        if glance and glance.cut:
            tracks.lose_sight()

    def _propagate(self, frame: Frame, keyframe: bool) -> None:
        if self._masks and frame.image is not None:
            self._tracks.follow(*self._masks.propagate(frame.image, keyframe))

    def _associate(self, frame: Frame, detections: Detections) -> None:
        image, tracks, masks = frame.image, self._tracks, self._masks
        if image is None or masks is None:
            tracks.correct(self._sift(detections, tracks.boxes, None))
            return
        detections = self._sift(detections, tracks.boxes[tracks.rows], image)
        detections, detected = masks.segment(image, detections)
        cues = masks.cues(detections, detected, masks.shown)
        masks.select(detected, tracks.correct(detections, cues))

    def _accept(self, frame: Frame) -> Frame:
        """Check a frame, and only then count it."""
        self._check_open()
        image = None if frame.image is None else checked_image(frame.image)
        self._check_size(image)
        if image is None and frame.detections is None and not self._clock.started:
            raise InputError("a frame must be a uint8 array, or come with detections; got None")
        if image is None and self._regions:
            raise InputError("regions are shares of the frame, so they need frames")
        self._clock.advance(frame)
        if image is None:
            return Frame(frame.index, self._clock.time, None, frame.detections, frame.utc)
        self._masks = self._masks or self._new_masks(self._tracks, image.shape)
        glance = Glance.at(image, self._thumbnail)
        self._thumbnail = glance.thumbnail
        return replace(frame, time=self._clock.time, image=image, glance=glance)

    def _check_open(self) -> None:
        if self._closed:
            raise InputError("this tracker is closed")

    def _check_size(self, image: Image | None) -> None:
        sizes = self._masks and self._masks.size, None if image is None else image.shape[:2]
        if sizes[0] != sizes[1] and (self._masks or self._clock.started):
            was, now = (f"{size[1]}x{size[0]}" if size else "None" for size in sizes)
            raise InputError(
                f"this stream's frames are {was}, got {now}; call reset() to start another stream"
            )

    def _look(self, frame: Frame) -> Answer | None:
        """Start the detector if this is a keyframe. None means that nobody looks."""
        given, detector = frame.detections, self.parts.detector
        is_keyframe = given is not None or self._schedule.is_due(frame)
        if is_keyframe:
            self._schedule.note_keyframe(frame)
        if given is not None:
            return lambda: given
        if is_keyframe and detector and frame.image is not None:
            return self._worker.submit(
                detect_as_shown, detector, frame.image, frame.pixel_aspect
            ).result
        return None

    def _sift(self, detections: Detections, known: Floats, image: Image | None) -> Detections:
        """Those of the wanted classes and regions that could matter, given the tracks' boxes."""
        if self.parts.wanted is not None:
            detections = detections[(detections.classes[:, None] == self.parts.wanted).any(axis=1)]
        most = self.config.keyframes.max_detections
        if image is None:
            return worth_a_look(detections, None, self.config.tracks, most)
        detections = detections[self._regions.admit(detections.boxes, image)]
        return worth_a_look(detections, known, self.config.tracks, most)

    def _settle(self, frame: Frame, keyframe: bool) -> Result:
        tracks, masks = self._tracks, self._masks
        if frame.image is not None:
            self._regions.confine(tracks.table, frame.image)
        changes = tracks.settle(masks.size if masks else None)
        rows, classes = changes.rows, tracks.classes[changes.rows].tolist()
        patches, chosen = masks.settle(rows, frame.time) if masks else (None, [None] * len(rows))
        return Result(
            frame=frame.index,
            time=self._clock.as_given(frame.time),
            ids=tracks.ids[rows],
            boxes=tracks.boxes[rows].astype(np.float32),
            labels=[self._names[index] for index in classes],
            class_ids=np.array([self._names.number_of(index) for index in classes], np.int64),
            scores=tracks.scores[rows].astype(np.float32),
            origins=[item.origin if item else "detected" for item in chosen],
            qualities=np.array([item.quality if item else 0 for item in chosen], np.float32),
            events=changes.events,
            overflow=changes.overflow,
            keyframe=keyframe,
            image=frame.image,
            patches=patches,
            utc=frame.utc,
        )

    def _new_masks(self, tracks: Tracks, shape: Sequence[int]) -> MaskStream:
        parts, size = self.parts, (shape[0], shape[1])
        return MaskStream(
            self.config.masks, tracks, size, parts.propagator, parts.selector, parts.backend
        )
