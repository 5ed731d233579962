"""A threshold with a promise: at most the asked share of known-species visits is ever called unknown."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from calibration.examples import Example, capped
from calibration.fitting import fit_species, fit_whitening
from wildsign.agreement import ScoreName
from wildsign.appearance import Appearance
from wildsign.errors import WildsignError
from wildsign.labels import NOT_SPECIES
from wildsign.model import HEAD_CAPACITY, Model
from wildsign.species import SpeciesSet, Verdict

FOLDS = 10
ENOUGH_SITES = 5
LEAST_VISITS = 2  # one to learn from while the other is held out
TYPICALITY_STEPS = 200
NEVER, ALWAYS = -3.0, 3.0  # thresholds below and above every score


@dataclass(frozen=True)
class Calibration:
    species: SpeciesSet
    examples: Sequence[Example]
    held_out: list[Verdict]  # for each example, from a fit that never saw it
    by_site: bool


def calibrate_species(
    examples: Sequence[Example], names: Sequence[str], model: Model, score: ScoreName, rate: float
) -> Calibration:
    require_enough(Counter({name: sum(one.label == name for one in examples) for name in names}), rate)
    folds, by_site = _assign_folds(examples)
    fits = {}
    for fold in set(folds.tolist()):
        rest = [example for example, other in zip(examples, folds, strict=True) if other != fold]
        # The whitening too is fitted without the held-out visits, or they would look more typical than new ones.
        fits[fold] = fit_species(rest, names, score, fit_whitening(capped(rest)))

    known = [(example, fits[fold]) for example, fold in zip(examples, folds, strict=True) if example.label in names]
    at_risk = [(_score_at_risk(fit, example.seen), example.weight) for example, fit in known]
    threshold = whole_frame_threshold = conformal_threshold(at_risk, rate)
    whole = [
        (_score_at_risk(fit, example.whole or example.seen), example.weight)
        for example, fit in known
        if example.whole or not example.seen.cropped
    ]
    if whole and model.crops:
        whole_frame_threshold = min(threshold, conformal_threshold(whole, rate))

    scores = [verdict.score for example, fit in known if (verdict := fit.judge(example.seen)).outcome == "known"]
    steps = min(len(scores), TYPICALITY_STEPS)
    typical = np.quantile(np.array(scores), (np.arange(steps) + 0.5) / steps, method="inverted_cdf") if scores else []
    settled = {
        "model": model.id,
        "false_unknown_rate": rate,
        "threshold": threshold,
        "whole_frame_threshold": whole_frame_threshold,
        "typical_scores": [float(value) for value in typical],
    }
    fits = {fold: _with_rules(fit, **settled) for fold, fit in fits.items()}
    return Calibration(
        _with_rules(fit_species(examples, names, score, model.whitening), **settled),
        examples,
        [fits[fold].judge(example.seen) for example, fold in zip(examples, folds, strict=True)],
        by_site,
    )


def require_enough(visits: Counter[str], rate: float) -> None:
    """`visits` counts those of each species."""
    if not 0 < rate < 1:
        raise WildsignError(f"The false-unknown rate must lie between 0 and 1, not {rate}: 5% is 0.05.")
    if len(visits) < 2:
        raise WildsignError(
            f"At least two species with {LEAST_VISITS} or more visits each are needed, and the photos have "
            f"{'only ' + next(iter(visits)) if visits else 'none'}: add more."
        )
    if len(visits) > HEAD_CAPACITY:
        raise WildsignError(f"There are {len(visits)} species, and a bundle holds {HEAD_CAPACITY}: merge some.")
    for name, count in visits.items():
        if count < LEAST_VISITS:
            raise WildsignError(f"{name} has {count} visits, and each species needs {LEAST_VISITS}: add photos of it.")
    total, needed = sum(visits.values()), math.ceil(1 / rate - 1 - 1e-9)
    if total < needed:
        raise WildsignError(
            f"A false-unknown rate of {rate:g} needs {needed} visits of known species, and there are {total}: "
            f"add photos, or ask for --false-unknown-rate {math.ceil(1000 / (total + 1)) / 1000:g} or more."
        )


def conformal_threshold(weighted_scores: Sequence[tuple[float, float]], rate: float) -> float:
    """The highest threshold that a new visit falls below with probability at most `rate`.

    With equal weights that is the floor(rate * (n + 1))-th lowest of the n scores.
    """
    ordered, weights = np.array(sorted(weighted_scores)).T
    mass = weights.cumsum()
    allowed = int((mass <= rate * (mass[-1] + weights.min()) + 1e-9).sum())
    # Visits that could never be called unknown score ALWAYS, and must not become the threshold.
    return float(min(ordered[allowed - 1], ordered[ordered < ALWAYS].max(initial=NEVER))) if allowed else NEVER


def estimate_catch_rate(calibration: Calibration) -> float | None:
    """The share of unknown visits caught, from holding each species out in turn. None with two species."""
    rules, examples = calibration.species.rules, capped(calibration.examples)
    if len(rules.names) < 3:
        return None
    folds, _ = _assign_folds(examples)
    rounds = min(len(rules.names), FOLDS)
    known, strangers = [], []
    for number, stranger in enumerate(rules.names):
        # A share of the others is held out too, because scores shift with the number of species.
        held = folds % rounds == number % rounds
        rest = [one for one, out in zip(examples, held, strict=True) if not out and one.label != stranger]
        names = [name for name in rules.names if any(one.label == name for one in rest)]
        if len(names) < 2:
            continue
        fit = fit_species(rest, names, rules.score, fit_whitening(rest))
        columns = [rules.names.index(name) for name in names]
        for example, out in zip(examples, held, strict=True):
            seen = example.seen.among(columns)
            if example.label == stranger:
                strangers.append((stranger, _score_at_risk(fit, seen)))
            elif out and example.label in names:
                known.append((_score_at_risk(fit, seen), example.weight))
    if not known:
        return None
    threshold = conformal_threshold(known, max(rules.false_unknown_rate, 1 / (len(known) + 1)))
    caught = defaultdict(list)
    for name, score in strangers:
        caught[name].append(score < threshold)
    return float(np.mean([np.mean(visits) for visits in caught.values()]))


def _with_rules(species: SpeciesSet, **changes: object) -> SpeciesSet:
    return replace(species, rules=species.rules.model_copy(update=changes))


def _score_at_risk(species: SpeciesSet, seen: Appearance) -> float:
    """The visit's score if the unit's rule could call it unknown, else one that no threshold exceeds."""
    verdict = species.judge(seen, threshold=ALWAYS)
    return verdict.score if verdict.outcome == "unknown" and verdict.score is not None else ALWAYS


def _assign_folds(examples: Sequence[Example]) -> tuple[NDArray[np.int_], bool]:
    """Whole sites where there are enough, else visits, dealt round within each label."""
    sites = Counter(example.site for example in examples if example.site and example.label not in NOT_SPECIES)
    by_site = len(sites) >= ENOUGH_SITES
    site_folds = {site: rank % FOLDS for rank, (site, _) in enumerate(sites.most_common())} if by_site else {}
    spread = defaultdict(set)
    for example in examples:
        if example.site in site_folds:
            spread[example.label].add(site_folds[example.site])

    folds, dealt = np.zeros(len(examples), int), 0
    shuffled = np.random.default_rng(0).permutation(len(examples))
    for index in sorted(shuffled, key=lambda index: examples[index].label):
        example = examples[index]
        if example.site in site_folds and len(spread[example.label]) > 1:
            folds[index] = site_folds[example.site]
        else:  # also a species seen at one site, which would otherwise be held out whole
            folds[index], dealt = dealt % FOLDS, dealt + 1
    return folds, by_site
