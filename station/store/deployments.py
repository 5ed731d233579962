"""Effort, deployments and spells out of action. Each is of one camera, which `Camera` names."""

from typing import NamedTuple

from station.store.database import Database, Row
from station.store.times import Timing
from wildsign.messages import Effort

ALWAYS = -1e18  # when a camera's first deployment opens
_OF_CAMERA = "unit = ? AND camera = ?"
_UNTOUCHED = """coalesce(place, latitude, starts, ends, reported_latitude) IS NULL AND NOT joined"""


class Camera(NamedTuple):
    unit: str
    name: str  # empty for a unit's own


class Entry(NamedTuple):
    """What a person says of a deployment. None leaves it to the unit."""

    place: str | None = None
    latitude: float | None = None
    longitude: float | None = None
    starts: float | None = None
    ends: float | None = None


def put_effort(database: Database, unit: str, effort: Effort, timing: Timing, watched: float, now: float) -> bool:
    """Says whether it is new."""
    is_new = not database.execute("SELECT 1 FROM effort WHERE unit = ? AND id = ?", (unit, effort.id)).fetchone()
    values = {**vars(effort), **timing._asdict(), "unit": unit, "watched": watched, "received": now}
    database.execute(
        """INSERT INTO effort (id, unit, revision, camera, duration, claimed, utc_offset, boot, uptime, at, clock,
            watched, received, by_wakes)
        VALUES (:id, :unit, :revision, :camera, :duration, :claimed, :utc_offset, :boot, :uptime, :at, :clock,
            :watched, :received, :by_wakes)
        ON CONFLICT DO UPDATE SET revision = max(revision, :revision), duration = max(duration, :duration),
            watched = max(watched, :watched), by_wakes = :by_wakes, covered = 0""",
        values,
    )
    if effort.by_wakes and timing.clock == "right":
        database.execute(
            """UPDATE effort INDEXED BY effort_uncovered SET covered = 1
            WHERE unit = :unit AND camera = :camera AND NOT covered AND NOT by_wakes AND clock != 'wrong'
                AND at >= :at AND at + watched <= :at + :watched""",
            values,
        )
    return is_new


def effort_of(database: Database, camera: Camera | None = None) -> list[Row]:
    """In order of time."""
    which = f"AND {_OF_CAMERA}" if camera else ""
    query = f"SELECT * FROM effort INDEXED BY effort_uncovered WHERE NOT covered {which} ORDER BY unit, camera, at"
    return database.execute(query, camera or ()).fetchall()


def stands_apart(database: Database, camera: Camera, effort_id: str, seconds: float) -> bool:
    """Whether this effort comes after such a pause, or out of order: then the camera's pauses have changed."""
    before, after, at = database.execute(
        """SELECT
            (SELECT max(at + watched) FROM effort INDEXED BY effort_uncovered WHERE (unit, camera) = (e.unit, e.camera)
                AND NOT covered AND clock != 'wrong' AND id != e.id AND at <= e.at),
            (SELECT min(at) FROM effort WHERE (unit, camera) = (e.unit, e.camera) AND clock != 'wrong' AND at > e.at),
            at
        FROM effort e WHERE unit = ? AND id = ?""",
        (camera.unit, effort_id),
    ).fetchone()
    return bool(after is not None or (before is not None and at - before > seconds))


def watched_until(database: Database, camera: Camera) -> float:
    query = f"SELECT max(at + watched) FROM effort WHERE {_OF_CAMERA} AND NOT covered AND clock != 'wrong'"
    return database.execute(query, camera).fetchone()[0] or ALWAYS


def swap_position(database: Database, camera: Camera, position: tuple[float, float]) -> tuple[float, float] | None:
    """Keep the one that its unit now reports, and return the one before."""
    row = database.execute(f"SELECT latitude, longitude FROM positions WHERE {_OF_CAMERA}", camera).fetchone()
    if not row or tuple(row) != position:
        database.execute("INSERT OR REPLACE INTO positions VALUES (?, ?, ?, ?)", (*camera, *position))
    return row and (row["latitude"], row["longitude"])


def rows(database: Database, camera: Camera | None = None) -> list[Row]:
    """In order of time, each with its first and last sighting that has a time."""
    timed = "FROM sightings WHERE deployment = d.number AND clock != 'wrong' ORDER BY at"
    return database.execute(
        f"""SELECT d.*, json_extract(health, '$.timezone') AS zone,
            (SELECT at {timed} LIMIT 1) AS first_seen, (SELECT at + duration {timed} DESC LIMIT 1) AS last_seen,
            (SELECT utc_offset FROM sightings WHERE deployment = d.number ORDER BY at DESC LIMIT 1) AS utc_offset
        FROM deployments d LEFT JOIN units USING (unit) {f"WHERE {_OF_CAMERA}" if camera else ""}
        ORDER BY unit, camera, opens, number""",
        camera or (),
    ).fetchall()


def claimed_span(database: Database, number: int) -> tuple[float | None, float | None]:
    query = "SELECT min(claimed), max(claimed + duration) FROM sightings WHERE deployment = ?"
    first, last = database.execute(query, [number]).fetchone()
    return first, last


def ensure_first(database: Database, camera: Camera) -> None:
    database.execute(
        f"""INSERT INTO deployments (unit, camera, cause, since) SELECT ?, ?, 'first', ?
        WHERE NOT EXISTS (SELECT 1 FROM deployments WHERE {_OF_CAMERA})""",
        (*camera, ALWAYS, *camera),
    )


def add(database: Database, camera: Camera, cause: str, since: float) -> int:
    query = "INSERT INTO deployments (unit, camera, cause, since) VALUES (?, ?, ?, ?)"
    return database.execute(query, (*camera, cause, since)).lastrowid or 0


def report_position(database: Database, number: int, position: tuple[float, float]) -> None:
    query = "UPDATE deployments SET reported_latitude = ?, reported_longitude = ? WHERE number = ?"
    database.execute(query, (*position, number))


def enter(database: Database, number: int, entry: Entry) -> None:
    query = "UPDATE deployments SET (place, latitude, longitude, starts, ends) = (?, ?, ?, ?, ?) WHERE number = ?"
    database.execute(query, (*entry, number))


def join(database: Database, camera: Camera, number: int, joined: bool) -> None:
    query = f"UPDATE deployments SET joined = ? WHERE {_OF_CAMERA} AND number = ? AND cause != 'first'"
    database.execute(query, (joined, *camera, number))


def withdraw(database: Database, number: int) -> bool:
    """A proposal goes only if nobody has touched it."""
    return bool(database.execute(f"DELETE FROM deployments WHERE number = ? AND {_UNTOUCHED}", [number]).rowcount)


def outages(database: Database, camera: Camera | None = None) -> list[Row]:
    query = f"SELECT * FROM outages {f'WHERE {_OF_CAMERA}' if camera else ''} ORDER BY starts"
    return database.execute(query, camera or ()).fetchall()


def add_outage(database: Database, camera: Camera, starts: float, ends: float, reason: str) -> None:
    database.execute("INSERT INTO outages VALUES (NULL, ?, ?, ?, ?, ?)", (*camera, starts, ends, reason))


def remove_outage(database: Database, camera: Camera, number: int) -> None:
    database.execute(f"DELETE FROM outages WHERE {_OF_CAMERA} AND number = ?", (*camera, number))


def reassign(database: Database, camera: Camera) -> None:
    """Give each of its sightings to the deployment that now owns it."""
    owner = "(SELECT owner FROM owners WHERE number = sightings.number)"
    database.execute(
        f"UPDATE sightings SET deployment = {owner} WHERE {_OF_CAMERA} AND deployment IS NOT {owner}", camera
    )


def outside_by_camera(database: Database) -> dict[Camera, int]:
    query = "SELECT unit, camera, count(*) FROM sightings WHERE deployment IS NULL AND +label != 'empty' GROUP BY 1, 2"
    return {Camera(unit, name): count for unit, name, count in database.execute(query)}
