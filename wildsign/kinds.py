"""Telling apart the kinds of animal among one episode's crops."""

import math

import numpy as np

from wildsign.appearance import PLAIN, Appearance, Crops
from wildsign.model import Features
from wildsign.species import SpeciesSet

Rows = list[int]


def differ(species: SpeciesSet, first: Features, second: Features) -> bool:
    return bool(species.directions(first) @ species.directions(second) < species.rules.alike)


def tell_apart(species: SpeciesSet, seen: Appearance) -> list[tuple[Rows, Appearance]]:
    """The crops of each kind of animal, and their mean. The one that shows most is first."""
    crops = seen.crops
    if crops is None:
        return [([0], seen)]
    groups, _ = _merged(species, crops, species.rules.alike)
    # A crop that is cut off may show any part of an animal, so those make one kind at most, and a glimpse none.
    parts = [row for rows in groups if crops.cut_off[rows].all() for row in rows]
    groups = [rows for rows in groups if not crops.cut_off[rows].all()]
    if crops.weights[parts].sum() >= 1:
        groups.append(parts)
    everything = list(range(len(crops.weights)))
    if len(groups) < 2:
        return [(everything, seen)]
    means = _directions(species, crops, groups)
    for row in [row for row in everything if not any(row in rows for rows in groups)]:
        groups[int((means @ species.directions(crops.features[row])).argmax())].append(row)
    groups.sort(key=lambda rows: -crops.weights[rows].sum())
    return [(rows, Appearance.of(crops.rows(rows))) for rows in groups]


def weakest_link(species: SpeciesSet, seen: Appearance) -> float | None:
    """The cosine between the two least alike parts of a visit. None if it has only one."""
    return min(_merged(species, seen.crops, -math.inf)[1], default=None) if seen.crops else None


def _merged(species: SpeciesSet, crops: Crops, least: float) -> tuple[list[Rows], list[float]]:
    """Join the two most alike groups, again and again. Returns what is left, and the cosine of each join."""
    groups = [[row] for row, weight in enumerate(crops.weights) if weight >= PLAIN]  # a faint crop may show anything
    links = []
    while len(groups) > 1:
        means = _directions(species, crops, groups)
        cosines = means @ means.T - 3 * np.eye(len(groups))
        first, second = sorted(divmod(int(cosines.argmax()), len(groups)))
        if cosines[first, second] < least:
            break
        links.append(float(cosines[first, second]))
        groups[first] += groups.pop(second)
    return groups, links


def _directions(species: SpeciesSet, crops: Crops, groups: list[Rows]) -> Features:
    return species.directions(np.stack([Appearance.of(crops.rows(rows)).features for rows in groups]))
