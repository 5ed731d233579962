"""Fit a species set to a bundle's examples and to more labels. It needs no photos and no PyTorch."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage

from calibration.examples import Example, capped, unpack
from calibration.threshold import Calibration, calibrate_species
from wildsign.bundle import Bundle
from wildsign.errors import WildsignError
from wildsign.labels import NOT_SPECIES, UNTAUGHT
from wildsign.model import Features, unit_length
from wildsign.species import SpeciesSet

LEAST_NEW_VISITS = 3
NOTICED_FALL = 0.02
GROUP_COSINE = 0.35  # the least mean likeness within a group
RAW_GROUP_COSINE = 0.6  # the same in a bundle that began with nothing, where all animals are more alike

Tally = tuple[int, int]  # of a label's visits, those that were told rightly and all


@dataclass(frozen=True)
class Lesson:
    calibration: Calibration
    tallies: dict[str, Tally]
    waiting: dict[str, int]  # new species that have too few visits yet


@dataclass(frozen=True)
class Effect:
    label: str
    before: Tally | None
    after: Tally | None

    @property
    def fell(self) -> bool:
        before, after = self.before, self.after
        return bool(before and after and after[0] / after[1] < before[0] / before[1] - NOTICED_FALL)


def effects_between(before: Mapping[str, Tally], after: Mapping[str, Tally]) -> list[Effect]:
    labels = sorted({*before, *after}, key=lambda label: (label in NOT_SPECIES, label in before, label.casefold()))
    return [Effect(label, before.get(label), after.get(label)) for label in labels]


def group_alike(species: SpeciesSet, features: Features) -> list[int]:
    """A group's number for each row."""
    if len(features) < 2:
        return [0] * len(features)
    is_whitened = len(species.whitening.directions) > 0
    directions = species.directions(features) if is_whitened else unit_length(features)
    least = GROUP_COSINE if is_whitened else RAW_GROUP_COSINE
    distances = np.maximum(1 - directions @ directions.T, 0)[np.triu_indices(len(features), 1)]
    return [int(group) for group in fcluster(linkage(distances, "average"), 1 - least, "distance")]


def require_teachable(bundle: Bundle) -> None:
    if bundle.model.classes:
        raise WildsignError(
            "This bundle's head is part of your own ONNX model, so it cannot be refitted here: "
            "train it with the new species, then calibrate again."
        )


def still_waiting(visits: Mapping[str, int], known: set[str]) -> dict[str, int]:
    """The new species that have too few visits to be taught."""
    settled = {*NOT_SPECIES, *known}
    return {label: count for label, count in visits.items() if 0 < count < LEAST_NEW_VISITS and label not in settled}


def teach(bundle: Bundle, new: Sequence[Example], renames: Mapping[str, str] | None = None) -> Lesson:
    """The result depends on these alone, and on no earlier lesson. `new` is in order of time."""
    require_teachable(bundle)
    renames, rules = renames or {}, bundle.species.rules
    old = [replace(one, label=renames.get(one.label, one.label)) for one in unpack(bundle.teaching_content())]
    old = [one for one in old if one.label not in UNTAUGHT]
    waiting = still_waiting(Counter(one.label for one in new), {one.label for one in old})
    # The whitening is frozen in the model, so new crops must not shape the held-out fits either.
    added = [replace(one, seen=replace(one.seen, crops=None)) for one in new if one.label not in waiting]
    examples = capped([*old, *added])
    names = sorted({one.label for one in examples} - {*NOT_SPECIES})
    calibration = calibrate_species(examples, names, bundle.model, rules.score, rules.false_unknown_rate)
    return Lesson(calibration, _tallies(calibration), waiting)


def _tallies(calibration: Calibration) -> dict[str, Tally]:
    """A species is judged by fits that had not seen each visit. A stump is judged as it will come again: the same."""
    visits, right = Counter[str](), Counter[str]()
    for example, held_out in zip(calibration.examples, calibration.held_out, strict=True):
        verdict = calibration.species.judge(example.seen) if example.label in NOT_SPECIES else held_out
        visits[example.label] += 1
        right[example.label] += (verdict.species or verdict.outcome) == example.label
    return {label: (right[label], count) for label, count in visits.items()}
