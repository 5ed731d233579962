"""Teaching at the station. A lesson is the species set that the bundle and people's labels give as they stand."""

import json
import logging
from collections.abc import Iterable
from dataclasses import dataclass

from calibration.examples import Example
from calibration.teaching import Effect, effects_between, still_waiting, teach
from station.store import lessons, reviews, tallies
from station.store.database import Database, Row, fact, writing
from wildsign.appearance import Appearance
from wildsign.bundle import Bundle
from wildsign.errors import WildsignError
from wildsign.messages import decode_features
from wildsign.model import Features
from wildsign.species import Rules

MAX_NEWS = 500

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Backlog:
    """Labels that teach nothing yet."""

    waiting: dict[str, int]  # new species with too few visits
    lost: int  # whose features are another encoder's


def rules_of(lesson: Row) -> Rules:
    return Rules.model_validate_json(lesson["rules"])


class Teacher:
    def __init__(self, bundle: Bundle, database: Database) -> None:
        self.bundle, self.encoder, self._id = bundle, bundle.model.encoder_id, bundle.species.id
        if self.adopted(database):
            return
        origin = bundle.model.upgraded_from
        with database:
            for model in (bundle.model.id, *([origin.model] if origin else [])):
                lessons.note_model(database, model, self.encoder)
            lessons.adopt(database, lessons.add(database, self._id, bundle.species, "the bundle as calibrated", {}, 0))
        # An upgraded bundle's units are to know all that they knew.
        if origin and any(
            one["species_set"] != origin.species_set for one in lessons.adopted(database, origin.species_set, 1)
        ):
            number = self.prepare(database)
            with database:
                lessons.adopt(database, number)
        if lost := self.backlog(database).lost:
            log.warning("%d labelled visits were seen by another encoder, and cannot teach this bundle.", lost)

    def adopted(self, database: Database) -> list[Row]:
        """The current lesson, and those before it."""
        return lessons.adopted(database, self._id)

    def current(self, database: Database) -> Row:
        return lessons.adopted(database, self._id, 1)[0]

    def find(self, database: Database, number: int) -> Row | None:
        return lesson if (lesson := lessons.find(database, number)) and lesson["bundle"] == self._id else None

    def news(self, database: Database) -> tuple[list[Row], bool]:
        """The sightings whose labels the current lesson does not know, and whether anything else has changed."""
        edit = self.current(database)["edit"]
        return lessons.edited_since(database, self.encoder, edit, MAX_NEWS), lessons.reworked_since(database, edit)

    def backlog(self, database: Database) -> Backlog:
        renames = reviews.renames(database)
        known = {renames.get(name, name) for name in self.bundle.species.rules.names}
        counts = {
            label: lessons.label_counts(database, self.encoder, label, lessons.EXAMPLES_PER_LABEL)
            for label in tallies.labels_in_use(database)
        }
        waiting = still_waiting({label: visits for label, (visits, _) in counts.items()}, known)
        return Backlog(waiting, sum(lost for _, lost in counts.values()))

    def prepare(self, database: Database) -> int:
        """Fit a lesson and return its number. Nothing is sent yet."""
        edit, current = int(fact(database, "edit")), self.current(database)
        examples = [
            Example(
                row["label"],
                Appearance(features, clarity=row["clarity"], infrared=bool(row["infrared"])),
                site=f"{row['unit']} {row['camera']}",
                source="check" if row["drawn"] else "person",
            )
            for row in lessons.labelled(database, self.encoder)
            if (features := self.features_in(row["payload"])) is not None
        ]
        lesson = teach(self.bundle, examples, reviews.renames(database))
        species = lesson.calibration.species.with_rules(taught_on=self._id)
        is_first = current["species_set"] == self._id and current["tallies"] == "{}"
        first_tallies = teach(self.bundle, []).tallies if is_first else None
        added = [name for name in species.rules.names if name not in rules_of(current).names]
        note = (
            f"adds {', '.join(added)}" if added else f"{len(species.rules.names)} species, from {len(examples)} labels"
        )
        with database:
            if first_tallies:
                lessons.put_tallies(database, current["number"], first_tallies)
            return lessons.add(database, self._id, species, note, lesson.tallies, edit)

    def effects(self, database: Database, lesson: Row) -> list[Effect]:
        """Against the current lesson."""
        renames = reviews.renames(database)
        before, after = (
            {renames.get(label, label): (right, count) for label, (right, count) in json.loads(one["tallies"]).items()}
            for one in (self.current(database), lesson)
        )
        return effects_between(before, after)

    def roll_out(self, database: Database, lesson: Row, units: Iterable[str]) -> None:
        """A new lesson becomes the current one. An earlier one only goes to these units."""
        with writing(database):
            if not lesson["adopted"] and lesson["edit"] < self.current(database)["edit"]:
                raise WildsignError("A lesson with newer labels was rolled out since this one was made: preview again.")
            lessons.choose(database, lesson["number"], units, self.current(database)["number"])
            if not lesson["adopted"]:
                lessons.adopt(database, lesson["number"])

    def roll_back(self, database: Database, number: int) -> None:
        """Only the current lesson, so that asking twice undoes one."""
        with writing(database):
            current, *earlier = self.adopted(database)
            if current["number"] == number and earlier:
                lessons.withdraw(database, number, earlier[0]["number"])

    def features_in(self, payload: bytes | None) -> Features | None:
        features = decode_features(payload)[1] if payload else None
        return features if features is not None and len(features) == self.bundle.model.width else None
