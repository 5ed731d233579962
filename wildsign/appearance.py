"""What the encoder made of one visit."""

from dataclasses import dataclass, replace

from wildsign.model import Features


@dataclass(frozen=True, eq=False, slots=True)
class Looks:
    """A row for each pass of the encoder over the animal."""

    features: Features
    weights: Features
    logits: Features | None = None


@dataclass(frozen=True, eq=False, slots=True)
class Appearance:
    features: Features
    logits: Features | None = None  # None: apply the species set's last layer
    change: float | None = None  # 1 - cosine to the same patch without the animal; None for a single photo
    cropped: bool = False
    looks: Looks | None = None  # None at the station, which is sent only their mean

    @classmethod
    def of(cls, looks: Looks, change: float | None, cropped: bool) -> "Appearance":
        looks = replace(looks, weights=looks.weights / looks.weights.sum())
        logits = None if looks.logits is None else looks.weights @ looks.logits
        return cls(looks.weights @ looks.features, logits, change, cropped, looks)

    def photos(self) -> list["Appearance"]:
        """Each look by itself."""
        if self.looks is None:
            return [self]
        features, logits = self.looks.features, self.looks.logits
        return [
            Appearance(look, None if logits is None else logits[index], self.change, self.cropped)
            for index, look in enumerate(features)
        ]

    def among(self, classes: list[int]) -> "Appearance":
        """As a head with only these classes would see it."""
        if self.logits is None:
            return self
        looks = self.looks
        if looks and looks.logits is not None:
            looks = replace(looks, logits=looks.logits[:, classes])
        return replace(self, logits=self.logits[classes], looks=looks)
