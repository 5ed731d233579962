"""The promise, measured in the field: sightings drawn at random, and the error rates among them."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from station.store import lessons, reviews
from station.store.database import Database, Row, fact, put_fact
from station.teaching.lessons import rules_of

A_DAY = 5
COUNTED = 5000  # the latest checks
Z = 1.96  # for 95%


@dataclass(frozen=True)
class Rate:
    errors: int
    visits: int

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's."""
        middle = (self.errors + Z**2 / 2) / (self.visits + Z**2)
        half = Z * (self.errors * (1 - self.errors / self.visits) + Z**2 / 4) ** 0.5 / (self.visits + Z**2)
        return max(middle - half, 0), min(middle + half, 1)


def offer(database: Database, now: float, more: bool = False) -> list[Row]:
    """The round to check. The next is drawn once that is done: each day, or when someone asks for `more`."""
    rows, today = reviews.last_round(database), now // 86400
    if all(row["review"] for row in rows) and (more or fact(database, "drawn on") != today):
        with database:
            reviews.draw(database, A_DAY)
            if (drawn := reviews.last_round(database)) and drawn[0]["drawn"] != (rows and rows[0]["drawn"]):
                put_fact(database, "drawn on", today)
        return drawn
    return rows


def rates(database: Database) -> dict[str, tuple[Rate, Rate]]:
    """False unknowns and wrong names by unit, among visits by species that it knew at the time. Unit '' is all."""
    renames, sets = reviews.renames(database), lessons.by_species_set(database)
    checked = [row for row in reviews.checked(database, COUNTED) if row["species_set"] in sets]
    known = {
        name: {renames.get(species, species) for species in rules_of(sets[name]).names}
        for name in {row["species_set"] for row in checked}
    }
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for row in checked:
        if row["label"] in known[row["species_set"]]:
            said = renames.get(row["species"], row["species"])
            result = "right" if said == row["label"] else "wrong" if said else "unknown"
            counts[""][result] += 1
            counts[row["unit"]][result] += 1
    return {
        unit: (Rate(found["unknown"], found.total()), Rate(found["wrong"], found.total()))
        for unit, found in sorted(counts.items())
    }
