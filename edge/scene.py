"""What a fixed camera usually shows, kept up to date so that an arrival stands out."""

from collections import deque

import numpy as np

from edge import motion
from edge.motion import Change, Sketch
from wildsign.images import Pixels, is_infrared
from wildsign.photos import Box

ADAPT_SECONDS = 10.0  # the background follows the light at this pace
FORGIVE_SECONDS = 600.0  # a branch that raised a false alarm is ignored for about this long
LIGHT_JUMP = 0.25  # in log brightness between two frames: a flash, or the infrared filter


class Scene:
    def __init__(self, frame: Pixels, now: float) -> None:
        self.sketch = self.background = self._previous = motion.sketch_of(frame)
        self._restless: Sketch = np.zeros_like(self.sketch)
        self._stirred: Sketch = np.zeros_like(self.sketch)
        self._calm = deque([frame], maxlen=2)
        self._frame, self._now, self._calm_at = frame, now, now
        self._infrared = is_infrared(frame)
        self.blind = motion.is_blind(self.sketch)

    @property
    def calm(self) -> Pixels:
        """A frame from a second or two before the last change, when no nose had entered yet."""
        return self._calm[0]

    def see(self, frame: Pixels, now: float) -> Change | None:
        """The strongest change from the background, if there is one."""
        elapsed, was_blind, was_infrared = now - self._now, self.blind, self._infrared
        self._frame, self._now, self._infrared = frame, now, is_infrared(frame)
        self._previous, self.sketch = self.sketch, motion.sketch_of(frame)
        self.blind = motion.is_blind(self.sketch)
        jump = abs(motion.level_of(self.sketch - self._previous)) > LIGHT_JUMP
        if self.blind or was_blind or jump or self._infrared != was_infrared:
            self.accept()
            return None

        self._restless *= max(1 - elapsed / FORGIVE_SECONDS, 0)
        local = motion.difference(self.sketch, self.background)
        if change := motion.strongest_change(local, self._restless):
            np.maximum(self._stirred, local, out=self._stirred)
            return change
        self.background = self.background + (self.sketch - self.background) * np.float32(
            min(elapsed / ADAPT_SECONDS, 1)
        )
        if now - self._calm_at >= 1:
            self._calm.append(frame)
            self._calm_at = now
        return None

    def change_since(self, earlier: Sketch) -> Change | None:
        return motion.strongest_change(motion.difference(self.sketch, earlier), self._restless)

    def movement(self) -> Change | None:
        return self.change_since(self._previous)

    def forgive(self, region: Box) -> None:
        """What has stirred lately in this region was no animal, so ignore as much again there."""
        restless = motion.within(self._restless, region)
        np.maximum(restless, 1.5 * motion.within(self._stirred, region), out=restless)

    def accept(self) -> None:
        """Take the present frame as the background, with any animal that rests in it."""
        self.background = self._previous = self.sketch
        self._stirred[:] = 0
        self._calm.extend([self._frame] * 2)
