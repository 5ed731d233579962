"""Telling apart the kinds of animal among one episode's crops."""

import math
from collections.abc import Callable

import numpy as np

from wildsign.appearance import Appearance, Crops
from wildsign.model import Features
from wildsign.species import LEAST_ALIKE, SpeciesSet

Rows = list[int]
Kind = tuple[Rows, Appearance]  # its crops, and their mean
Doubt = Callable[[Features], Features]  # from how much groups of crops show, to what is added to their cosines

# Chosen within training visits, like the doubts.
CUT_OFF_WEIGHT = 0.25  # a crop that is cut off may show any part of an animal
KNOWN_LEAD = 0.05  # two species that are both known may be this much more alike
UNLIKE = 0.1  # two sure views of one animal have a higher cosine, however they are cut off
UNRELATED = 0.05  # and so have any two that are more than a glimpse
GLIMPSE = 0.2  # what shows less is mostly no animal at all, unless it is recognised


def _doubt_of_any(shown: Features) -> Features:
    doubt: Features = (shown < GLIMPSE) - 0.1 * np.log2(shown.clip(1e-3, 1))
    return doubt


def _doubt_of_known(shown: Features) -> Features:
    doubt: Features = -0.04 * np.log2(shown.clip(1e-3, 1))
    return doubt


def differ(species: SpeciesSet, first: Appearance, second: Appearance) -> bool:
    means = np.stack([first.features, second.features])
    shown = np.array([1 if one.clarity is None else one.clarity for one in (first, second)], np.float32)
    return bool(_likeness(species, means, shown, _doubt_of_known, -math.inf)[0, 1] < species.rules.alike)


def tell_apart(species: SpeciesSet, seen: Appearance, threshold: float | None = None) -> list[Kind]:
    """Each kind of animal, the one that shows most first.

    An odd view of an animal scores as low as a stranger, so an unknown must differ more than a known species.
    """
    crops = seen.crops
    every_row = list(range(len(crops.weights) if crops else 1))
    if crops is None or len(every_row) == 1 or not seen.clarity:
        return [(every_row, seen)]

    def kinds_among(rows: Rows, least: float, doubt: Doubt) -> list[Kind]:
        groups = (sorted(rows[row] for row in group) for group in _merged(species, crops.rows(rows), least, doubt)[0])
        return [(group, Appearance.of(crops.rows(group))) for group in groups]

    kinds, alike = [], species.rules.alike
    for kind in kinds_among(every_row, alike, _doubt_of_any):
        finer = kinds_among(kind[0], alike + KNOWN_LEAD, _doubt_of_known)
        names = [species.judge(part, threshold).species for _, part in finer] if len(finer) > 1 else []
        kinds += finer if all(names) and len(set(names)) > 1 else [kind]
    return sorted(kinds, key=lambda kind: -crops.weights[kind[0]].sum())


def weakest_link(species: SpeciesSet, seen: Appearance) -> float | None:
    """How alike the two least alike parts of a visit are. None if it has only one."""
    return (
        min(_merged(species, seen.crops, -math.inf, _doubt_of_any)[1], default=None)
        if seen.crops and seen.clarity
        else None
    )


def _likeness(species: SpeciesSet, means: Features, shown: Features, doubt: Doubt, plain: Features | float) -> Features:
    """Of each pair. The less either shows, the more they must differ to be two kinds, unless it is `plain`."""
    directions, doubts = species.directions(means), doubt(shown)
    cosines = directions @ directions.T
    likeness: Features = np.where(cosines < plain, cosines, cosines + np.maximum.outer(doubts, doubts))
    return likeness


def _plain_difference(crops: Crops, groups: list[Rows]) -> Features:
    """For each pair, the cosine under which they are two kinds, however they are cut off."""
    sure = [crops.weights[group].max() >= 1 for group in groups]
    over_a_glimpse = [crops.weights[group].sum() >= GLIMPSE for group in groups]
    plain = np.where(np.outer(sure, sure), UNLIKE, UNRELATED).astype(np.float32)
    if crops.passages is not None:
        # A poor view beside a good one is mostly the same animal's tail. One that came by itself needs less proof.
        passages = [{*crops.passages[group]} for group in groups]
        plain[[[one.isdisjoint(other) for other in passages] for one in passages]] = LEAST_ALIKE
    return np.where(np.outer(over_a_glimpse, over_a_glimpse), plain, -math.inf)


def _merged(species: SpeciesSet, crops: Crops, least: float, doubt: Doubt) -> tuple[list[Rows], list[float]]:
    """Join the two most alike groups, again and again. Returns what is left, and the likeness of each join."""
    groups, links = [[row] for row in range(len(crops.weights))], []
    means, shown = crops.features.copy(), np.where(crops.cut_off, CUT_OFF_WEIGHT * crops.weights, crops.weights)
    while len(groups) > 1:
        likeness = _likeness(species, means, shown, doubt, _plain_difference(crops, groups))
        np.fill_diagonal(likeness, -math.inf)
        first, second = sorted(divmod(int(likeness.argmax()), len(groups)))
        if likeness[first, second] < least:
            break
        links.append(float(likeness[first, second]))
        groups[first] += groups.pop(second)
        means[first], shown[first] = Appearance.of(crops.rows(groups[first])).features, shown[first] + shown[second]
        means, shown = np.delete(means, second, 0), np.delete(shown, second)
    return groups, links
