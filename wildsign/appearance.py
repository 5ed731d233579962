"""What the encoder made of the animals in one episode."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from wildsign.model import Features, unit_length


@dataclass(frozen=True, eq=False, slots=True)
class Crops:
    """A row for each pass of the encoder."""

    features: Features
    weights: Features  # 1 where the detector is sure
    cut_off: NDArray[np.bool_]  # by the edge of the frame
    logits: Features | None = None
    infrared: bool = False  # the clearest has no colour
    passages: NDArray[np.int_] | None = None  # the unbroken run of movement that each is from; None if all share one

    def rows(self, chosen: Sequence[int]) -> "Crops":
        rows = list(chosen)
        logits = None if self.logits is None else self.logits[rows]
        passages = None if self.passages is None else self.passages[rows]
        return Crops(self.features[rows], self.weights[rows], self.cut_off[rows], logits, self.infrared, passages)


@dataclass(frozen=True, eq=False, slots=True)
class Appearance:
    features: Features
    logits: Features | None = None  # None: apply the species set's last layer
    crops: Crops | None = None  # None at the station, which is sent only their mean
    clarity: float | None = None  # the sum of the crops' weights; None if no detector vouched for them
    infrared: bool = False

    @classmethod
    def of(cls, crops: Crops) -> "Appearance":
        shares = crops.weights / crops.weights.sum()
        # A mean is shorter than its crops, which would bring a long visit nearer to every prototype.
        features = unit_length(shares @ crops.features) * (shares @ np.linalg.norm(crops.features, axis=1))
        logits = None if crops.logits is None else shares @ crops.logits
        return cls(features, logits, crops, round(float(crops.weights.sum()), 2), crops.infrared)

    def photos(self) -> list["Appearance"]:
        """Each crop by itself."""
        if self.crops is None:
            return [self]
        return [Appearance.of(self.crops.rows([row])) for row in range(len(self.crops.weights))]

    def among(self, classes: list[int]) -> "Appearance":
        """As a head with only these classes would see it."""
        if self.logits is None:
            return self
        crops = self.crops
        if crops and crops.logits is not None:
            crops = replace(crops, logits=crops.logits[:, classes])
        return replace(self, logits=self.logits[classes], crops=crops)
