"""Where each unit stood, and when each of its cameras was really watching."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from station.clocks import timing_of
from station.database import Database
from wildsign.messages import Effort

MOVED_METRES = 30  # beyond the scatter of a hand-held GPS
METRES_PER_DEGREE = 111_195


@dataclass(frozen=True)
class Deployment:
    """One camera at one place. It owns that camera's sightings from `since` up to `until`."""

    id: str
    unit: str
    camera: str
    latitude: float | None
    longitude: float | None
    since: float
    until: float
    start: float  # of its first watching or sighting, and the end of its last
    end: float
    utc_offset: int
    watched: float  # seconds


def store_effort(database: Database, unit: str, effort: Effort, now: float) -> None:
    timing = timing_of(database, unit, effort, now)
    database.execute(
        """INSERT INTO effort VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
        SET revision = excluded.revision, duration = excluded.duration WHERE excluded.revision > revision""",
        (effort.id, unit, effort.revision, effort.camera, effort.duration, *timing),
    )
    if effort.latitude is not None and effort.longitude is not None:
        place_unit(database, unit, effort.latitude, effort.longitude, timing.at, by_hand=False)


def place_unit(database: Database, unit: str, latitude: float, longitude: float, since: float, by_hand: bool) -> None:
    """A unit's own report is compared with its own last one, so that it does not undo a move made by hand."""
    last = database.execute(
        "SELECT * FROM places WHERE unit = ? AND since <= ? AND by_hand <= ? ORDER BY since DESC LIMIT 1",
        (unit, since, by_hand),
    ).fetchone()
    if last is None or _metres_apart(last["latitude"], last["longitude"], latitude, longitude) > MOVED_METRES:
        database.execute(
            "INSERT OR REPLACE INTO places VALUES (?, ?, ?, ?, ?)", (unit, since, latitude, longitude, by_hand)
        )


def _metres_apart(latitude: float, longitude: float, other_latitude: float, other_longitude: float) -> float:
    east = ((other_longitude - longitude + 180) % 360 - 180) * math.cos(math.radians(latitude))
    return METRES_PER_DEGREE * math.hypot(other_latitude - latitude, east)


def deployments(database: Database) -> Iterator[Deployment]:
    for (unit,) in database.execute("SELECT unit FROM units ORDER BY unit").fetchall():
        places: list[tuple[float, float | None, float | None]] = []
        for since, latitude, longitude in database.execute(
            "SELECT since, latitude, longitude FROM places WHERE unit = ? ORDER BY since", [unit]
        ):
            _, last_latitude, last_longitude = places[-1] if places else (0, None, None)
            if last_latitude is None or last_longitude is None:
                places.append((-math.inf, latitude, longitude))  # the first position holds for all before it
            elif _metres_apart(last_latitude, last_longitude, latitude, longitude) > MOVED_METRES:
                places.append((since, latitude, longitude))
        places = places or [(-math.inf, None, None)]
        ends = [since for since, _, _ in places[1:]] + [math.inf]
        for number, ((since, *position), until) in enumerate(zip(places, ends, strict=True), 1):
            yield from _of_place(database, unit, number, position, since, until)


def _of_place(
    database: Database, unit: str, number: int, position: list[float | None], since: float, until: float
) -> Iterator[Deployment]:
    values = {"unit": unit, "since": since, "until": until}
    spans = database.execute(
        """SELECT camera, min(first), max(last), utc_offset FROM (
            SELECT camera, at AS first, at + duration AS last, utc_offset FROM sightings
            WHERE unit = :unit AND at >= :since AND at < :until
            UNION ALL
            SELECT camera, max(at, :since), min(at + duration, :until), utc_offset FROM effort
            WHERE unit = :unit AND at + duration > :since AND at < :until AND clock != 'wrong'
        ) GROUP BY camera ORDER BY camera""",
        values,
    )
    for camera, start, end, utc_offset in spans.fetchall():
        watched, covered_to = 0.0, -math.inf
        for at, duration, clock in database.execute(
            """SELECT at, duration, clock FROM effort
            WHERE unit = :unit AND camera = :camera AND at + duration > :since AND at < :until ORDER BY at""",
            {**values, "camera": camera},
        ):
            if clock == "wrong":  # nobody knows when, but it did watch that long
                watched += duration if at >= since else 0
                continue
            stop = min(at + duration, until)
            watched += max(stop - max(at, since, covered_to), 0)
            covered_to = max(covered_to, stop)
        name = f"{unit}/{camera}/{number}" if camera else f"{unit}/{number}"
        yield Deployment(name, unit, camera, position[0], position[1], since, until, start, end, utc_offset, watched)
