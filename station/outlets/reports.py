"""Sightings for analysis. Rows are streamed, so memory does not grow with the season."""

import json
from collections import defaultdict
from collections.abc import Iterable
from datetime import timedelta
from typing import Any, TextIO

from station.clocks import camera_time, local_time
from station.deployments import Deployment, deployments
from station.store import sightings, tallies
from station.store.database import Database, Row
from wildsign.errors import WildsignError
from wildsign.labels import label_key
from wildsign.messages import VERSION
from wildsign.photos import Box
from wildsign.spreadsheet import SafeWriter

LATE_SECONDS = 900
MAX_OCCASIONS = 5000


def is_late(row: Row) -> bool:
    return bool(row["received"] - row["at"] > LATE_SECONDS)


def boxes_in_picture(row: Row) -> list[Box]:
    """As shares of the picture, which shows only a part of the frame."""
    if not row["view"]:
        return []
    view = Box(*json.loads(row["view"]))
    boxes = (Box(*box).within(view) for box in json.loads(row["boxes"]) if view.area)
    return [box for box in boxes if box.area]


def as_json(row: Row) -> dict[str, Any]:
    fields = "id revision unit outcome species nearest score typicality camera duration species_set sequence"
    return {
        "v": VERSION,
        **{name: row[name] for name in (*fields.split(), "boot", "uptime", "clock", "label", "number")},
        "review": row["review"] and row["label"],
        "count": row["best_count"],
        "boxes": json.loads(row["boxes"]),
        "time": local_time(row["at"], row["utc_offset"]).isoformat(),
        "camera_time": camera_time(row).isoformat(),
        "received": local_time(row["received"], row["utc_offset"]).isoformat(),
        "late": is_late(row),
        "picture": f"/pictures/{row['id']}" if row["pictured"] else None,
    }


def write_sightings(database: Database, out: TextIO) -> None:
    as_stored = ["outcome", "species", "nearest", "score", "typicality", "duration", "clock"]
    where = ["unit", "camera", "deployment", "latitude", "longitude"]
    writer = SafeWriter(
        out, ["id", "time", *where, "label", "review", *as_stored, "late", "count", "boxes", "camera_time"]
    )

    def write(rows: Iterable[Row], place: Deployment | None) -> None:
        deployment = [place.id, *(place.position or (None, None))] if place else [None] * 3
        for row in rows:
            time, labels = (
                local_time(row["at"], row["utc_offset"]).isoformat(),
                (row["label"], row["review"] and row["label"]),
            )
            claimed = time if row["clock"] == "right" else camera_time(row).isoformat()
            rest = str(is_late(row)).lower(), row["best_count"], row["boxes"], claimed
            stored = (row[name] for name in as_stored)
            writer.write([row["id"], time, row["unit"], row["camera"], *deployment, *labels, *stored, *rest])

    for place in deployments(database):
        write(sightings.of_deployment(database, place.number), place)
    write(sightings.outside_deployments(database), None)


def write_events(database: Database, out: TextIO) -> None:
    """A row for each deployment and label, zeros included, so that "nothing came" shows beside "not looking"."""
    counts = {(row["deployment"], row["label"]): (row["visits"], row["events"]) for row in tallies.totals(database)}
    labels = sorted({label for _, label in counts}) or [""]
    columns = "deployment unit camera latitude longitude start end trap_nights label visits events"
    writer = SafeWriter(out, [*columns.split(), "events_per_100_trap_nights", "place"])
    for place in (place for place in deployments(database) if place.span):
        nights = place.nights
        where = [place.id, *place.camera, *(place.position or (None, None)), *place.dates(), round(nights, 4)]
        for label in labels:
            visits, events = counts.get((place.number, label), (0, 0))
            rate = round(100 * events / nights, 2) if nights else None
            writer.write([*where, label, visits, events, rate, place.record["place"]])


def write_history(database: Database, out: TextIO, species: str, occasion_days: int) -> None:
    """In unmarked's wide layout. A row is a camera at one position, and an occasion without effort is NA."""
    labels = {label_key(label): label for label in tallies.labels_in_use(database)}
    if label_key(species) not in labels:
        raise WildsignError(
            f"A history is of one species that has been seen: choose from {', '.join(labels.values())}."
        )
    sites = defaultdict(list)
    for place in (place for place in deployments(database) if place.nights_within(-1e18, 1e18)):
        sites[place.camera, place.position].append(place)
    if not sites:
        raise WildsignError("No camera has watched at a known time yet, so there is no occasion.")
    spells = [spell for places in sites.values() for place in places for spell in place.spells]
    length, first_day = 86400 * occasion_days, int(min(start for start, _ in spells) // 86400)
    starts = range(86400 * first_day, int(max(end for _, end in spells)) + 1, length)
    if len(starts) > MAX_OCCASIONS:
        raise WildsignError(f"That makes {len(starts)} occasions, and the limit is {MAX_OCCASIONS}: make them longer.")

    def numbered(name: str) -> list[str]:
        return [f"{name}.{number}" for number in range(1, len(starts) + 1)]

    writer = SafeWriter(out, ["site", *numbered("y"), "latitude", "longitude", *numbered("effort"), *numbered("date")])
    dates = [sightings.EPOCH + timedelta(seconds=start) for start in starts]
    for (_, position), places in sites.items():
        times = (at for place in places for at in tallies.times_of(database, place.number, labels[label_key(species)]))
        seen = {(at - starts[0]) // length for at in times}
        nights = [sum(place.nights_within(start, start + length) for place in places) for start in starts]
        found = [1 if number in seen else 0 if some else "NA" for number, some in enumerate(nights)]
        effort = ["NA" if one == "NA" else round(some, 4) for one, some in zip(found, nights, strict=True)]
        writer.write([places[0].id, *found, *(position or ("NA", "NA")), *effort, *dates])
