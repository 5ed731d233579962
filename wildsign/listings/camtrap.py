"""Camtrap DP packages. Media that are URLs are left out, never fetched."""

import logging
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from dateutil.parser import isoparse

from wildsign.errors import WildsignError
from wildsign.listings.table import locate, read_rows
from wildsign.photos import Box, Photo

Row = dict[str, str]
Result = TypeVar("Result")

log = logging.getLogger(__name__)


def read_camtrap(package: dict[str, Any], root: Path) -> list[Photo]:
    tables = {resource["name"]: resource.get("path") for resource in package["resources"]}
    media = dict(_each(root / tables["media"], "mediaid", lambda row: (row["mediaid"], _medium(row, root))))
    local = {media_id: photo for media_id, photo in media.items() if photo}
    if remote := len(media) - len(local):
        log.warning("%d media are URLs or are not pictures, and are left out.", remote)
    rolls: dict[str, list[tuple[float, str]]] = defaultdict(list)
    for time, media_id in sorted((photo.time.timestamp(), key) for key, photo in local.items() if photo.time):
        rolls[local[media_id].site].append((time, media_id))

    def observed(row: Row) -> tuple[bool, list[str], dict[str, Any]]:
        """Whether it is of one medium, which media it covers, and what it says of them."""
        said = {"label": _label(row), "sequence": row.get("eventid", ""), "box": _box(row)}
        if row.get("mediaid"):
            return True, [row["mediaid"]], said
        roll = rolls[row["deploymentid"]]
        first = bisect_left(roll, isoparse(row["eventstart"]).timestamp(), key=lambda entry: entry[0])
        last = bisect_right(roll, isoparse(row["eventend"]).timestamp(), key=lambda entry: entry[0])
        return False, [media_id for _, media_id in roll[first:last]], said

    sayings: dict[tuple[bool, str], list[dict[str, Any]]] = defaultdict(list)
    for of_one, media_ids, said in _each(root / tables["observations"], "observationid", observed):
        for media_id in media_ids:
            sayings[of_one, media_id].append(said)
    return [
        replace(photo, **said)
        for key, photo in local.items()
        for said in sayings[True, key] or sayings[False, key] or [{}]
    ]


def _each(table: Path, key: str, read: Callable[[Row], Result]) -> Iterator[Result]:
    for line, row in read_rows(table, (key,)):
        try:
            yield read(row)
        except KeyError as error:
            raise WildsignError(f"Line {line} of {table} has no {error}: export the package again.") from None
        except (ValueError, OverflowError) as error:
            raise WildsignError(f"Line {line} of {table} has a bad time or box ({error}): correct it.") from None


def _medium(row: Row, root: Path) -> Photo | None:
    name = row["filepath"]
    if "://" in name or not row["filemediatype"].startswith(("image", "video")):
        return None
    return Photo(locate(root, name), name, site=row["deploymentid"], time=isoparse(row["timestamp"]))


def _label(observation: Row) -> str | None:
    kind = observation.get("observationtype")
    return observation.get("scientificname") if kind == "animal" else kind


def _box(observation: Row) -> Box | None:
    values = [observation.get(f"bbox{part}", "") for part in Box._fields]
    return Box.listed(values) if all(values) else None
