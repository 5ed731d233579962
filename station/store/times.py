"""The times of sightings and effort: mended from a unit's uptime, doubted, or corrected by a person."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from station.store.database import Database, Row

_TABLES = "sightings", "effort"
_OF_CAMERA = "unit = :unit AND camera = :camera"


class Timing(NamedTuple):
    claimed: float
    utc_offset: int
    boot: str | None
    uptime: float | None
    at: float
    clock: str


def boot_of(database: Database, unit: str, boot: str | None) -> Row | None:
    row: Row | None = database.execute("SELECT * FROM boots WHERE unit = ? AND boot = ?", (unit, boot)).fetchone()
    return row


def put_boot(database: Database, unit: str, boot: str, began: float, agreed: bool) -> None:
    database.execute("INSERT OR REPLACE INTO boots VALUES (?, ?, ?, ?)", (unit, boot, began, agreed))


def mend(database: Database, unit: str, boot: str, began: float, tolerance: float) -> None:
    values = {"unit": unit, "boot": boot, "began": began, "tolerance": tolerance}
    was_off = "abs(:began + uptime - claimed) > :tolerance"
    for table in _TABLES:
        database.execute(
            f"""UPDATE {table} SET at = iif({was_off}, :began + uptime, claimed),
                clock = iif({was_off}, 'mended', 'right')
            WHERE unit = :unit AND boot = :boot AND uptime IS NOT NULL AND correction IS NULL
                AND (clock != 'right' OR {was_off})""",
            values,
        )
    mended = "SELECT sequence, at FROM sightings WHERE unit = :unit AND boot = :boot AND clock = 'mended'"
    if first := database.execute(f"{mended} ORDER BY sequence LIMIT 1", values).fetchone():
        pull_earlier_ones_before(database, unit, *first)


def time_of_next(database: Database, unit: str, sequence: int) -> float | None:
    query = "SELECT at FROM sightings WHERE unit = ? AND sequence > ? ORDER BY sequence LIMIT 1"
    return following["at"] if (following := database.execute(query, (unit, sequence)).fetchone()) else None


def pull_earlier_ones_before(database: Database, unit: str, sequence: int, at: float) -> None:
    database.execute(
        """UPDATE sightings INDEXED BY sightings_adrift SET at = :at
        WHERE clock = 'wrong' AND unit = :unit AND at > :at AND sequence < :sequence""",
        {"unit": unit, "at": at, "sequence": sequence},
    )


def doubt(database: Database, unit: str, camera: str, first: float, last: float, instead: float) -> None:
    """Mark what a trail camera dated from `first` to `last` as wrong."""
    values = {"unit": unit, "camera": camera, "first": first, "last": last, "instead": instead}
    for table, more in zip(_TABLES, ("", "AND NOT by_wakes"), strict=True):
        database.execute(
            f"""UPDATE {table} SET clock = 'wrong', at = :instead
            WHERE {_OF_CAMERA} AND at BETWEEN :first AND :last AND clock = 'right' AND boot IS NULL {more}""",
            values,
        )


def is_doubted(database: Database, unit: str, camera: str, claimed: float, reach: float) -> bool:
    query = f"""SELECT 1 FROM effort INDEXED BY effort_adrift WHERE {_OF_CAMERA} AND clock = 'wrong' AND NOT by_wakes
        AND claimed < received AND :claimed BETWEEN claimed - 1 AND claimed + duration + :reach"""
    return bool(
        database.execute(query, {"unit": unit, "camera": camera, "claimed": claimed, "reach": reach}).fetchone()
    )


def adrift(database: Database, unit: str, camera: str) -> list[Row]:
    """The sightings whose time is wrong, in order of arrival."""
    query = f"""SELECT id, boot, claimed, utc_offset, correction, received FROM sightings INDEXED BY sightings_adrift
        WHERE {_OF_CAMERA} AND clock = 'wrong' AND label != 'empty' ORDER BY number"""
    return database.execute(query, {"unit": unit, "camera": camera}).fetchall()


def adrift_by_camera(database: Database) -> list[Row]:
    return database.execute(
        """SELECT unit, camera, count(*) AS count, max(received) AS received FROM sightings INDEXED BY sightings_adrift
        WHERE clock = 'wrong' AND label != 'empty' GROUP BY unit, camera"""
    ).fetchall()


def span_of_deployment(database: Database, anchor: Row) -> tuple[float, float]:
    """By the clock that dated this sighting."""
    query = """SELECT min(claimed), max(claimed) FROM sightings
        WHERE number = :number OR (deployment = :deployment AND clock = :clock)"""
    first, last = database.execute(query, dict(anchor)).fetchone()
    return first, last


def dated_alike(database: Database, anchor: Row, first: float, last: float) -> list[Row]:
    query = (
        f"SELECT id, claimed FROM sightings WHERE {_OF_CAMERA} AND clock = :clock AND claimed BETWEEN :first AND :last"
    )
    return database.execute(query, {**dict(anchor), "first": first, "last": last}).fetchall()


def effort_near(database: Database, anchor: Row, first: float, last: float) -> list[Row]:
    """That was timed by the same clock as this sighting, and touches the span by that clock."""
    return database.execute(
        f"""SELECT id, claimed, duration, received FROM effort
            WHERE {_OF_CAMERA} AND NOT by_wakes AND correction IS NULL
            AND clock = iif(:clock = 'file', 'right', :clock) AND (clock != 'wrong' OR boot IS :boot)
            AND claimed <= :last AND claimed + duration >= :first""",
        {**dict(anchor), "first": first, "last": last},
    ).fetchall()


def add_correction(
    database: Database, anchor: Row, span: tuple[float, float], shift: float, offset: int, ongoing: bool
) -> int:
    row = anchor["unit"], anchor["camera"], anchor["boot"], *span, shift, offset, anchor["clock"] == "wrong", ongoing
    return database.execute("INSERT INTO corrections VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row).lastrowid or 0


def corrections_of(database: Database, unit: str, camera: str) -> list[Row]:
    """The newest first."""
    query = f"SELECT * FROM corrections WHERE {_OF_CAMERA} ORDER BY number DESC"
    return database.execute(query, {"unit": unit, "camera": camera}).fetchall()


def apply_correction(database: Database, number: int, table: str, ids: Sequence[str]) -> None:
    assert table in _TABLES
    values = {"number": number, "ids": json.dumps(ids)}
    chosen = "(unit, id) IN (SELECT unit, value FROM corrections, json_each(:ids) WHERE number = :number)"
    database.execute(
        f"""UPDATE {table} SET correction = :number, clock = 'corrected',
            uncorrected_at = at, uncorrected_offset = utc_offset, uncorrected_clock = clock,
            at = claimed + utc_offset + (SELECT shift FROM corrections WHERE number = :number),
            utc_offset = (SELECT utc_offset FROM corrections WHERE number = :number)
            {", covered = 0" if table == "effort" else ""}
        WHERE {chosen} AND correction IS NULL""",
        values,
    )
    database.execute(
        f"""UPDATE corrections SET last = max(last, coalesce((SELECT max(claimed) FROM {table} WHERE {chosen}), last))
        WHERE number = :number""",
        values,
    )


def end_correction(database: Database, unit: str, camera: str, number: int) -> None:
    database.execute(
        "UPDATE corrections SET ongoing = 0 WHERE (unit, camera, number) = (?, ?, ?)", (unit, camera, number)
    )


def undo_correction(database: Database, unit: str, camera: str, number: int) -> None:
    for table in _TABLES:
        database.execute(
            f"""UPDATE {table} SET at = uncorrected_at, utc_offset = uncorrected_offset, clock = uncorrected_clock,
                correction = NULL
            WHERE (unit, camera, correction) = (?, ?, ?)""",
            (unit, camera, number),
        )
    database.execute("DELETE FROM corrections WHERE (unit, camera, number) = (?, ?, ?)", (unit, camera, number))
