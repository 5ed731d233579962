"""Visits as the station has stored them."""

import json
import sqlite3
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, timezone
from typing import Any

from station.clocks import keep_order, timing_of
from station.database import Database
from wildsign.labels import EMPTY, checked_name, label_key, spellings
from wildsign.messages import VERSION, Alert, BadMessageError
from wildsign.photos import Box

LATE_SECONDS = 900
_STORE = """
INSERT INTO sightings (id, revision, unit, camera, outcome, species, nearest, score, typicality, duration,
    species_set, sequence, claimed, utc_offset, boot, uptime, at, clock, received, label, nobody, count, boxes, view)
VALUES (:id, :revision, :unit, :camera, :outcome, :species, :nearest, :score, :typicality, :duration,
    :species_set, :sequence, :claimed, :utc_offset, :boot, :uptime, :at, :clock, :received, :label, :nobody,
    :count, :boxes, :view)
ON CONFLICT (id) DO UPDATE SET revision = :revision, outcome = :outcome, species = :species, nearest = :nearest,
    score = :score, typicality = :typicality, duration = :duration, species_set = :species_set,
    label = coalesce(review, :label), count = :count, boxes = :boxes, view = coalesce(:view, view),
    -- A picture that is already here may be of another episode than this revision speaks of.
    nobody = :nobody AND (nobody OR NOT EXISTS (SELECT 1 FROM pictures WHERE id = :id AND unit = :unit))
"""
SELECT = """
SELECT *, EXISTS (SELECT 1 FROM pictures WHERE id = sightings.id AND unit = sightings.unit) AS pictured
FROM sightings
"""


def store_alert(database: Database, alert: Alert, now: float) -> bool:
    """The highest revision wins. Says whether this brought a new verdict."""
    query = "SELECT unit, revision, outcome, species FROM sightings WHERE id = ?"
    earlier = database.execute(query, [alert.id]).fetchone()
    if not earlier and _take_over(database, alert):
        earlier = database.execute(query, [alert.id]).fetchone()
    if earlier and earlier["unit"] != alert.unit:
        raise BadMessageError("its id belongs to another unit's alert")
    if earlier and earlier["revision"] >= alert.revision:
        return False
    timing = timing_of(database, alert.unit, alert, now)
    if alert.timed_by_file and timing.clock == "right":
        timing = timing._replace(clock="file")
    if not earlier:
        timing = keep_order(database, alert.unit, alert.sequence, timing)
    derived = {"received": now, "label": alert.species or alert.outcome}
    places = {"boxes": json.dumps(alert.boxes), "view": alert.view and json.dumps(alert.view)}
    database.execute(_STORE, {**vars(alert), **timing._asdict(), **derived, **places})
    return not earlier or (earlier["outcome"], earlier["species"]) != (alert.outcome, alert.species)


def _take_over(database: Database, alert: Alert) -> bool:
    """A card's sightings from a unit without a detector have other ids, so reading it again would double them."""
    if alert.boot or not alert.revision or alert.outcome == EMPTY:
        return False
    former = database.execute(
        """SELECT id FROM sightings INDEXED BY sightings_uncounted
        WHERE unit = :unit AND count IS NULL AND revision = 0 AND boot IS NULL
            AND claimed BETWEEN :time - 86400 AND :time AND claimed + duration >= :time
            AND (camera IN (:camera, substr(:camera, 1, instr(:camera, '/') - 1))
                OR (claimed, duration) = (:time, :duration))
        ORDER BY camera = :camera DESC, claimed DESC LIMIT 1""",
        {"unit": alert.unit, "camera": alert.camera, "time": alert.time.timestamp(), "duration": alert.duration},
    ).fetchone()
    columns = {"sightings": "id", "pictures": "id", "features": "id", "lessons": "sighting", "notices": "sighting"}
    for table, column in columns.items() if former else ():
        database.execute(f"UPDATE OR IGNORE {table} SET {column} = ? WHERE {column} = ?", (alert.id, former["id"]))
    return bool(former)


def store_picture(database: Database, sighting_id: str, unit: str, jpeg: bytes) -> None:
    database.execute(
        """INSERT INTO pictures (id, unit, jpeg) VALUES (?, ?, ?)
        ON CONFLICT DO UPDATE SET jpeg = excluded.jpeg, reviewed = reviewed AND jpeg = excluded.jpeg""",
        (sighting_id, unit, jpeg),
    )


def find(database: Database, sighting_id: str) -> sqlite3.Row | None:
    row: sqlite3.Row | None = database.execute(f"{SELECT} WHERE id = ?", [sighting_id]).fetchone()
    return row


def picture_of(database: Database, sighting_id: str) -> bytes | None:
    query = "SELECT jpeg FROM sightings JOIN pictures USING (id, unit) WHERE id = ?"
    row = database.execute(query, [sighting_id]).fetchone()
    return bytes(row["jpeg"]) if row else None


def known_labels(database: Database) -> list[str]:
    return [row["label"] for row in database.execute("SELECT label FROM labels ORDER BY label COLLATE NOCASE")]


def spelt(database: Database, label: str, also: list[str] | None = None) -> str:
    """A typed label in the spelling already in use. One that says nothing is `unknown`."""
    label = EMPTY if label_key(label) == "nothing" else label
    return checked_name(spellings([label], [*(also or []), *known_labels(database)])[label] or "unknown")


def review(database: Database, sighting_id: str, label: str) -> None:
    database.execute(
        "UPDATE sightings SET review = :label, label = :label WHERE id = :id", {"label": label, "id": sighting_id}
    )
    database.execute("UPDATE pictures SET reviewed = 1 WHERE id = ?", [sighting_id])


@dataclass(frozen=True)
class Filter:
    unit: str = ""
    label: str = ""
    first_day: date | None = None  # in each unit's own time zone
    last_day: date | None = None
    before: int | None = None  # the number of the last sighting on the page before


def newest(database: Database, limit: int, wanted: Filter) -> list[sqlite3.Row]:
    values: dict[str, Any] = {**vars(wanted), "limit": limit}
    conditions = ["label = :label" if wanted.label else f"+label != '{EMPTY}'"]
    if wanted.unit:
        conditions.append("unit = :unit")
    # Each day is bounded twice: loosely in UTC for the index, then exactly.
    if wanted.first_day:
        values["start"] = datetime.combine(wanted.first_day, time(), timezone.utc).timestamp()
        conditions.append("at >= :start - 86400 AND at + utc_offset >= :start")
    if wanted.last_day:
        values["end"] = datetime.combine(wanted.last_day, time(), timezone.utc).timestamp() + 86400
        conditions.append("at < :end + 86400 AND at + utc_offset < :end")
    if wanted.before:
        conditions.append(
            "(at, sequence, number) < (SELECT at, sequence, number FROM sightings WHERE number = :before)"
        )
    query = f"{SELECT} WHERE {' AND '.join(conditions)} ORDER BY at DESC, sequence DESC, number DESC LIMIT :limit"
    return database.execute(query, values).fetchall()


def local_time(at: float, utc_offset: int) -> datetime:
    return datetime.fromtimestamp(int(at), timezone(timedelta(seconds=utc_offset)))


def boxes_in_picture(row: sqlite3.Row) -> list[Box]:
    """As shares of the picture, which shows only a part of the frame."""
    if not row["view"]:
        return []
    view = Box(*json.loads(row["view"]))
    boxes = (Box(*box).within(view) for box in json.loads(row["boxes"]) if view.area)
    return [box for box in boxes if box.area]


def is_late(row: sqlite3.Row) -> bool:
    return bool(row["received"] - row["at"] > LATE_SECONDS)


def verdict_text(outcome: str, species: str | None, nearest: str | None) -> str:
    return f"unknown, nearest to {nearest}" if outcome == "unknown" and nearest else species or outcome


def as_json(row: sqlite3.Row) -> dict[str, Any]:
    fields = "id revision unit outcome species nearest score typicality count camera duration species_set sequence"
    return {
        "v": VERSION,
        **{name: row[name] for name in (*fields.split(), "boot", "uptime", "clock", "review", "number")},
        "boxes": json.loads(row["boxes"]),
        "time": local_time(row["at"], row["utc_offset"]).isoformat(),
        "received": local_time(row["received"], row["utc_offset"]).isoformat(),
        "late": is_late(row),
        "picture": f"/pictures/{row['id']}" if row["pictured"] else None,
    }
