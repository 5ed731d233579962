"""The species set, and the one rule that turns a visit's appearance into a verdict."""

import hashlib
from bisect import bisect_right
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, Field, ValidationError
from safetensors import SafetensorError

from wildsign.agreement import Floats, ScoreName, agreement_score, whitened_score
from wildsign.appearance import Appearance
from wildsign.errors import NewerFormatError, WildsignError
from wildsign.messages import ID_DIGITS, Name, Outcome, Share, loose_fields
from wildsign.model import HEAD_CAPACITY, Features, Model, Whitening, similarity, unit_length
from wildsign.storage import sealed, unsealed

FORMAT = 3

CENTRING = 0.5  # the share of the mean prototype that is taken off before the cosine
LEAST_LIKENESS, MOST_LIKENESS = 0.5, 2.0
LEAST_ALIKE, MOST_ALIKE = 0.2, 0.45
MAX_LOOKALIKES = 16
FEWEST_TO_COMPARE = 2  # species: the published score only says how much nearer one is than the others
_ARRAYS = ("prototypes", "head", "lookalikes")

Likeness = Annotated[float, Field(ge=LEAST_LIKENESS, le=MOST_LIKENESS)]
NoAnimal = Literal["empty", "person", "vehicle"]


@dataclass(frozen=True, slots=True)
class Verdict:
    outcome: Outcome
    nearest: str | None = None
    score: float | None = None
    typicality: float | None = None
    rule: str = ""  # which decided it
    standing: float | None = None  # the score after the allowance for a poor view: this meets the threshold

    @property
    def species(self) -> str | None:
        return self.nearest if self.outcome == "known" else None


class Rules(BaseModel, frozen=True):
    """A threshold holds only for the score that it was set on, so that score's settings travel with it."""

    format: int = FORMAT
    model: str = ""
    taught_on: str = ""  # in a station's lesson, the id of its bundle's own set
    names: list[Name]
    score: ScoreName
    likeness: list[Likeness]  # each species' usual cosine to its prototype, over that of all
    sharpness: Annotated[float, Field(ge=0, le=100)] = 4  # multiplies the logits in the whitened score
    alike: Share = LEAST_ALIKE  # the cosine under which two crops are of different kinds of animal
    lookalikes: Annotated[list[NoAnimal], Field(max_length=MAX_LOOKALIKES)] = []  # what each really is
    same_thing: Share = 0.85  # the cosine to a lookalike above which an unknown is that thing again
    full_clarity: float = 0  # a visit that shows less is allowed a lower score
    false_unknown_rate: float = 0
    lacking: int = 0  # visits that people must still label before that rate is promised
    threshold: float = -1
    infrared_threshold: float = -1
    typical_scores: list[float] = []  # evenly spaced quantiles of known visits' held-out standings

    @property
    def score_in_use(self) -> ScoreName:
        return self.score if len(self.names) >= FEWEST_TO_COMPARE else "whitened"

    def allowance(self, seen: Appearance) -> float:
        """A short or faint view scores low whatever it shows, by about the root of its clarity."""
        return float(max(self.full_clarity / seen.clarity, 1) ** 0.5) if seen.clarity else 1

    @property
    def not_promised(self) -> str:
        if not self.names:
            return "No species is known yet, so every animal is reported as unknown."
        if not self.lacking:
            return ""
        return (
            f"It is not yet promised that at most {self.false_unknown_rate * 100:g}% of known species' visits are "
            f"called unknown: people must label {self.lacking} more."
        )


@dataclass(frozen=True, eq=False)
class SpeciesSet:
    """All arrays hold FP16 values."""

    rules: Rules
    prototypes: Features
    head: Features  # a row for each species, with the bias last; none where the model has its own head
    lookalikes: Features  # of things that the detector took for animals, such as a stump
    whitening: Whitening  # the model's, so it does not travel with the set

    def with_rules(self, **changes: object) -> "SpeciesSet":
        return replace(self, rules=self.rules.model_copy(update=changes))

    def logits(self, seen: Appearance) -> Features:
        return seen.features @ self.head[:, :-1].T + self.head[:, -1] if seen.logits is None else seen.logits

    def scores(self, features: Features, logits: Features, name: ScoreName | None = None) -> Floats:
        if (name or self.rules.score_in_use) == "published":
            distances = [np.linalg.norm(features - row.astype(np.float64), axis=-1) for row in self.prototypes]
            return agreement_score(np.stack(distances, -1), logits)
        return whitened_score(self.directions(features) @ self._scaled_prototypes.T, self.rules.sharpness * logits)

    def directions(self, features: Features) -> Features:
        """Unit vectors whose cosine says how alike two animals are."""
        return unit_length(self.whitening(features - self._centre))

    @cached_property
    def _centre(self) -> Features:
        centre: Features = CENTRING * self.prototypes.sum(0) / max(len(self.prototypes), 1)
        return centre

    @cached_property
    def _scaled_prototypes(self) -> Features:
        """Their directions, scaled so that a usual visit of any species measures the same."""
        return self.directions(self.prototypes) / np.array(self.rules.likeness, np.float32)[:, None]

    def judge(self, seen: Appearance, threshold: float | None = None) -> Verdict:
        rules, cosines = self.rules, similarity(self.lookalikes, seen.features)
        if cosines.max(initial=0) >= rules.same_thing:
            return Verdict(rules.lookalikes[int(cosines.argmax())], rule="one just like it was labelled so")
        if not rules.names:
            return Verdict("unknown", rule="no species is known yet")
        logits = self.logits(seen)
        score, nearest = float(self.scores(seen.features, logits)), rules.names[int(logits.argmax())]
        standing = score * rules.allowance(seen)
        typicality = typicality_of(standing, rules.typical_scores)
        if threshold is None:
            threshold = rules.infrared_threshold if seen.infrared else rules.threshold
        if standing >= threshold:
            return Verdict("known", nearest, score, typicality, "its score reaches the threshold", standing)
        return Verdict("unknown", nearest, score, typicality, "its score is under the threshold", standing)

    @cached_property
    def content(self) -> bytes:
        arrays = {name: getattr(self, name).astype(np.float16, order="C") for name in _ARRAYS}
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
            if isinstance(found, int) and found < FORMAT:
                raise WildsignError("The species set is for an older bundle: give the station the upgraded one.")
            rules = Rules.model_validate_json(text)
            prototypes, head, lookalikes = (arrays[name].astype(np.float32) for name in _ARRAYS)
        except (SafetensorError, KeyError, ValidationError):
            raise WildsignError("The species set is damaged: make it again.") from None
        if rules.model != model.id:
            raise WildsignError(f"The species set is for model {rules.model[:20]}, not {model.id}: copy its bundle.")
        count, width = len(rules.names), model.width
        shapes = (count, width), (0 if model.classes else count, width + 1), (len(rules.lookalikes), width)
        finite = all(np.isfinite(array).all() for array in (prototypes, head, lookalikes))
        fits = (prototypes.shape, head.shape, lookalikes.shape) == shapes and len(rules.likeness) == count
        if not (count <= HEAD_CAPACITY and finite and fits):
            raise WildsignError("The species set does not fit its model: make it again.")
        species = cls(rules, prototypes, head, lookalikes, model.whitening)
        vars(species)["content"] = content  # its id must not depend on how this release would write it
        return species


def typicality_of(standing: float | None, typical: list[float]) -> float | None:
    return None if standing is None else round(bisect_right(typical, standing) / max(len(typical), 1), 3)


def as_update(content: bytes) -> bytes:
    """A species set as it travels: its SHA-256, then its file."""
    return sealed(content)


def announced_id(update: bytes) -> str:
    return update[:32].hex()[:ID_DIGITS]


def opened_update(update: bytes, model: Model, bundle_id: str) -> SpeciesSet | None:
    """None if it was taught on another bundle than the one whose own set has this id."""
    if (content := unsealed(update)) is None:
        raise WildsignError("Its checksum is wrong: roll it out again.")
    with suppress(SafetensorError, KeyError):
        # Read apart, since a set for another model would be refused by `from_bytes`, and that is no fault here.
        rules = loose_fields(safetensors.numpy.load(content)["rules"].tobytes())
        if rules.get("taught_on") not in ("", None, bundle_id):
            return None
    return SpeciesSet.from_bytes(content, model)
