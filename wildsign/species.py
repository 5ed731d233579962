"""The species set, and the one rule that turns a visit's appearance into a verdict."""

import hashlib
from bisect import bisect_right
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, Field, ValidationError
from safetensors import SafetensorError

from wildsign.agreement import Floats, ScoreName, agreement_score, whitened_score
from wildsign.appearance import Appearance
from wildsign.errors import NewerFormatError, WildsignError
from wildsign.labels import NOT_SPECIES
from wildsign.messages import ID_DIGITS, Name, Outcome, loose_fields
from wildsign.model import HEAD_CAPACITY, Features, Model, Whitening, unit_length
from wildsign.storage import sealed, unsealed

FORMAT = 2

# Chosen by leaving species out within training visits (--inner in benchmarks/accuracy.py and teaching.py).
CENTRING = 0.5  # the share of the mean prototype that is taken off before the cosine
EMPTY_MARGIN = 0.4  # well above 0, because an unfamiliar animal lies between the known ones and the empties
ANIMAL_MARGIN = -0.2  # below it an animal is plain to see, even one that kept its place through a whole burst
PERSON_MARGIN = 0.2
USUAL_CHANGE = 0.35  # more than this speaks for an animal, and less against
NO_CHANGE = 0.15  # wind and shadows stay under it
LEAST_LIKENESS, MOST_LIKENESS = 0.5, 2.0

Likeness = Annotated[float, Field(ge=LEAST_LIKENESS, le=MOST_LIKENESS)]
Steepness = Annotated[float, Field(ge=0, le=100)]


@dataclass(frozen=True, slots=True)
class Verdict:
    outcome: Outcome
    nearest: str | None = None
    score: float | None = None
    typicality: float | None = None

    @property
    def species(self) -> str | None:
        return self.nearest if self.outcome == "known" else None


class Rules(BaseModel, frozen=True):
    format: int = FORMAT
    model: str = ""
    names: list[Name]
    score: ScoreName
    # A threshold holds only for the score that it was set on, so these travel with it. Format 1 has their defaults.
    likeness: list[Likeness] = []  # each species' usual cosine to its prototype, over that of all
    sharpness: Steepness = 1  # multiplies the logits in the whitened score
    focus: Steepness = 0  # how steeply a look's weight falls with its margin for empty
    false_unknown_rate: float = 0
    threshold: float = -1
    whole_frame_threshold: float = -1  # for a visit that gave nothing to crop to
    typical_scores: list[float] = []  # evenly spaced quantiles of known visits' held-out scores
    recognises_people: bool = False


@dataclass(frozen=True, eq=False)
class SpeciesSet:
    """Layers have a row for each class, with the bias last. All arrays hold FP16 values."""

    rules: Rules
    prototypes: Features
    head: Features  # no rows where the model has its own head
    gate: Features  # margins for empty, person and vehicle
    whitening: Whitening  # the model's, so it does not travel with the set

    def focused(self, seen: Appearance) -> tuple[Features, Features]:
        """Features and logits in which the looks that missed the animal count for less."""
        if seen.looks and len(seen.looks.weights) > 1:
            empty = _apply(self.gate, seen.looks.features)[:, 0]
            weights = seen.looks.weights / (1 + np.exp(np.minimum(self.rules.focus * empty, 30)))
            seen = Appearance.of(replace(seen.looks, weights=weights), seen.change, seen.cropped)
        return seen.features, _apply(self.head, seen.features) if seen.logits is None else seen.logits

    def scores(self, features: Features, logits: Features, name: ScoreName | None = None) -> Floats:
        if (name or self.rules.score) == "published":
            distances = [np.linalg.norm(features - row.astype(np.float64), axis=-1) for row in self.prototypes]
            return agreement_score(np.stack(distances, -1), logits)
        return whitened_score(self.directions(features) @ self._yardsticks.T, self.rules.sharpness * logits)

    def directions(self, features: Features) -> Features:
        """Unit vectors whose cosine says how alike two animals are."""
        return unit_length(self.whitening(features - self._centre))

    @cached_property
    def _centre(self) -> Features:
        centre: Features = CENTRING * self.prototypes.mean(0)
        return centre

    @cached_property
    def _yardsticks(self) -> Features:
        """The prototypes' directions, scaled so that a usual visit of any species measures the same."""
        return self.directions(self.prototypes) / np.array(self.rules.likeness or [1], np.float32)[:, None]

    def judge(self, seen: Appearance, threshold: float | None = None) -> Verdict:
        features, logits = self.focused(seen)
        score = float(self.scores(features, logits))
        # The gate chose the focus, so it judges the plain mean, or every empty visit would look less so.
        empty, person, vehicle = _apply(self.gate, seen.features)
        change = USUAL_CHANGE if seen.change is None else seen.change
        rules = self.rules
        if threshold is None:
            threshold = rules.threshold if seen.cropped else rules.whole_frame_threshold

        outcome: Outcome
        if empty + USUAL_CHANGE - change > EMPTY_MARGIN:
            outcome = "empty"
        elif max(person, vehicle) > PERSON_MARGIN:
            outcome = "person" if person > PERSON_MARGIN else "vehicle"
        elif score >= threshold:
            outcome = "known"
        else:
            outcome = "empty" if change < NO_CHANGE and empty > ANIMAL_MARGIN else "unknown"
        typicality = bisect_right(rules.typical_scores, score) / max(len(rules.typical_scores), 1)
        return Verdict(outcome, rules.names[int(logits.argmax())], score, round(typicality, 3))

    @cached_property
    def content(self) -> bytes:
        arrays = {name: getattr(self, name).astype(np.float16, order="C") for name in ("prototypes", "head", "gate")}
        rules = np.frombuffer(self.rules.model_dump_json().encode(), np.uint8)
        return safetensors.numpy.save({**arrays, "rules": rules})

    @cached_property
    def id(self) -> str:
        return hashlib.sha256(self.content).hexdigest()[:ID_DIGITS]

    @classmethod
    def from_bytes(cls, content: bytes, model: Model) -> "SpeciesSet":
        try:
            arrays = safetensors.numpy.load(content)
            text = arrays["rules"].tobytes()
            if isinstance(found := loose_fields(text).get("format"), int) and found > FORMAT:
                raise NewerFormatError("The species set", found, FORMAT)
            rules = Rules.model_validate_json(text)
            prototypes, head, gate = (arrays[name].astype(np.float32) for name in ("prototypes", "head", "gate"))
        except (SafetensorError, KeyError, ValidationError):
            raise WildsignError("The species set is damaged: make it again.") from None
        if rules.model != model.id:
            raise WildsignError(f"The species set is for model {rules.model[:20]}, not {model.id}: copy its bundle.")
        count, width = len(rules.names), model.width
        shapes = (count, width), (0 if model.classes else count, width + 1), (len(NOT_SPECIES), width + 1)
        finite = all(np.isfinite(array).all() for array in (prototypes, head, gate))
        fits = (prototypes.shape, head.shape, gate.shape) == shapes and len(rules.likeness) in (0, count)
        if not (2 <= count <= HEAD_CAPACITY and finite and fits):
            raise WildsignError("The species set does not fit its model: make it again.")
        species = cls(rules, prototypes, head, gate, model.whitening)
        vars(species)["content"] = content  # its id must not depend on how this release would write it
        return species


def _apply(layer: Features, features: Features) -> Features:
    return features @ layer[:, :-1].T + layer[:, -1]


def as_update(content: bytes) -> bytes:
    """A species set as it travels: its SHA-256, then its file."""
    return sealed(content)


def announced_id(update: bytes) -> str:
    return update[:32].hex()[:ID_DIGITS]


def opened_update(update: bytes, model: Model) -> SpeciesSet:
    if (content := unsealed(update)) is None:
        raise WildsignError("Its checksum is wrong: roll it out again.")
    return SpeciesSet.from_bytes(content, model)
