"""Counts for the charts, by each unit's local day and hour."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import date, timedelta

from station.database import Database

EPOCH = date(1970, 1, 1)
MAX_LABELS = 40


@dataclass
class Activity:
    by_day: list[int]
    by_hour: list[int] = field(default_factory=lambda: [0] * 24)

    @property
    def total(self) -> int:
        return sum(self.by_day)


def activity(database: Database, unit: str, days: int) -> tuple[list[date], dict[str, Activity]]:
    """The `days` days up to the latest sighting, and each label's visits in them, commonest first."""
    latest = database.execute(
        "SELECT hour FROM tallies WHERE unit = ? AND visits ORDER BY hour DESC LIMIT 1", [unit]
    ).fetchone()
    if latest is None:
        return [], {}
    first = latest["hour"] // 24 - days + 1
    labels: dict[str, Activity] = defaultdict(lambda: Activity([0] * days))
    rows = database.execute(
        """SELECT hour, label, visits FROM tallies
        WHERE unit = ? AND hour >= ? AND visits AND label NOT IN ('empty', 'unusable')""",
        (unit, first * 24),
    )
    for hour, label, visits in rows:
        counts = labels[label]
        counts.by_day[hour // 24 - first] += visits
        counts.by_hour[hour % 24] += visits
    commonest = sorted(labels.items(), key=lambda item: -item[1].total)[:MAX_LABELS]
    return [EPOCH + timedelta(first + day) for day in range(days)], dict(commonest)
