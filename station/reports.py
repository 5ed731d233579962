"""Sightings for analysis. Rows are streamed, so memory does not grow with the season."""

import sqlite3
from collections import Counter
from collections.abc import Iterator
from typing import TextIO

from station.database import Database
from station.deployments import Deployment, deployments
from station.sightings import SELECT, is_late, local_time
from wildsign.labels import EMPTY
from wildsign.spreadsheet import SafeWriter

INDEPENDENCE_SECONDS = 30 * 60  # O'Brien 2003


def sightings_of(database: Database, deployment: Deployment) -> Iterator[sqlite3.Row]:
    return database.execute(
        f"{SELECT} WHERE unit = ? AND at >= ? AND at < ? AND camera = ? AND +label != ? ORDER BY at, sequence",
        (deployment.unit, deployment.since, deployment.until, deployment.camera, EMPTY),
    )


def write_sightings(database: Database, out: TextIO) -> None:
    as_stored = ["label", "review", "outcome", "species", "nearest", "score", "typicality", "duration", "clock"]
    writer = SafeWriter(
        out,
        ["id", "time", "unit", "camera", "deployment", "latitude", "longitude", *as_stored, "late", "count", "boxes"],
    )
    for place in deployments(database):
        where = [place.unit, place.camera, place.id, place.latitude, place.longitude]
        for row in sightings_of(database, place):
            time = local_time(row["at"], row["utc_offset"]).isoformat()
            stored, late = (row[name] for name in as_stored), str(is_late(row)).lower()
            writer.write([row["id"], time, *where, *stored, late, row["count"], row["boxes"]])


def write_events(database: Database, out: TextIO) -> None:
    """A row for each deployment and label, zeros included, so that "nothing came" shows beside "not looking"."""
    counted = []
    for place in deployments(database):
        visits: Counter[str] = Counter()
        events: Counter[str] = Counter()
        left_at: dict[str, float] = {}
        for row in sightings_of(database, place):
            label = row["label"]
            visits[label] += 1
            events[label] += label not in left_at or row["at"] - left_at[label] > INDEPENDENCE_SECONDS
            left_at[label] = max(left_at.get(label, 0), row["at"] + row["duration"])
        counted.append((place, visits, events))

    labels = sorted({label for _, visits, _ in counted for label in visits} - {"unusable"}) or [""]
    columns = "deployment unit camera latitude longitude start end trap_nights label visits events"
    writer = SafeWriter(out, [*columns.split(), "events_per_100_trap_nights"])
    for place, visits, events in counted:
        nights = place.watched / 86400
        dates = [local_time(at, place.utc_offset).isoformat() for at in (place.start, place.end)]
        where = [place.id, place.unit, place.camera, place.latitude, place.longitude, *dates, round(nights, 4)]
        for label in labels:
            writer.write(
                [
                    *where,
                    label,
                    visits[label],
                    events[label],
                    round(100 * events[label] / nights, 2) if nights else None,
                ]
            )
