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
from wildsign.kinds import tell_apart, weakest_link
from wildsign.labels import NOT_SPECIES
from wildsign.model import HEAD_CAPACITY, Model
from wildsign.species import LEAST_ALIKE, MOST_ALIKE, SpeciesSet, Verdict

FOLDS = 5
LEAST_VISITS = 2  # one to learn from while the other is held out
TYPICALITY_STEPS = 200
LINK_VISITS, LINK_MARGIN = 500, 0.1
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
    """`examples` are in order of time."""
    require_enough(Counter({name: sum(one.label == name for one in examples) for name in names}), rate)
    folds, by_site = assign_folds(examples)
    fits = {}
    for fold in set(folds.tolist()):
        rest = [example for example, other in zip(examples, folds, strict=True) if other != fold]
        # The whitening too is fitted without the held-out visits, or they would look more typical than new ones.
        fits[fold] = fit_species(rest, names, score, fit_whitening(capped(rest)))

    alike = _alike([(one.seen, fits[fold]) for one, fold in zip(examples, folds, strict=True) if one.label in names])
    fits = {fold: _with_rules(fit, alike=alike) for fold, fit in fits.items()}
    known = [(example, fits[fold]) for example, fold in zip(examples, folds, strict=True) if example.label in names]
    at_risk = [(_score_at_risk(fit, example.seen), example.weight) for example, fit in known]

    threshold = conformal_threshold(at_risk, rate)
    at_night = [(_score_at_risk(fit, seen), one.weight) for one, fit in known if (seen := _without_colour(one))]
    # Too few to give a quantile of their own, and the lowest of them must do.
    night_rate = max(rate, 1 / (len(at_night) + 1))
    infrared_threshold = min(threshold, conformal_threshold(at_night, night_rate)) if at_night else threshold

    scores = [verdict.score for example, fit in known if (verdict := fit.judge(example.seen)).outcome == "known"]
    steps = min(len(scores), TYPICALITY_STEPS)
    typical = np.quantile(np.array(scores), (np.arange(steps) + 0.5) / steps, method="inverted_cdf") if scores else []
    settled = {
        "model": model.id,
        "false_unknown_rate": rate,
        "alike": alike,
        "examples": len(examples),
        "threshold": threshold,
        "infrared_threshold": infrared_threshold,
        "typical_scores": [float(value) for value in typical],
    }
    fits = {fold: _with_rules(fit, **settled) for fold, fit in fits.items()}
    return Calibration(
        _with_rules(fit_species(examples, names, score, model.whitening), **settled),
        examples,
        [gravest(fits[fold], example.seen) for example, fold in zip(examples, folds, strict=True)],
        by_site,
    )


def gravest(species: SpeciesSet, seen: Appearance, threshold: float | None = None) -> Verdict:
    """The one verdict by which an episode is measured: an unknown if the unit would announce any, else its main one."""
    verdicts = [species.judge(part, threshold) for _, part in tell_apart(species, seen)]
    unknowns = [verdict for verdict in verdicts if verdict.outcome == "unknown"]
    animals = [verdict for verdict in verdicts if verdict.outcome == "known"]
    return min(unknowns, key=lambda verdict: verdict.score or 0) if unknowns else (animals or verdicts)[0]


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
    """The threshold that a new visit falls below with probability `rate`.

    With equal weights that is the rate * (n + 1)-th lowest of the n scores, between two of them if need be.
    """
    ordered, weights = np.array(sorted(weighted_scores)).T
    rank = rate * (weights.sum() + weights.min()) + 1e-9
    # Visits that could never be called unknown score ALWAYS, and must not become the threshold.
    at_risk = ordered < ALWAYS
    return float(np.interp(rank, weights.cumsum()[at_risk], ordered[at_risk], left=NEVER)) if at_risk.any() else NEVER


def estimate_catch_rate(calibration: Calibration) -> float | None:
    """The share of unknown visits caught, from holding each species out in turn. None with two species."""
    rules, examples = calibration.species.rules, capped(calibration.examples)
    if len(rules.names) < 3:
        return None
    folds, _ = assign_folds(examples)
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


def _alike(held_out: Sequence[tuple[Appearance, SpeciesSet]]) -> float:
    """How unlike the crops of one visit may be. Sharp photos allow two animals to be told apart sooner."""
    sample = held_out[:: len(held_out) // LINK_VISITS + 1]
    links = [link for seen, fit in sample if (link := weakest_link(fit, seen)) is not None]
    return (
        round(float(np.clip(np.quantile(links, 0.02) - LINK_MARGIN, LEAST_ALIKE, MOST_ALIKE)), 3)
        if len(links) >= 10
        else LEAST_ALIKE
    )


def _without_colour(example: Example) -> Appearance | None:
    if example.colour is not None:
        return Appearance(example.seen.features - example.colour)
    return example.seen if example.seen.infrared else None


def _with_rules(species: SpeciesSet, **changes: object) -> SpeciesSet:
    return replace(species, rules=species.rules.model_copy(update=changes))


def _score_at_risk(species: SpeciesSet, seen: Appearance) -> float:
    """The visit's score if the unit's rule could call it unknown, else one that no threshold exceeds."""
    verdict = gravest(species, seen, ALWAYS)
    return verdict.score if verdict.outcome == "unknown" and verdict.score is not None else ALWAYS


def assign_folds(examples: Sequence[Example]) -> tuple[NDArray[np.int_], bool]:
    """Whole sites where there are several. Else each label's visits in blocks of time, since neighbours are alike."""
    sites = Counter(example.site for example in examples if example.site and example.label not in NOT_SPECIES)
    site_folds = {site: rank % FOLDS for rank, (site, _) in enumerate(sites.most_common())}
    by_label = defaultdict(list)
    for index, example in enumerate(examples):
        by_label[example.label].append(index)

    folds, by_site = np.zeros(len(examples), int), False
    for turn, (label, rows) in enumerate(sorted(by_label.items())):
        of_sites = np.array([site_folds.get(examples[row].site, -1) for row in rows])
        blocks = (np.arange(len(rows)) * min(FOLDS, len(rows)) // len(rows) + turn) % FOLDS
        # A species seen at one site would be held out whole.
        several = len(set(of_sites[of_sites >= 0])) > 1
        folds[rows] = np.where(of_sites >= 0, of_sites, blocks) if several else blocks
        by_site |= several and label not in NOT_SPECIES
    return folds, by_site
