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
from wildsign.model import HEAD_CAPACITY, Features, Model
from wildsign.species import LEAST_ALIKE, MOST_ALIKE, SpeciesSet, Verdict, typicality_of

FOLDS = 5
LEAST_VISITS = 2  # one to learn from while the other is held out
TYPICALITY_STEPS = 200
LINK_VISITS, LINK_MARGIN = 500, 0.1
RAW_ALIKE, UNCENTRED_ALIKE = 0.32, 0.5  # with no whitening, and with no species either, all animals are more alike
NEVER, ALWAYS = -1000.0, 1000.0  # thresholds below and above every standing
FULL_CLARITY = 0.75  # a quantile of the training visits', so that no clearer camera meets a higher bar than they did
NIGHT = 1.5  # infrared changes more than colour: it is taken to move features this many times as far as grey does

HeldOut = tuple[Example, SpeciesSet]  # with a fit that never saw it


@dataclass(frozen=True)
class Calibration:
    species: SpeciesSet
    examples: Sequence[Example]
    held_out: list[Verdict]  # for each example, from a fit that never saw it
    by_site: bool


def calibrate_species(
    examples: Sequence[Example], names: Sequence[str], model: Model, score: ScoreName, rate: float
) -> Calibration:
    """`examples` are in order of time, and hold LEAST_VISITS of each species."""
    if len(names) > HEAD_CAPACITY:
        raise WildsignError(f"There are {len(names)} species, and a bundle holds {HEAD_CAPACITY}: merge some.")
    folds, by_site = assign_folds(examples)
    fits = {}
    for fold in set(folds.tolist()):
        rest = [example for example, other in zip(examples, folds, strict=True) if other != fold]
        # The whitening too is fitted without the held-out visits, or they would look more typical than new ones.
        fits[fold] = fit_species(rest, names, score, fit_whitening(capped(rest), model.width))
    whole = fit_species(examples, names, score, model.whitening)

    def held_out() -> list[HeldOut]:
        return [(one, fits[fold]) for one, fold in zip(examples, folds, strict=True) if one.label in names]

    settled: dict[str, object] = {"model": model.id, "false_unknown_rate": rate, "alike": _alike(held_out())}
    if not len(model.whitening.directions):
        settled["alike"] = RAW_ALIKE if names else UNCENTRED_ALIKE
    clarities = [one.seen.clarity for one, _ in held_out() if one.seen.clarity]
    if clarities and whole.rules.score_in_use == "published":
        settled["full_clarity"] = round(float(np.quantile(clarities, FULL_CLARITY)), 2)
    fits = {fold: fit.with_rules(**settled) for fold, fit in fits.items()}
    settled |= _promise(held_out(), rate)
    fits = {fold: fit.with_rules(**settled) for fold, fit in fits.items()}
    verdicts = [gravest(fits[fold], example.seen) for example, fold in zip(examples, folds, strict=True)]
    standings = [one.standing for one, example in zip(verdicts, examples, strict=True) if example.label in names]
    typical = _quantiles([standing for standing in standings if standing is not None])
    verdicts = [replace(one, typicality=typicality_of(one.standing, typical)) for one in verdicts]
    return Calibration(whole.with_rules(**settled, typical_scores=typical), examples, verdicts, by_site)


def visits_needed(rate: float) -> int:
    """The fewest whose lowest score keeps the promise."""
    if not 0 < rate < 1:
        raise WildsignError(f"The false-unknown rate must lie between 0 and 1, not {rate}: 5% is 0.05.")
    return math.ceil(1 / rate - 1 - 1e-9)


def _promise(known: list[HeldOut], rate: float) -> dict[str, object]:
    """The thresholds, from the best evidence that there is enough of: random checks, people's labels, or any."""
    needed = visits_needed(rate)
    labelled = [pair for pair in known if pair[0].source != "model"]
    checked = [pair for pair in known if pair[0].source == "check"]
    basis = next((some for some in (checked, labelled) if len(some) >= needed), known)
    at_night = [(one, fit) for one, fit in basis if one.seen.infrared]
    if len(at_night) < needed:
        at_night += [(_greyed(one, one.colour), fit) for one, fit in basis if one.colour is not None]

    def threshold_of(visits: list[HeldOut]) -> float:
        scores = [(_standing_at_risk(fit, one.seen), 1 if visits is checked else one.weight) for one, fit in visits]
        # Where they are too few for such a quantile, the lowest must do.
        return conformal_threshold(scores, max(rate, 1 / (len(scores) + 1))) if scores else ALWAYS

    threshold = min(threshold_of(basis), threshold_of(checked))
    return {
        "threshold": threshold,
        "infrared_threshold": min(threshold, threshold_of(at_night)),
        "lacking": max(needed - len(labelled), 0),
    }


def _greyed(example: Example, colour: Features) -> Example:
    return replace(example, seen=Appearance(example.seen.features - NIGHT * colour, clarity=example.seen.clarity))


def _quantiles(standings: list[float]) -> list[float]:
    steps = min(len(standings), TYPICALITY_STEPS)
    return np.quantile(standings, (np.arange(steps) + 0.5) / steps, method="inverted_cdf").tolist() if steps else []


def gravest(species: SpeciesSet, seen: Appearance, threshold: float | None = None) -> Verdict:
    """The one verdict by which an episode is measured: an unknown if the unit would announce any, else its main one."""
    verdicts = [species.judge(part, threshold) for _, part in tell_apart(species, seen, threshold)]
    unknowns = [verdict for verdict in verdicts if verdict.outcome == "unknown"]
    animals = [verdict for verdict in verdicts if verdict.outcome == "known"]
    return min(unknowns, key=lambda verdict: verdict.standing or 0) if unknowns else (animals or verdicts)[0]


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
        fit = fit_species(rest, names, rules.score, fit_whitening(rest, len(rest[0].seen.features)))
        fit = fit.with_rules(full_clarity=rules.full_clarity)
        columns = [rules.names.index(name) for name in names]
        for example, out in zip(examples, held, strict=True):
            seen = example.seen.among(columns)
            if example.label == stranger:
                strangers.append((stranger, _standing_at_risk(fit, seen)))
            elif out and example.label in names:
                known.append((_standing_at_risk(fit, seen), example.weight))
    if not known:
        return None
    threshold = conformal_threshold(known, max(rules.false_unknown_rate, 1 / (len(known) + 1)))
    caught = defaultdict(list)
    for name, score in strangers:
        caught[name].append(score < threshold)
    return float(np.mean([np.mean(visits) for visits in caught.values()]))


def _alike(held_out: Sequence[HeldOut]) -> float:
    """How unlike the crops of one visit may be. Sharp photos allow two animals to be told apart sooner."""
    sample = held_out[:: len(held_out) // LINK_VISITS + 1]
    links = [link for one, fit in sample if (link := weakest_link(fit, one.seen)) is not None]
    return (
        round(float(np.clip(np.quantile(links, 0.02, method="lower") - LINK_MARGIN, LEAST_ALIKE, MOST_ALIKE)), 3)
        if len(links) >= 10
        else LEAST_ALIKE
    )


def _standing_at_risk(species: SpeciesSet, seen: Appearance) -> float:
    """The visit's standing if the unit's rule could call it unknown, else one that no threshold exceeds."""
    verdict = gravest(species, seen, ALWAYS)
    return verdict.standing if verdict.outcome == "unknown" and verdict.standing is not None else ALWAYS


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
