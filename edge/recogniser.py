"""From looks at an animal to its appearance. Bursts and video both come through here."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge.backends import BackendName, open_backend
from edge.backends.base import BackendError, LastLayer
from edge.crops import SCENE, crop, square_around
from edge.motion import Change
from wildsign.appearance import Appearance, Looks
from wildsign.images import Pixels, is_infrared, without_colour
from wildsign.labels import NOT_SPECIES
from wildsign.model import Features, Model, similarity
from wildsign.photos import Box
from wildsign.species import SpeciesSet

BACKDROP_SHARE = 0.25  # of the backdrop's features is taken off the animal's, so that the site counts for less


@dataclass(frozen=True, eq=False)
class Look:
    """One pass of the encoder."""

    features: Features
    logits: Features
    region: Box
    weight: float = 1.0


@dataclass(frozen=True, eq=False)
class Backdrop:
    """The animal's place without the animal, and how unlike it the looks at that place are."""

    without: Look
    change: float

    @classmethod
    def of(cls, without: Look, looks: Sequence[Look]) -> "Backdrop":
        return cls(without, 1 - min(float(similarity(look.features, without.features)) for look in looks))


class Recogniser:
    def __init__(
        self, model: Model, species: SpeciesSet | None, choice: BackendName = "auto", many_visits: bool = False
    ) -> None:
        self.model = model
        self.backend, self.faults = open_backend(model, choice, many_visits)
        self.passes = 0
        self.latency: float | None = None  # of the last pass, in seconds
        self._layer = LastLayer.padded(np.zeros((0, model.width + 1), np.float32))
        self._columns = [index for index, name in enumerate(model.classes or []) if name not in NOT_SPECIES]
        if species:
            self.use(species)

    def close(self) -> None:
        self.backend.close()

    def use(self, species: SpeciesSet) -> None:
        self.species = species
        if not self.model.classes:
            self._layer, self._columns = LastLayer.padded(species.head), list(range(len(species.head)))

    def encode(self, frame: Pixels, region: Box, weight: float = 1.0) -> Look:
        # A user's own model gets pixels as it was trained on them.
        image = crop(frame, region, self.model.size, stretch=not self.model.classes)
        began = time.perf_counter()
        features, logits = self.backend.run(image, self._layer)
        self.latency = time.perf_counter() - began
        self.passes += 1
        if not (np.isfinite(features).all() and np.isfinite(logits).all()):
            raise BackendError(f"{self.backend.name} gave NaN or infinity: run `wildsign doctor`.")
        return Look(features, logits[self._columns], region, weight)

    def look(self, frame: Pixels, change: Change) -> Look:
        region = square_around(change.box, frame) if self.model.crops else SCENE
        return self.encode(frame, region, change.strength**0.5)

    def backdrop(self, frame: Pixels, change: Change, calm: Pixels, looks: Sequence[Look]) -> Backdrop:
        """Compare the changed patch of `frame` with that of a `calm` one. Shadows and wind change it little."""
        region = square_around(change.box, frame)
        there = [look for look in looks if self.model.crops and look.region.overlap(region) > 0.5]
        if is_infrared(frame) != is_infrared(calm):  # the filter switched, so colour must not count as change
            frame, calm = without_colour(frame), without_colour(calm)
            there = []
        return Backdrop.of(self.encode(calm, region), there or [self.encode(frame, region)])

    def appearance(self, looks: Sequence[Look], backdrop: Backdrop | None = None) -> Appearance:
        cropped = any(look.region != SCENE for look in looks)
        features, logits = np.stack([look.features for look in looks]), np.stack([look.logits for look in looks])
        if backdrop and cropped and not self.model.classes:
            for rows, without in ((features, backdrop.without.features), (logits, backdrop.without.logits)):
                rows[:] = (rows - BACKDROP_SHARE * without) / (1 - BACKDROP_SHARE)
        weights = np.array([look.weight for look in looks], np.float32)
        return Appearance.of(
            Looks(features, weights, logits if self._columns else None), backdrop.change if backdrop else None, cropped
        )
