"""Counts for pages and reports."""

from collections.abc import Iterator

from station.store.database import Database, Row
from station.store.sightings import Filter
from wildsign.labels import EMPTY

_WITHIN = "FROM tallies WHERE unit = :unit AND hour >= :start / 3600 AND hour < :end / 3600"


def _values(wanted: Filter) -> dict[str, object]:
    start, end = wanted.local_span
    return {"unit": wanted.unit, "label": wanted.label, "start": start, "end": end, "empty": EMPTY}


def labels_in_use(database: Database) -> dict[str, int]:
    return dict(database.execute("SELECT * FROM labels WHERE listed ORDER BY label COLLATE NOCASE").fetchall())


def listed(database: Database, wanted: Filter) -> int:
    matches = "iif(:label = '', label != :empty, label = :label)"
    whole = not (wanted.unit or wanted.first_day or wanted.last_day)
    source = f"FROM labels WHERE {matches}" if whole else f"{_WITHIN} AND {matches}"
    return int(database.execute(f"SELECT total(listed) {source}", _values(wanted)).fetchone()[0])


def days_with_visits(database: Database, unit: str) -> tuple[int, int] | None:
    """The first and the last, counted from 1970."""
    query = "SELECT hour / 24 FROM tallies WHERE unit = ? AND visits AND label != ? ORDER BY hour {} LIMIT 1"
    first, last = (database.execute(query.format(order), (unit, EMPTY)).fetchone() for order in ("ASC", "DESC"))
    return (first[0], last[0]) if first else None


def visits_by_hour(database: Database, wanted: Filter) -> list[tuple[int, str, int]]:
    cursor = database.cursor()
    cursor.row_factory = None  # plain tuples, of which a season has a hundred thousand
    query = f"""SELECT hour, label, visits {_WITHIN}
        AND visits AND label NOT IN (:empty, 'unusable') AND :label IN ('', label)"""
    return cursor.execute(query, _values(wanted)).fetchall()


def events_by_deployment(database: Database, wanted: Filter) -> dict[int, int]:
    query = """SELECT deployment, sum(events) FROM events
        WHERE label = :label AND day >= :start / 86400 AND day < :end / 86400 GROUP BY deployment"""
    return dict(database.execute(query, _values(wanted)).fetchall())


def totals(database: Database) -> Iterator[Row]:
    """Visits and independent events for each deployment and label, also those whose time is not known."""
    return database.execute(
        """SELECT deployment, label, count(*) AS visits, sum(begins) AS events FROM sightings
        WHERE deployment IS NOT NULL AND label NOT IN (?, 'unusable') GROUP BY deployment, label""",
        [EMPTY],
    )


def times_of(database: Database, deployment: int, label: str) -> list[float]:
    """On the wall clock."""
    query = "SELECT at + utc_offset FROM sightings WHERE deployment = ? AND label = ? AND clock != 'wrong'"
    return [row[0] for row in database.execute(query, (deployment, label))]
