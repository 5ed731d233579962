"""Visits as the station has stored them, with their pictures and features."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from station.store.database import Database, Row
from station.store.times import Timing
from wildsign.labels import EMPTY
from wildsign.messages import Alert

EPOCH = date(1970, 1, 1)
# Null without a picture, and else different for each.
PICTURED = """(SELECT length(jpeg) || hex(substr(jpeg, -10)) FROM pictures WHERE id = {0}.id AND unit = {0}.unit)
    AS pictured"""
SELECT = f"SELECT *, {PICTURED.format('sightings')}, coalesce(review_count, count) AS best_count FROM sightings"
_PUT = """
INSERT INTO sightings (id, revision, unit, camera, outcome, species, nearest, score, typicality, duration,
    species_set, sequence, claimed, utc_offset, boot, uptime, at, clock, received, label, nobody, count, boxes, view,
    rule, clarity, infrared)
VALUES (:id, :revision, :unit, :camera, :outcome, :species, :nearest, :score, :typicality, :duration,
    :species_set, :sequence, :claimed, :utc_offset, :boot, :uptime, :at, :clock, :received,
    coalesce((SELECT new FROM renames WHERE old = :label), :label), :nobody, :count, :boxes, :view,
    :rule, :clarity, :infrared)
ON CONFLICT (id) DO UPDATE SET revision = :revision, outcome = :outcome, species = :species, nearest = :nearest,
    score = :score, typicality = :typicality, duration = :duration, species_set = :species_set,
    label = iif(review IS NULL, excluded.label, label), count = :count, boxes = :boxes, view = coalesce(:view, view),
    rule = :rule, clarity = coalesce(:clarity, clarity), infrared = iif(:clarity, :infrared, infrared),
    -- A picture that is already here may be of another episode than this revision speaks of.
    nobody = :nobody AND (nobody OR NOT EXISTS (SELECT 1 FROM pictures WHERE id = :id AND unit = :unit))
"""


@dataclass(frozen=True)
class Filter:
    unit: str = ""
    label: str = ""
    first_day: date | None = None  # in each unit's own time zone
    last_day: date | None = None
    before: int | None = None  # the number of the last sighting on the page before
    after: int | None = None  # only those that were stored after this number

    @property
    def local_span(self) -> tuple[int, int]:
        """In seconds since 1970 on the wall clock."""
        first, last = self.first_day or date.min, self.last_day or date.max
        return 86400 * (first - EPOCH).days, 86400 * ((last - EPOCH).days + 1)


def put(database: Database, alert: Alert, timing: Timing, now: float) -> None:
    derived = {"received": now, "label": alert.species or alert.outcome}
    places = {"boxes": json.dumps(alert.boxes), "view": alert.view and json.dumps(alert.view)}
    database.execute(_PUT, {**vars(alert), **timing._asdict(), **derived, **places})


def take_over(database: Database, alert: Alert) -> Row | None:
    """A card's sightings from a unit without a detector have other ids, so reading it again would double them."""
    if alert.boot or not alert.revision or alert.outcome == EMPTY:
        return None
    former = database.execute(
        """SELECT id FROM sightings INDEXED BY sightings_uncounted
        WHERE unit = :unit AND count IS NULL AND revision = 0 AND boot IS NULL
            AND claimed BETWEEN :time - 86400 AND :time AND claimed + duration >= :time
            AND (camera IN (:camera, substr(:camera, 1, instr(:camera, '/') - 1))
                OR (claimed, duration) = (:time, :duration))
        ORDER BY camera = :camera DESC, claimed DESC LIMIT 1""",
        {"unit": alert.unit, "camera": alert.camera, "time": alert.time.timestamp(), "duration": alert.duration},
    ).fetchone()
    columns = {"sightings": "id", "pictures": "id", "features": "id", "notices": "sighting"}
    for table, column in columns.items() if former else ():
        database.execute(f"UPDATE OR IGNORE {table} SET {column} = ? WHERE {column} = ?", (alert.id, former["id"]))
    return find(database, alert.id) if former else None


def put_picture(database: Database, sighting_id: str, unit: str, jpeg: bytes) -> None:
    database.execute(
        """INSERT INTO pictures (id, unit, jpeg) VALUES (?, ?, ?)
        ON CONFLICT DO UPDATE SET jpeg = excluded.jpeg, reviewed = reviewed AND jpeg = excluded.jpeg""",
        (sighting_id, unit, jpeg),
    )
    database.execute("DELETE FROM likenesses WHERE sighting = ?", [sighting_id])


def put_features(database: Database, sighting_id: str, unit: str, payload: bytes) -> bool:
    """Says whether they are new to a sighting that a person has labelled."""
    changed = database.execute(
        """INSERT INTO features VALUES (?, ?, ?)
        ON CONFLICT DO UPDATE SET payload = excluded.payload WHERE payload != excluded.payload""",
        (sighting_id, unit, payload),
    ).rowcount
    query = "SELECT 1 FROM sightings WHERE id = ? AND unit = ? AND review IS NOT NULL"
    return bool(changed and database.execute(query, (sighting_id, unit)).fetchone())


def find(database: Database, sighting_id: str) -> Row | None:
    row: Row | None = database.execute(f"{SELECT} WHERE id = ?", [sighting_id]).fetchone()
    return row


def numbered(database: Database, numbers: Sequence[int]) -> list[Row]:
    query = f"{SELECT} WHERE number IN (SELECT value FROM json_each(?))"
    return database.execute(query, [json.dumps(numbers)]).fetchall()


def last_number(database: Database) -> int:
    return database.execute("SELECT max(number) FROM sightings").fetchone()[0] or 0


def picture_of(database: Database, sighting_id: str) -> bytes | None:
    query = "SELECT jpeg FROM sightings JOIN pictures USING (id, unit) WHERE id = ?"
    row = database.execute(query, [sighting_id]).fetchone()
    return bytes(row["jpeg"]) if row else None


def picture_was_reviewed(database: Database, sighting: Row) -> bool:
    query = "SELECT 1 FROM pictures WHERE id = ? AND unit = ? AND reviewed"
    return bool(database.execute(query, (sighting["id"], sighting["unit"])).fetchone())


def newest(database: Database, limit: int, wanted: Filter) -> list[Row]:
    start, end = wanted.local_span
    values: dict[str, Any] = {
        "unit": wanted.unit,
        "label": wanted.label,
        "before": wanted.before,
        "after": wanted.after,
    }
    # Each day is bounded twice: loosely in UTC for the index, then exactly.
    conditions = ["at BETWEEN :start - 86400 AND :end + 86400 AND at + utc_offset >= :start AND at + utc_offset < :end"]
    conditions.append("label = :label" if wanted.label else f"+label != '{EMPTY}'")
    if wanted.unit:
        conditions.append("unit = :unit")
    if wanted.before:
        conditions.append(
            "(at, sequence, number) < (SELECT at, sequence, number FROM sightings WHERE number = :before)"
        )
    source, order = SELECT, "at DESC, sequence DESC, number DESC"
    if wanted.after is not None:
        source, order = f"{SELECT} NOT INDEXED", "number DESC"
        conditions.append("number > :after")
    query = f"{source} WHERE {' AND '.join(conditions)} ORDER BY {order} LIMIT :limit"
    return database.execute(query, {**values, "start": start, "end": end, "limit": limit}).fetchall()


def of_deployment(database: Database, number: int) -> Iterator[Row]:
    return database.execute(f"{SELECT} WHERE deployment = ? AND +label != ? ORDER BY at, sequence", (number, EMPTY))


def outside_deployments(database: Database) -> Iterator[Row]:
    return database.execute(f"{SELECT} WHERE deployment IS NULL AND +label != ? ORDER BY unit, camera, at", [EMPTY])
