"""Prototypes, head and whitening, as closed-form functions of features. No PyTorch is needed."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh, solve

from calibration.examples import TEACHING_VISITS, Example, capped
from wildsign.agreement import ScoreName
from wildsign.labels import NOT_SPECIES
from wildsign.model import Features, Whitening, similarity, unit_length
from wildsign.species import CENTRING, LEAST_LIKENESS, MAX_LOOKALIKES, MOST_LIKENESS, Rules, SpeciesSet

# Chosen by leaving species out within training visits (--inner in benchmarks/accuracy.py and teaching.py).
WHITENING_DIRECTIONS = 256
WHITENING_CAUTION = 0.45  # the share of the covariance that is taken to be spherical
COLOUR_SHARE = 0.3  # how much losing colour counts in it, beside the scatter within species
HEAD_PENALTY = 0.3  # as a share of the total variance; a looser head slights a species that has few visits
LIKENESS_TRUST = 0.75  # the share of a species' measured difference in likeness that is allowed for
TRUE_LOGIT = 4.0  # what the head gives a training visit's own species, on average
ROWS_AT_ONCE = 2000  # visits, which keeps temporary arrays small


def fit_species(
    examples: Sequence[Example], names: Sequence[str], score: ScoreName, whitening: Whitening
) -> SpeciesSet:
    """A species set that has no threshold yet. Examples that carry logits come from the user's own head."""
    index, width = {name: number for number, name in enumerate(names)}, whitening.directions.shape[1]
    rules = Rules(names=list(names), score=score, likeness=[])
    lookalikes = _lookalikes(examples, rules.same_thing, width)
    rules = rules.model_copy(update={"lookalikes": [one.label for one in lookalikes]})
    others, head = _rows(lookalikes, width), np.zeros((0, width + 1), np.float32)
    if not names:
        return SpeciesSet(rules, _rows([], width), head, _half(others), whitening)

    animals = [example for example in examples if example.label in index]
    features = _rows(animals, width)
    classes = np.array([index[example.label] for example in animals])
    prototypes = np.stack([features[classes == number].mean(0) for number in range(len(names))])
    centre = CENTRING * prototypes.mean(0)
    for rows in np.array_split(features, len(features) // ROWS_AT_ONCE + 1):
        rows[:] = whitening(rows - centre)

    if animals[0].seen.logits is None:
        head = _ridge(features, classes, HEAD_PENALTY)
        head[:, :-1] = whitening(head[:, :-1])  # it is symmetric, so this folds it into the layer
        head[:, -1] -= head[:, :-1] @ centre
        own_logits = (prototypes * head[:, :-1]).sum(1) + head[:, -1]
        head *= TRUE_LOGIT / max(float(own_logits.mean()), 1e-3)
    rules = rules.model_copy(update={"likeness": _likeness(features, classes)})
    return SpeciesSet(rules, _half(prototypes), _half(head), _half(others), whitening)


def fit_whitening(examples: Sequence[Example], width: int) -> Whitening:
    """From how single crops scatter around their species' mean, and how night would move them. Species count alike."""
    by_label = defaultdict(list)
    for example in examples:
        if example.seen.crops and example.label not in NOT_SPECIES:
            by_label[example.label].append((example.seen.features, example.seen.crops))
    rows = []
    for group in by_label.values():
        mean = np.mean([features for features, _ in group], axis=0)
        rows += [
            (crops.features - mean) * np.sqrt(crops.weights / crops.weights.sum() / len(group))[:, None]
            for _, crops in group
        ]
    if colours := [example.colour for example in examples if example.colour is not None]:
        rows.append(np.stack(colours) * (COLOUR_SHARE * len(by_label) / len(colours)) ** 0.5)
    scatter = np.concatenate([np.zeros((0, width), np.float32), *rows])
    if not scatter.any():
        return Whitening.none(width)
    few = len(scatter) < scatter.shape[1]  # then the problem over crops is the smaller one
    variances, vectors = eigh(scatter @ scatter.T if few else scatter.T @ scatter, driver="evd")
    mean_variance = variances.sum() / scatter.shape[1]
    strongest = np.flatnonzero(variances > mean_variance / 100)[-WHITENING_DIRECTIONS:]
    directions = unit_length(vectors[:, strongest].T @ scatter) if few else vectors[:, strongest].T.copy()
    kept = (1 + variances[strongest] / mean_variance * (1 - WHITENING_CAUTION) / WHITENING_CAUTION) ** -0.5
    return Whitening(directions, (1 - kept).astype(np.float32))


def _likeness(features: Features, classes: NDArray[np.int_]) -> list[float]:
    """A species that varies much, or is known from few visits, lies further from its prototype on every visit."""
    counts = np.bincount(classes)
    groups = (features[classes == number][:: count // ROWS_AT_ONCE + 1] for number, count in enumerate(counts))
    usual = np.array([np.median(similarity(visits, visits.sum(0) - visits)) for visits in groups])
    overall = usual[counts > 1].sum() / max((counts > 1).sum(), 1)
    trust = LIKENESS_TRUST * (counts - 1) / (counts + 1)
    likeness = 1 + trust * (usual - overall) / max(overall, 0.1)
    return [round(float(value), 3) for value in likeness.clip(LEAST_LIKENESS, MOST_LIKENESS)]


def _lookalikes(examples: Sequence[Example], same_thing: float, width: int) -> list[Example]:
    """The latest things that were taken for animals, each once. None may resemble a real animal's visit."""
    others = [example for example in examples if example.label in NOT_SPECIES][-TEACHING_VISITS:]
    animals = [example for example in capped(examples) if example.label not in NOT_SPECIES] if others else []
    taken, kept = unit_length(_rows(animals, width)), list[Example]()
    for example in reversed(others):
        direction = unit_length(example.seen.features)
        if len(kept) < MAX_LOOKALIKES and (taken @ direction).max(initial=0) < same_thing:
            kept.append(example)
            taken = np.vstack([taken, direction])
    return kept


def _ridge(features: Features, classes: NDArray[np.int_], penalty: float) -> Features:
    """A least-squares layer with every class weighted alike."""
    counts = np.bincount(classes)
    weights = (1 / (counts[classes] * len(counts))).astype(np.float32)
    mean, root = weights @ features, np.sqrt(weights)[:, None]
    inputs = features - mean
    inputs *= root
    targets = (np.eye(len(counts), dtype=np.float32)[classes] - np.float32(1 / len(counts))) * root
    few = len(inputs) < inputs.shape[1]  # then the system over visits is the smaller one
    gram = inputs @ inputs.T if few else inputs.T @ inputs
    gram[np.diag_indices_from(gram)] += penalty * gram.trace() + 1e-9
    layer = inputs.T @ solve(gram, targets, assume_a="pos") if few else solve(gram, inputs.T @ targets, assume_a="pos")
    return np.vstack([layer, -mean @ layer]).T.astype(np.float32)


def _rows(examples: Sequence[Example], width: int) -> Features:
    return np.array([one.seen.features for one in examples], np.float32).reshape(-1, width)


def _half(values: Features) -> Features:
    """Round as the bundle will, so that the threshold is fitted to what the unit runs."""
    return values.astype(np.float16).astype(np.float32)
