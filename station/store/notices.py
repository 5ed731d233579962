"""The queue of notifications, and what has been told before."""

import json
from collections.abc import Iterable

from station.store.database import Database, Row

DUE_AT_ONCE = 100


def add(
    database: Database, targets: Iterable[str], title: str, body: str, sighting: str | None, pictured: bool
) -> None:
    database.executemany(
        "INSERT INTO notices (target, title, body, sighting, pictured) VALUES (?, ?, ?, ?, ?)",
        [(target, title, body, sighting, pictured) for target in targets],
    )


def due(database: Database, now: float) -> list[Row]:
    query = "SELECT * FROM notices WHERE due <= ? ORDER BY due, number LIMIT ?"
    return database.execute(query, (now, DUE_AT_ONCE)).fetchall()


def remove(database: Database, number: int) -> None:
    database.execute("DELETE FROM notices WHERE number = ?", [number])


def postpone(database: Database, number: int, until: float, reached: Iterable[int]) -> None:
    query = "UPDATE notices SET failures = failures + 1, due = ?, reached = ? WHERE number = ?"
    database.execute(query, (until, json.dumps(sorted(reached)), number))


def failing(database: Database, times: int) -> int:
    return int(database.execute("SELECT count(*) FROM notices WHERE failures >= ?", [times]).fetchone()[0])


def has_cooled(database: Database, rule: str, unit: str, subject: str, at: float, seconds: float) -> bool:
    """If it has, it starts to cool again."""
    key = (rule, unit, subject)
    last = database.execute("SELECT at FROM cooldowns WHERE (rule, unit, label) = (?, ?, ?)", key).fetchone()
    if last and abs(at - last["at"]) < seconds:
        return False
    database.execute("INSERT OR REPLACE INTO cooldowns VALUES (?, ?, ?, ?)", (*key, at))
    return True


def ranger_event(database: Database, target: str, sighting: str) -> Row | None:
    query = "SELECT * FROM ranger_events WHERE target = ? AND sighting = ?"
    row: Row | None = database.execute(query, (target, sighting)).fetchone()
    return row


def put_ranger_event(database: Database, target: str, sighting: str, event: str, pictured: bool) -> None:
    with database:
        database.execute(
            "INSERT OR REPLACE INTO ranger_events VALUES (?, ?, ?, ?)", (target, sighting, event, pictured)
        )
