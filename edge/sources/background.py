"""What a fixed camera usually shows, kept up to date so that an arrival stands out."""

from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np

from edge.vision.motion import regions_of
from edge.vision.thumbnails import Thumbnail, difference, within
from wildsign.photos import Box
from wildsign.pipeline import PipelineSettings

ADAPT_SECONDS = 10.0  # the background follows the light at this pace
WIND_SECONDS = 600.0  # a branch that kept stirring is ignored for about this long
WIND_MARGIN = 1.5
CLUTTER_MARGIN = 4.0  # over the usual strongest region of an episode in which nothing was found


class Background:
    def __init__(self, thumbnail: Thumbnail, settings: PipelineSettings) -> None:
        self._usual, self._settings = thumbnail, settings
        self._wind: Thumbnail = np.zeros_like(thumbnail)
        self._clutter = 0.0  # the strength that a region needs, while rain or a gale makes them everywhere
        self._rough_for = 0.0  # seconds

    def differs(self, thumbnail: Thumbnail, earlier: Thumbnail | None = None) -> bool:
        """From an earlier frame, or else from the usual, by more than the wind."""
        local = difference(thumbnail, self._usual if earlier is None else earlier)
        return self._strongest(local) > self._clutter

    def _strongest(self, local: Thumbnail) -> float:
        return max((region.strength for region in regions_of(local, self._settings, self._wind)), default=0)

    def adapt(self, thumbnail: Thumbnail, elapsed: float) -> None:
        self._usual = self._usual + (thumbnail - self._usual) * np.float32(min(elapsed / ADAPT_SECONDS, 1))
        kept = max(1 - elapsed / WIND_SECONDS, 0)
        self._wind *= kept
        self._clutter *= kept
        self._rough_for -= elapsed

    def accept(self, thumbnail: Thumbnail) -> None:
        """Take this frame as the usual, with any animal that rests in it."""
        self._usual = thumbnail

    def learn_gust(self, thumbnails: Sequence[Thumbnail]) -> None:
        """In rough weather, ask a little more after each false start."""
        if self._rough_for > 0:
            strongest = max(self._strongest(difference(*pair)) for pair in pairwise(thumbnails))
            most = 2 * max(self._clutter, 2 * self._settings.least_strength)
            self._clutter, self._rough_for = max(self._clutter, min(WIND_MARGIN * strongest, most)), WIND_SECONDS

    def learn_wind(self, thumbnails: Sequence[Thumbnail], subjects: Sequence[Box]) -> None:
        """Ignore as much again where most of these frames stirred and nothing was found. A passer-by stirs few."""
        steps = np.stack([difference(*pair) for pair in pairwise(thumbnails)])
        stirring = np.median(steps, 0) > self._settings.least_difference / 2
        restless = cv2.dilate(stirring.astype(np.uint8), np.ones((5, 5), np.uint8))
        swing = np.max([*steps, *(difference(one, thumbnails[-1]) for one in thumbnails)], 0)
        wind = WIND_MARGIN * swing * restless
        for box in subjects:
            within(wind, box)[:] = 0
        np.maximum(self._wind, wind, out=self._wind)
        if not subjects:
            self._rough_for = WIND_SECONDS
            self._clutter = max(self._clutter, CLUTTER_MARGIN * float(np.median([*map(self._strongest, steps)])))
