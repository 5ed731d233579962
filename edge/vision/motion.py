"""Where each frame of an episode differs from its background."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from edge.vision.episode import PAUSE_SECONDS, Episode, Frame
from edge.vision.light import is_glare, is_shadow
from edge.vision.thumbnails import HEIGHT, WIDTH, Thumbnail, difference, level_of, within
from wildsign.photos import Box
from wildsign.pipeline import PipelineSettings

BACKGROUND_FRAMES = 64
LARGER = 3.0  # a region also holds its subject's shadow, and a margin
OTHER_EXPOSURE = 0.3  # in log brightness, as when a flash fails
_JOIN = np.ones((7, 7), np.uint8)


class Region(NamedTuple):
    box: Box
    strength: float


def regions_of(local: Thumbnail, settings: PipelineSettings, ignored: Thumbnail | float = 0.0) -> list[Region]:
    """What differs in a `difference`, strongest first."""
    floor = _floor(local, settings)
    local = local * (local > ignored)
    changed = local > max(floor, float(local.max()) / 4)
    if not changed.any():
        return []
    _, patches, bounds, _ = cv2.connectedComponentsWithStats(cv2.dilate(changed.view(np.uint8), _JOIN))
    strengths = np.bincount(np.asarray(patches, np.intp)[changed], local[changed])
    boxes = bounds[:, :4] / (WIDTH, HEIGHT, WIDTH, HEIGHT)
    strong = [patch for patch in np.argsort(-strengths) if strengths[patch] >= settings.least_strength]
    return [Region(Box(*boxes[patch].tolist()), float(strengths[patch])) for patch in strong]


def changed_cells(thumbnail: Thumbnail, other: Thumbnail, side: int, settings: PipelineSettings) -> NDArray[np.bool_]:
    """Which cells of a square grid differ at all, with a margin. In another light, all do."""
    local = difference(thumbnail, other)
    if level_of(local) > settings.least_difference or abs(level_of(thumbnail - other)) > OTHER_EXPOSURE:
        return np.ones((side, side), bool)
    solid = cv2.erode((local > _floor(local, settings)).view(np.uint8), np.ones((2, 2), np.uint8))
    widened = cv2.dilate(solid, np.ones((6, 6), np.uint8)).astype(np.float32)
    return np.asarray(cv2.resize(widened, (side, side), interpolation=cv2.INTER_AREA) > 0.1)


def _floor(local: Thumbnail, settings: PipelineSettings) -> float:
    return max(settings.least_difference, 4 * level_of(local))


class Motion:
    """The background is the median frame, so it needs no frame without the subject. Of two, it is the other."""

    def __init__(self, episode: Episode, settings: PipelineSettings) -> None:
        self._settings, self._episode, self._frames = settings, episode, episode.frames
        self._sample = self._frames[:: len(self._frames) // (BACKGROUND_FRAMES + 1) + 1]
        self._regions: dict[Frame, list[Region]] = {}
        self._locals: dict[Frame, Thumbnail] = {}

    @cached_property
    def _median(self) -> Thumbnail:
        levelled = [frame.thumbnail - np.float32(level_of(frame.thumbnail)) for frame in self._sample]
        return np.asarray(np.median(levelled, axis=0), np.float32)

    @cached_property
    def _steps(self) -> list[Thumbnail]:
        return [difference(before.thumbnail, after.thumbnail) for before, after in pairwise(self._frames)]

    def _local(self, frame: Frame) -> Thumbnail:
        if frame not in self._locals:
            first, last = self._frames[0], self._frames[-1]
            other = last if frame is first else first
            self._locals[frame] = difference(
                frame.thumbnail, other.thumbnail if len(self._frames) <= 2 else self._median
            )
        return self._locals[frame]

    def regions(self, frame: Frame) -> list[Region]:
        if frame not in self._regions:
            self._regions[frame] = regions_of(self._local(frame), self._settings)
        return self._regions[frame]

    def strongest(self, frames: Sequence[Frame]) -> list[tuple[Frame, Box]]:
        """The two strongest regions of each frame, strongest first."""
        found = [(region, frame) for frame in frames for region in self.regions(frame)[:2]]
        return [(frame, region.box) for region, frame in sorted(found, key=lambda pair: -pair[0].strength)]

    def moved(self, frame: Frame, box: Box) -> bool:
        """Whether something solid moved in this box."""
        settings, regions, local = self._settings, self.regions(frame), self._local(frame)
        changed = within(local, box) > _floor(local, settings)
        if not regions or changed.mean() < settings.moved_share:
            return False
        # Sunlight creeps, and an animal comes between one frame and the next.
        background = self.background_frame(frame, box)
        first, last = sorted(map(self._frames.index, (frame, background)))
        largest_step = np.max([within(step, box) for step in self._steps[first:last]], axis=0)
        if (changed & (largest_step > settings.abrupt_share * within(local, box))).mean() < settings.moved_share:
            return False
        # Rain, snow, a web or a gale touches every box.
        sprawling = regions[0].box.area > max(settings.largest_faint, 3 * box.area)
        is_one_of_many = len(regions) > settings.most_regions and regions[0].box.overlap(box) <= 0.5
        if sprawling or is_one_of_many or self._is_weather(regions):
            return False
        return not is_shadow(frame, background, box, settings)

    def _is_weather(self, regions: list[Region]) -> bool:
        """Many places move, and none stands out."""
        is_busy = len(regions) > self._settings.most_regions
        return is_busy and regions[0].strength <= sum(one.strength for one in regions[1:])

    def is_glare(self, frame: Frame, box: Box) -> bool:
        """Whether what moved here is something just before the lamp, or in one of two frames its absence."""
        for place in (region.box for region in self.regions(frame) if region.box.overlap(box) > 0.25):
            background = self.background_frame(frame, place)
            if is_glare(frame, background, place, self._settings):
                return True
            if len(self._frames) == 2 and is_glare(background, frame, place, self._settings):
                return True
        return False

    def is_disturbed(self, frame: Frame, subject: Box | None = None) -> bool:
        """Whether what moved most in this frame is glare, or covers much of it and is not the `subject`."""
        if not (regions := self.regions(frame)):
            return False
        box = regions[0].box
        is_subject = subject is not None and subject.iou(box) > 0.5
        return (box.area > self._settings.largest_faint and not is_subject) or self.is_glare(frame, box)

    def same_light(self, frame: Frame, other: Frame) -> bool:
        """Whether most of the scene looks the same in both."""
        return level_of(difference(frame.thumbnail, other.thumbnail)) < self._settings.least_difference

    def repeats(self, frame: Frame, others: Sequence[Frame]) -> bool:
        """Whether it shows just what one of the others does, in the same light."""
        nearest = sorted(others, key=lambda other: abs(other.time - frame.time))[:2]
        steps = (difference(frame.thumbnail, other.thumbnail) for other in nearest)
        return any(
            level_of(step) < self._settings.least_difference / 2 and not regions_of(step, self._settings)
            for step in steps
        )

    def shows_more(self, frame: Frame, subjects: Sequence[Box]) -> bool:
        """Whether something moves that lies apart from all these subjects, or is much larger."""
        regions = self.regions(frame)
        if self._is_weather(regions):
            return False
        return not subjects or any(
            not any(box.overlap(region.box) > 0.25 and region.box.area < LARGER * box.area for box in subjects)
            for region in regions
            if region.strength > regions[0].strength / 4
        )

    def background_frame(self, frame: Frame, box: Box) -> Frame:
        """The other frame in which this place is most as usual."""
        others = (other for other in self._sample if other is not frame)
        return min(others, key=lambda other: within(self._local(other), box).sum())

    @cached_property
    def passages(self) -> dict[Frame, int]:
        """A number for each frame. A pause or a still frame ends a passage: what follows may be another animal."""
        breaks = (
            not self.regions(before) or after.time - before.time > PAUSE_SECONDS
            for before, after in pairwise(self._frames)
        )
        return dict(zip(self._frames, accumulate(breaks, initial=0), strict=True))

    def most_usual(self, frames: Sequence[Frame]) -> Frame:
        return min(frames, key=lambda frame: self._local(frame).sum())

    def pick(self) -> list[Frame]:
        """The frames to examine: the first, the last, the liveliest of each equal run between, and lone photos."""
        frames, most = self._frames, self._settings.max_frames
        if len(frames) <= most:
            return list(frames)

        def liveliness(index: int) -> float:
            return sum(region.strength for region in self.regions(frames[index]))

        runs = np.array_split(np.arange(1, len(frames) - 1), most - 2)
        picked = {frames[0], *(frames[max(run.tolist(), key=liveliness)] for run in runs), frames[-1]}
        # No other frame speaks for a trigger's only photo.
        lone = (trigger.frames[0] for trigger in self._episode.triggers() if len(trigger.frames) == 1)
        picked.update(filter(self.regions, lone))
        return [frame for frame in frames if frame in picked]
