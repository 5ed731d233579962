"""Telling apart the kinds of animal among one episode's crops."""

import math

import numpy as np

from wildsign.appearance import Appearance, Crops
from wildsign.model import Features
from wildsign.species import SpeciesSet

Rows = list[int]

# Chosen within training visits.
CUT_OFF_WEIGHT = 0.25  # a crop that is cut off may show any part of an animal
DOUBT = 0.1  # added to the cosine between two groups of crops, if one of them shows next to nothing
GLIMPSE = 0.2  # less than this makes no kind of its own


def differ(species: SpeciesSet, first: Features, second: Features) -> bool:
    return bool(species.directions(first) @ species.directions(second) < species.rules.alike)


def tell_apart(species: SpeciesSet, seen: Appearance) -> list[tuple[Rows, Appearance]]:
    """The crops of each kind of animal, and their mean. The one that shows most is first."""
    crops = seen.crops
    if crops is None:
        return [([0], seen)]
    groups = _merged(species, crops, species.rules.alike)[0] if seen.clarity else []
    if len(groups) < 2:
        return [(list(range(len(crops.weights))), seen)]
    groups.sort(key=lambda rows: -crops.weights[rows].sum())
    return [(sorted(rows), Appearance.of(crops.rows(rows))) for rows in groups]


def weakest_link(species: SpeciesSet, seen: Appearance) -> float | None:
    """How alike the two least alike parts of a visit are. None if it has only one."""
    return min(_merged(species, seen.crops, -math.inf)[1], default=None) if seen.crops and seen.clarity else None


def evidence_in(crops: Crops) -> Features:
    return np.where(crops.cut_off, CUT_OFF_WEIGHT * crops.weights, crops.weights)


def _merged(species: SpeciesSet, crops: Crops, least: float) -> tuple[list[Rows], list[float]]:
    """Join the two most alike groups, again and again. Returns what is left, and the likeness of each join."""
    groups, links = [[row] for row in range(len(crops.weights))], []
    evidence = evidence_in(crops)
    while len(groups) > 1:
        means = species.directions(np.stack([Appearance.of(crops.rows(rows)).features for rows in groups]))
        shown = np.array([evidence[rows].sum() for rows in groups])
        doubt = DOUBT * np.maximum(1 - shown, 0)
        likeness = means @ means.T + np.maximum.outer(doubt, doubt)
        np.fill_diagonal(likeness, -math.inf)
        first, second = divmod(int(likeness.argmax()), len(groups))
        if likeness[first, second] >= least:
            links.append(float(likeness[first, second]))
        elif shown.min() < GLIMPSE:
            first, second = int(shown.argmin()), int(likeness[shown.argmin()].argmax())
        else:
            break
        first, second = sorted((first, second))
        groups[first] += groups.pop(second)
    return groups, links
