"""Lessons, the labelled features that they are taught from, and which unit is to run which."""

import json
import time
from collections.abc import Iterable, Mapping

from station.store.database import Database, Row, fact
from station.store.sightings import PICTURED
from wildsign.labels import UNTAUGHT
from wildsign.messages import ID_DIGITS
from wildsign.species import SpeciesSet

EXAMPLES_PER_LABEL = 1000  # the latest
_COLUMNS = "number, bundle, species_set, made, note, rules, tallies, edit, adopted, length(content) AS size"
_FITS = f"CAST(substr(payload, 1, {ID_DIGITS}) AS TEXT) IN (SELECT model FROM models WHERE encoder = :encoder)"
_TEACHES = f"review IS NOT NULL AND label NOT IN {UNTAUGHT}"
_PICTURED = PICTURED.format("s")
_BUNDLE = "json_extract(health, '$.bundle')"
# The lesson that a person chose for the unit, or else its bundle's current one.
_WANTED = f"""coalesce(
    (SELECT number FROM lessons WHERE number = units.lesson AND bundle = {_BUNDLE}),
    (SELECT number FROM lessons WHERE bundle = {_BUNDLE} AND adopted ORDER BY adopted DESC LIMIT 1))"""


def note_model(database: Database, model: str, encoder: str) -> None:
    database.execute("INSERT OR IGNORE INTO models VALUES (?, ?)", (model, encoder))


def add(
    database: Database, bundle: str, species: SpeciesSet, note: str, tallies: Mapping[str, object], edit: int
) -> int:
    rules = species.rules.model_dump_json(exclude={"typical_scores"})
    row = bundle, species.id, time.time(), note, rules, json.dumps(tallies), edit, species.content
    return database.execute("INSERT INTO lessons VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, NULL, ?)", row).lastrowid or 0


def put_tallies(database: Database, number: int, tallies: Mapping[str, object]) -> None:
    database.execute("UPDATE lessons SET tallies = ? WHERE number = ?", (json.dumps(tallies), number))


def find(database: Database, number: int) -> Row | None:
    row: Row | None = database.execute(f"SELECT {_COLUMNS} FROM lessons WHERE number = ?", [number]).fetchone()
    return row


def content_of(database: Database, number: int) -> bytes:
    return bytes(database.execute("SELECT content FROM lessons WHERE number = ?", [number]).fetchone()[0])


def adopted(database: Database, bundle: str, limit: int = 20) -> list[Row]:
    """The current one first."""
    query = f"SELECT {_COLUMNS} FROM lessons WHERE bundle = ? AND adopted ORDER BY adopted DESC LIMIT ?"
    return database.execute(query, (bundle, limit)).fetchall()


def by_species_set(database: Database) -> dict[str, Row]:
    query = "SELECT number, species_set, note, rules FROM lessons WHERE rules IS NOT NULL ORDER BY adopted"
    return {row["species_set"]: row for row in database.execute(query)}


def is_ours(database: Database, species_set: str) -> bool:
    return bool(database.execute("SELECT 1 FROM lessons WHERE species_set = ?", [species_set]).fetchone())


def adopt(database: Database, number: int) -> None:
    """It becomes the current one, even if the station's clock has gone back."""
    latest = "(SELECT coalesce(max(adopted), 0) + 0.001 FROM lessons)"
    database.execute(f"UPDATE lessons SET adopted = max(?, {latest}) WHERE number = ?", (time.time(), number))


def withdraw(database: Database, number: int, instead: int) -> None:
    values = {"number": number, "instead": instead, "now": time.time()}
    database.execute(
        f"""UPDATE units SET ordered = :now, lesson_before = NULL, lesson = coalesce(
            (SELECT number FROM lessons WHERE number = lesson_before AND adopted AND number != :number
                AND bundle = {_BUNDLE}), :instead)
        WHERE {_WANTED} = :number""",
        values,
    )
    database.execute("UPDATE lessons SET adopted = NULL WHERE number = :number", values)


def choose(database: Database, number: int, units: Iterable[str], current: int) -> None:
    """For these units. The others keep what they have, but a retired one returns to whichever is then current."""
    database.execute(f"UPDATE units SET lesson = iif(retired, NULL, coalesce({_WANTED}, lesson, ?))", [current])
    database.executemany(
        """UPDATE units SET lesson_before = lesson, lesson = ?, ordered = ?,
            health = json_remove(health, '$.refused_set')
        WHERE unit = ?""",
        [(number, time.time(), unit) for unit in units],
    )


def due(database: Database) -> list[Row]:
    """Units that lack their lesson. One that runs a set which this station never made keeps it until it is ordered."""
    running = "json_extract(health, '$.species_set')"
    return database.execute(
        f"""SELECT unit, number, ordered, species_set = json_extract(health, '$.refused_set') AS refused
        FROM units JOIN lessons ON number = {_WANTED}
        WHERE species_set != {running} AND (ordered OR {running} IN (SELECT species_set FROM lessons))"""
    ).fetchall()


def note_running(database: Database, unit: str, species_set: str) -> None:
    database.execute(
        """UPDATE units SET ordered = NULL
        WHERE unit = ? AND ordered AND (SELECT species_set FROM lessons WHERE number = lesson) = ?""",
        (unit, species_set),
    )


def labelled(database: Database, encoder: str) -> list[Row]:
    """In order of time."""
    return database.execute(
        f"""SELECT s.*, payload FROM sightings s JOIN features USING (id, unit) WHERE number IN (
            SELECT number FROM (
                SELECT number, row_number() OVER (PARTITION BY label ORDER BY at DESC) AS place
                FROM sightings JOIN features USING (id, unit) WHERE {_TEACHES} AND {_FITS}
            ) WHERE place <= :limit) ORDER BY at, number""",
        {"encoder": encoder, "limit": EXAMPLES_PER_LABEL},
    ).fetchall()


def label_counts(database: Database, encoder: str, label: str, limit: int) -> tuple[int, int]:
    """Of its latest labelled visits, those that can teach and those that another encoder saw."""
    usable, lost = database.execute(
        f"""SELECT total(fits), total(NOT fits) FROM (
            SELECT {_FITS} AS fits FROM sightings INDEXED BY sightings_reviewed JOIN features USING (id, unit)
            WHERE label = :label AND {_TEACHES} ORDER BY at DESC LIMIT :limit)""",
        {"encoder": encoder, "label": label, "limit": limit},
    ).fetchone()
    return int(usable), int(lost)


def edited_since(database: Database, encoder: str, edit: int, limit: int) -> list[Row]:
    """The sightings whose label has changed in a way that can teach, the latest first."""
    return database.execute(
        f"""SELECT s.*, {_PICTURED} FROM sightings s INDEXED BY sightings_edited JOIN features USING (id, unit)
        WHERE edit > 0 AND edit > :edit AND {_FITS} ORDER BY edit DESC LIMIT :limit""",
        {"encoder": encoder, "edit": edit, "limit": limit},
    ).fetchall()


def reworked_since(database: Database, edit: int) -> bool:
    """Whether a species was renamed, or a labelled sighting deleted."""
    return fact(database, "reworked") > edit


def unknowns(database: Database, encoder: str, site_list: str, limit: int) -> list[Row]:
    """The newest. Features from another encoder, and cosines to another list, mean nothing here."""
    return database.execute(
        f"""SELECT s.*, iif({_FITS}, payload, NULL) AS payload,
            iif(site_list = :list, cosines, NULL) AS cosines, {_PICTURED}
        FROM sightings s LEFT JOIN features USING (id, unit) LEFT JOIN likenesses ON sighting = s.id
        WHERE label = 'unknown' ORDER BY at DESC LIMIT :limit""",
        {"encoder": encoder, "list": site_list, "limit": limit},
    ).fetchall()


def put_likeness(database: Database, sighting_id: str, site_list: str, cosines: bytes) -> None:
    database.execute("INSERT OR REPLACE INTO likenesses VALUES (?, ?, ?)", (sighting_id, site_list, cosines))
