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
from station.rollout import hand_over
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


class Lessons:
    """The station's bundle, and the chain of lessons taught on it."""

    def __init__(self, bundle: Bundle, database: Database) -> None:
        self.bundle = bundle
        if self.sets(database):
            return
        with database:
            database.execute(
                "INSERT INTO species_sets VALUES (?, NULL, ?, 'the bundle as calibrated', '[]', ?, ?, ?)",
                (bundle.species.id, time.time(), bundle.species.content, time.time(), bundle.model.id),
            )
            if bundle.model.upgraded_from:
                self._carry_over(database, bundle.model.upgraded_from.species_set)

    def _carry_over(self, database: Database, old_root: str) -> None:
        """Teach each lesson of the bundle that this one was upgraded from again, and send units what they had."""
        successors = {old_root: self.bundle.species.id}
        for old in sorted(self.sets(database, old_root), key=lambda row: row["made"]):
            if old["adopted"] and old["parent"] in successors:
                labels = dict(
                    database.execute("SELECT sighting, label FROM lessons WHERE species_set = ?", [old["id"]])
                )
                successors[old["id"]] = self._teach(database, successors[old["parent"]], labels)
            if old["id"] in successors:
                query = "UPDATE species_sets SET made = ?, adopted = ? WHERE id = ?"
                database.execute(query, (old["made"], old["adopted"], successors[old["id"]]))
        # A unit that was upgraded before the station no longer says which lesson it had.
        hand_over(database, {**successors, self.bundle.species.id: self.current_id(database)})

    def sets(self, database: Database, root: str | None = None) -> list[sqlite3.Row]:
        """Those that descend from this bundle, or from `root`. The first is the current one."""
        return database.execute(
            """WITH RECURSIVE line(id) AS (
                VALUES (?) UNION SELECT s.id FROM species_sets s JOIN line ON s.parent = line.id)
            SELECT id, parent, made, note, effects, adopted, length(content) AS size
            FROM species_sets JOIN line USING (id) ORDER BY adopted DESC""",
            [root or self.bundle.species.id],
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
        with database:
            return self._teach(database, self.current_id(database), dict.fromkeys(sighting_ids, label))

    def _teach(self, database: Database, parent: str, labels: dict[str, str]) -> str:
        earlier = database.execute(
            """WITH RECURSIVE line(id, age) AS (
                VALUES (?, 0) UNION SELECT parent, age + 1 FROM species_sets JOIN line USING (id) WHERE id != ?)
            SELECT sighting, label FROM lessons JOIN line ON species_set = id ORDER BY age DESC, sighting""",
            (parent, self.bundle.species.id),
        )
        kept = {sighting: name for sighting, name in earlier if sighting not in labels}
        new = self._examples(database, labels)
        if not new:
            raise WildsignError("No visit is ticked: tick those that show the animal.")
        calibration, effects = teach(self.bundle, new, self._examples(database, kept))
        species = calibration.species
        note, table = f"{new[0].label}, from {len(new)} visits", json.dumps([asdict(one) for one in effects])
        database.execute(
            "INSERT INTO species_sets VALUES (?, ?, ?, ?, ?, ?, NULL, ?) ON CONFLICT DO NOTHING",
            (species.id, parent, time.time(), note, table, species.content, self.bundle.model.id),
        )
        database.executemany(
            "INSERT OR IGNORE INTO lessons VALUES (?, ?, ?)", [(species.id, *one) for one in labels.items()]
        )
        return species.id

    def _examples(self, database: Database, labels: dict[str, str]) -> list[Example]:
        examples = []
        for sighting_id, label in labels.items():
            query = "SELECT unit, camera, payload FROM sightings JOIN features USING (id, unit) WHERE id = ?"
            row = database.execute(query, [sighting_id]).fetchone()
            if row and (features := self._features(row["payload"])) is not None:
                examples.append(Example(label, Appearance(features), site=f"{row['unit']} {row['camera']}"))
        return examples

    def _features(self, payload: bytes | None) -> Features | None:
        """None unless they come from this bundle's model: those of two encoders mean nothing to each other."""
        model_id, features = decode_features(payload) if payload else ("", None)
        model = self.bundle.model
        ours = model_id == model.id or (model.upgraded_from and model_id == model.upgraded_from.model)
        return features if features is not None and ours and len(features) == model.width else None
