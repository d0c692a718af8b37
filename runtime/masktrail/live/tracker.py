"""A tracker that keeps up with a camera: it merges the detector's answers as they come."""

from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from masktrail.arrays import Image
from masktrail.config import Config
from masktrail.detectors.closer import with_time_to_spare
from masktrail.detectors.stretched import detect_as_shown
from masktrail.frame import Frame
from masktrail.live.carry import carried, masks_then
from masktrail.live.governor import Governor
from masktrail.live.lookout import Lookout, Scene, Sighting
from masktrail.parts import Parts
from masktrail.result import Result
from masktrail.tracker import Tracker
from masktrail.tracking import motion


class LiveTracker(Tracker):
    def __init__(self, config: Config, parts: Parts, detecting: Executor) -> None:
        """Trackers that share `parts` share `detecting` too, which runs the detector."""
        super().__init__(config, parts=parts)
        self.governor = Governor(config.live.latency)
        self._lookout = Lookout(self._sight, detecting)
        self._answered_since_cut = True

    def keep_up(self, frame: Frame) -> Result:
        """Track a frame of any size, without waiting for the detector. The image is kept."""
        if frame.image is not None:
            self._fit(frame.image)
        sighting = self._lookout.collect()
        if sighting:
            self._merge(sighting)
            self._answered_since_cut = True
            self.governor.note_keyframe(self._lookout.busy_share)
        frame = self._accept(frame)
        # An answer about the last shot is no use. But a scene that is all cuts must get some.
        if frame.glance and frame.glance.cut and self._answered_since_cut:
            self._lookout.cancel()
            self._answered_since_cut = False
        if frame.detections is not None:
            return self._advance(frame, self._look(frame))
        result = self._advance(frame, None)
        self._show_detector(frame)
        return replace(result, keyframe=sighting is not None)

    def close(self) -> None:
        self._lookout.cancel()
        super().close()

    def _fit(self, image: Image) -> None:
        """A camera that changes its resolution still shows the same scene."""
        masks, (height, width) = self._masks, image.shape[:2]
        if not masks:
            return
        masks.budget.detail = self.governor.detail
        if masks.size != (height, width):
            scale = np.array([width, height]) / masks.size[::-1]
            motion.move_with_camera(self._tracks.table, np.eye(2, 3) * scale[:, None])
            masks.resize((height, width))
            self._lookout.cancel()

    def _merge(self, sighting: Sighting) -> None:
        """The keyframe's part of `_advance`, for the frame before the one that comes next."""
        tracks, masks = self._tracks, self._masks
        assert masks is not None
        detections, detected = carried(sighting, tracks.table)
        then = masks_then(sighting.scene, tracks.table)
        cues = masks.cues(sighting.detections, sighting.masks, then)
        masks.absorb(detected, tracks.correct(detections, cues), sighting.masks, then)

    def _show_detector(self, frame: Frame) -> None:
        if not self.parts.detector or frame.image is None or self._masks is None:
            return
        table, rows = self._tracks.table, self._tracks.rows
        scene = Scene(frame, rows, table.born_at[rows], table.boxes[rows], self._masks.shown)
        self._lookout.show(scene, ask=self._keyframe_is_due(frame))

    def _keyframe_is_due(self, frame: Frame) -> bool:
        schedule, rest = self._schedule, self.governor.rest * self.config.keyframes.longest_gap
        due = schedule.is_due(frame, self.config.live.keyframe_gap)
        if self._lookout.busy or not due or frame.time - schedule.last_at < rest:
            return False
        schedule.note_keyframe(frame)
        return True

    def _sight(self, scene: Scene) -> Sighting:
        """On the detector's thread, so it reads no track."""
        image, detector, masks = scene.frame.image, self.parts.detector, self._masks
        assert image is not None and detector is not None and masks is not None
        if self.governor.has_time_to_spare:
            detector = with_time_to_spare(detector, self.config.detector)
        detections = detect_as_shown(detector, image, scene.frame.pixel_aspect)
        detections = self._sift(detections, scene.boxes, image)
        return Sighting(scene, *masks.segment(image, detections))
