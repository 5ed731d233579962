"""What each unit last said of itself."""

from station.store.database import Database, Row
from wildsign.messages import Health, Status

MAX_REJECTS = 1000


def every(database: Database) -> list[Row]:
    return database.execute("SELECT * FROM units ORDER BY unit COLLATE NOCASE").fetchall()


def names(database: Database) -> list[str]:
    return [row["unit"] for row in database.execute("SELECT unit FROM units ORDER BY unit COLLATE NOCASE")]


def find(database: Database, unit: str) -> Row | None:
    row: Row | None = database.execute("SELECT * FROM units WHERE unit = ?", [unit]).fetchone()
    return row


def note_heard(database: Database, unit: str, now: float) -> None:
    """One that speaks again is no longer retired."""
    database.execute(
        """INSERT INTO units (unit, heard) VALUES (?, ?)
        ON CONFLICT DO UPDATE SET heard = excluded.heard, retired = NULL""",
        (unit, now),
    )


def answer(database: Database, unit: str, now: float) -> int:
    """The serial of this commit."""
    note_heard(database, unit, now)
    (row,) = database.execute("UPDATE units SET serial = serial + 1 WHERE unit = ? RETURNING serial", [unit]).fetchall()
    return int(row["serial"])


def put_status(database: Database, unit: str, status: Status, now: float, replayed: bool) -> None:
    """A retained status is `replayed` each time the station connects, and is no sign of life."""
    database.execute("INSERT INTO units (unit) VALUES (?) ON CONFLICT DO NOTHING", [unit])
    if replayed:
        wake = status.wake.timestamp() if status.wake else None
    else:
        wake = None if status.wake_in is None else now + status.wake_in
    database.execute(
        "UPDATE units SET state = ?, wake = ? + iif(?, -coalesce(clock_error, 0), 0), held = ? WHERE unit = ?",
        (status.state, wake, replayed, status.held, unit),
    )
    if not replayed and status.state != "offline":
        note_heard(database, unit, now)


def put_health(database: Database, unit: str, health: Health, clock_error: float, now: float) -> None:
    note_heard(database, unit, now)
    # A run or an install that has been replaced never speaks again, unless it is another unit with the same name.
    for name in ("run", "install"):
        database.execute(
            f"""UPDATE units SET twin_seen = iif(earlier_{name} = :new, :now, twin_seen),
                earlier_{name} = json_extract(health, '$.{name}')
            WHERE unit = :unit AND json_extract(health, '$.{name}') != :new""",
            {"unit": unit, "new": getattr(health, name), "now": now},
        )
    query = "UPDATE units SET health = ?, clock_error = ? WHERE unit = ?"
    database.execute(query, (health.model_dump_json(), clock_error, unit))


def note_newer_format(database: Database, unit: str, now: float) -> None:
    note_heard(database, unit, now)
    database.execute("UPDATE units SET newer_seen = heard WHERE unit = ?", [unit])


def note_silence_told(database: Database, unit: str) -> None:
    database.execute("UPDATE units SET told_silent = heard WHERE unit = ?", [unit])


def retire(database: Database, unit: str, at: float | None) -> None:
    database.execute("UPDATE units SET retired = ? WHERE unit = ?", (at, unit))


def add_reject(database: Database, unit: str, kind: str, reason: str, payload: bytes, now: float) -> None:
    query = "INSERT INTO rejects VALUES (NULL, ?, ?, ?, ?, ?)"
    number = database.execute(query, (now, unit, kind, reason, payload)).lastrowid
    database.execute("DELETE FROM rejects WHERE number <= ? - ?", (number, MAX_REJECTS))


def rejects_since(database: Database, since: float) -> dict[str, Row]:
    query = "SELECT unit, count(*) AS count, reason FROM rejects WHERE received > ? GROUP BY unit"
    return {row["unit"]: row for row in database.execute(query, [since])}


def recent_unknowns(database: Database, unit: str, species_set: str, among: int) -> tuple[int, int]:
    """Its latest animal visits under this set, and the unknowns among them that nobody has looked at."""
    visits, unknowns = database.execute(
        """SELECT count(*), total(outcome = 'unknown' AND review IS NULL) FROM (
            SELECT outcome, review, species_set FROM sightings WHERE unit = ? ORDER BY at DESC LIMIT ?
        ) WHERE outcome IN ('known', 'unknown') AND species_set = ?""",
        (unit, among, species_set),
    ).fetchone()
    return visits, int(unknowns)
