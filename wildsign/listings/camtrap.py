"""Camtrap DP packages. Media that are URLs are left out, never fetched."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from datetime import datetime
from pathlib import Path
from typing import Any

from dateutil.parser import isoparse

from wildsign.listings.table import locate, read_rows
from wildsign.photos import Box, Photo

Row = dict[str, str]


def read_camtrap(package: dict[str, Any], root: Path) -> list[Photo]:
    tables = {resource["name"]: resource.get("path") for resource in package["resources"]}
    media = [
        row
        for row in read_rows(root / tables["media"], ("mediaid",))
        if "://" not in row["filepath"] and row["filemediatype"].startswith("image")
    ]
    rolls: dict[str, list[tuple[datetime, str]]] = defaultdict(list)
    for time, row in sorted(((isoparse(row["timestamp"]), row) for row in media), key=lambda pair: pair[0]):
        rolls[row["deploymentid"]].append((time, row["mediaid"]))

    of_media: dict[str, list[Row]] = defaultdict(list)
    of_event: dict[str, list[Row]] = defaultdict(list)
    for row in read_rows(root / tables["observations"], ("observationid",)):
        if row.get("mediaid"):
            of_media[row["mediaid"]].append(row)
            continue
        roll = rolls[row["deploymentid"]]
        first = bisect_left(roll, isoparse(row["eventstart"]), key=lambda entry: entry[0])
        last = bisect_right(roll, isoparse(row["eventend"]), key=lambda entry: entry[0])
        for _, media_id in roll[first:last]:
            of_event[media_id].append(row)

    return [
        Photo(
            locate(root, row["filepath"]),
            row["filepath"],
            _label(observation),
            row["deploymentid"],
            observation.get("eventid", ""),
            isoparse(row["timestamp"]),
            _box(observation),
        )
        for row in media
        for observation in of_media[row["mediaid"]] or of_event[row["mediaid"]] or [{}]
    ]


def _label(observation: Row) -> str | None:
    kind = observation.get("observationtype")
    return observation.get("scientificname") if kind == "animal" else kind


def _box(observation: Row) -> Box | None:
    values = [observation.get(f"bbox{part}", "") for part in Box._fields]
    return Box.listed(values) if all(values) else None
