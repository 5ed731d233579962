"""Teaching at the station: unknowns are grouped, a person names them, and a new species set results."""

import json
import sqlite3
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage

from calibration.examples import Example
from calibration.teaching import teach
from station.database import Database
from wildsign.appearance import Appearance
from wildsign.bundle import Bundle
from wildsign.errors import WildsignError
from wildsign.messages import decode_features
from wildsign.model import Features
from wildsign.species import SpeciesSet

INBOX_LIMIT = 500  # the newest unknowns; older ones move up as these are named
GROUP_COSINE = 0.35  # the least mean likeness within a group


@dataclass(frozen=True)
class Group:
    visits: list[sqlite3.Row]

    @property
    def units(self) -> int:
        return len({visit["unit"] for visit in self.visits})


def group_alike(species: SpeciesSet, features: Features) -> list[int]:
    """A group's number for each row."""
    if len(features) < 2:
        return [0] * len(features)
    directions = species.directions(features)
    distances = np.maximum(1 - directions @ directions.T, 0)[np.triu_indices(len(features), 1)]
    return [int(group) for group in fcluster(linkage(distances, "average"), 1 - GROUP_COSINE, "distance")]


class School:
    """The station's bundle, and the chain of lessons taught on it."""

    def __init__(self, bundle: Bundle, database: Database) -> None:
        self.bundle = bundle
        with database:
            database.execute(
                "INSERT OR IGNORE INTO species_sets VALUES (?, NULL, ?, 'the bundle as calibrated', '[]', ?, ?)",
                (bundle.species.id, time.time(), bundle.species.content, time.time()),
            )

    def sets(self, database: Database) -> list[sqlite3.Row]:
        """Those that descend from this bundle. The first is the current one."""
        return database.execute(
            """WITH RECURSIVE line(id) AS (
                VALUES (?) UNION SELECT s.id FROM species_sets s JOIN line ON s.parent = line.id)
            SELECT id, parent, made, note, effects, adopted, length(content) AS size
            FROM species_sets JOIN line USING (id) ORDER BY adopted DESC""",
            [self.bundle.species.id],
        ).fetchall()

    def current_id(self, database: Database) -> str:
        return str(self.sets(database)[0]["id"])

    def inbox(self, database: Database) -> tuple[list[Group], int]:
        """Groups of unnamed unknowns, largest first, and how many more have no features from this model."""
        rows = database.execute(
            """SELECT s.*, payload, EXISTS (SELECT 1 FROM pictures WHERE id = s.id AND unit = s.unit) AS pictured
            FROM sightings s LEFT JOIN features USING (id, unit)
            WHERE label = 'unknown' ORDER BY at DESC LIMIT ?""",
            [INBOX_LIMIT],
        ).fetchall()
        usable = [(row, features) for row in rows if (features := self._features(row["payload"])) is not None]
        groups: dict[int, Group] = {}
        numbers = group_alike(self.bundle.species, np.array([features for _, features in usable]))
        for (row, _), number in zip(usable, numbers, strict=True):
            groups.setdefault(number, Group([])).visits.append(row)
        return sorted(groups.values(), key=lambda group: -len(group.visits)), len(rows) - len(usable)

    def prepare(self, database: Database, sighting_ids: Sequence[str], label: str) -> str:
        """Fit a set that knows these visits by `label`, and return its id. Nothing is sent yet."""
        if label == "unknown":
            raise WildsignError("The group has no name: type a species, or “nothing”.")
        parent = self.current_id(database)
        earlier = database.execute(
            """WITH RECURSIVE line(id, age) AS (
                VALUES (?, 0) UNION SELECT parent, age + 1 FROM species_sets JOIN line USING (id) WHERE id != ?)
            SELECT sighting, label FROM lessons JOIN line ON species_set = id ORDER BY age DESC, sighting""",
            (parent, self.bundle.species.id),
        )
        kept = {sighting: name for sighting, name in earlier if sighting not in sighting_ids}
        new = self._examples(database, dict.fromkeys(sighting_ids, label))
        if not new:
            raise WildsignError("No visit is ticked: tick those that show the animal.")
        calibration, effects = teach(self.bundle, new, self._examples(database, kept))
        species = calibration.species
        with database:
            database.execute(
                "INSERT INTO species_sets VALUES (?, ?, ?, ?, ?, ?, NULL) ON CONFLICT DO NOTHING",
                (
                    species.id,
                    parent,
                    time.time(),
                    f"{label}, from {len(new)} visits",
                    json.dumps([asdict(one) for one in effects]),
                    species.content,
                ),
            )
            database.executemany(
                "INSERT OR IGNORE INTO lessons VALUES (?, ?, ?)", [(species.id, one, label) for one in sighting_ids]
            )
        return species.id

    def _examples(self, database: Database, labels: dict[str, str]) -> list[Example]:
        examples = []
        for sighting_id, label in labels.items():
            query = "SELECT unit, camera, payload FROM sightings JOIN features USING (id, unit) WHERE id = ?"
            row = database.execute(query, [sighting_id]).fetchone()
            if row and (features := self._features(row["payload"])) is not None:
                seen = Appearance(features, cropped=self.bundle.model.crops)
                examples.append(Example(label, seen, site=f"{row['unit']} {row['camera']}"))
        return examples

    def _features(self, payload: bytes | None) -> Features | None:
        """None unless they come from this bundle's model: those of two encoders mean nothing to each other."""
        model_id, features = decode_features(payload) if payload else ("", None)
        model = self.bundle.model
        return features if features is not None and model_id == model.id and len(features) == model.width else None
