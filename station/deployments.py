"""Deployments as they stand: what units proposed, with what people entered over it."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta, timezone, tzinfo
from itertools import chain, groupby
from zoneinfo import ZoneInfo

from station.clocks import local_time
from station.store import deployments as records
from station.store.database import Database, Row
from station.store.deployments import Camera

Spell = tuple[float, float]
Position = tuple[float, float]  # latitude and longitude


@dataclass(frozen=True)
class Deployment:
    """One camera at one place."""

    id: str
    camera: Camera
    record: Row
    position: Position | None
    is_placed: bool  # by a person, here or at the camera's place before
    zone: tzinfo
    span: Spell | None  # from its start to its end; None while it has neither watched nor seen
    spells: list[Spell]  # of real watching, on the wall clock, so that a change to winter time adds no hour
    adrift: float  # seconds for which it watched at some time that is not known

    @property
    def number(self) -> int:
        return int(self.record["number"])

    @property
    def title(self) -> str:
        return self.record["place"] or " ".join(self.camera).strip()

    @property
    def nights(self) -> float:
        return self.nights_within(-math.inf, math.inf) + self.adrift / 86400

    def nights_within(self, start: float, end: float) -> float:
        return sum(max(min(last, end) - max(first, start), 0) for first, last in self.spells) / 86400

    def dates(self) -> list[str]:
        return [local_time(at, self.zone).isoformat() for at in self.span or ()]


def deployments(database: Database, only: Camera | None = None) -> list[Deployment]:
    effort, outages = _by_camera(records.effort_of(database, only)), _by_camera(records.outages(database, only))
    standing = (row for row in records.rows(database, only) if not row["joined"])
    return [
        deployment
        for key, rows in groupby(standing, lambda row: (row["unit"], row["camera"]))
        for deployment in _of_camera(database, Camera(*key), list(rows), effort[key], outages[key])
    ]


def _by_camera(rows: list[Row]) -> dict[tuple[str, str], list[Row]]:
    found = defaultdict(list)
    for row in rows:
        found[row["unit"], row["camera"]].append(row)
    return found


def _of_camera(
    database: Database, camera: Camera, rows: list[Row], effort: list[Row], outages: list[Row]
) -> Iterator[Deployment]:
    position, is_placed = None, False
    timed = [one for one in effort if one["clock"] != "wrong"]
    is_live = any(one["boot"] for one in effort)
    for ordinal, (row, following) in enumerate(zip(rows, [*rows[1:], None], strict=True), 1):
        if row["latitude"] is not None:
            position, is_placed = (row["latitude"], row["longitude"]), True
        elif row["reported_latitude"] is not None:
            position, is_placed = (row["reported_latitude"], row["reported_longitude"]), False
        until = following["opens"] if following else math.inf
        opens, closes = row["starts"] or row["opens"], min(until, row["ends"] or math.inf)
        clipped = [(one["by_wakes"], (max(one["at"], opens), min(one["at"] + one["watched"], closes))) for one in timed]
        spells = _union([spell for _, spell in clipped])
        known = [*chain(*spells), row["first_seen"], row["last_seen"], row["starts"], row["ends"] and closes]
        span = (min(times), max(times)) if (times := [at for at in known if at is not None]) else None
        if span and not is_live:
            spells = _widened(spells, span, row, has_wakes=any(by_wakes for by_wakes, _ in clipped))
        adrift = sum(one["watched"] for one in effort if one["clock"] == "wrong" and row["opens"] <= one["at"] < until)
        # Wakes and entered dates already cover nights that the camera misdated.
        by_camera = _union([spell for by_wakes, spell in clipped if not by_wakes])
        adrift = max(adrift - _length(spells) + _length(by_camera), 0)
        if span is None:  # its clock is all that there is
            span = _claimed_span(database, row, effort if adrift else [])
        offset = row["utc_offset"] if row["utc_offset"] is not None else effort[-1]["utc_offset"] if effort else 0
        zone = ZoneInfo(row["zone"]) if row["zone"] else timezone(timedelta(seconds=offset))
        watched = [(_on_the_wall(first, zone), _on_the_wall(last, zone)) for first, last in _without(spells, outages)]
        name = "/".join(filter(None, (*camera, str(ordinal))))
        yield Deployment(name, camera, row, position, is_placed, zone, span, watched, adrift)


def _widened(spells: list[Spell], span: Spell, row: Row, has_wakes: bool) -> list[Spell]:
    """A trail camera also watched before, between and after its photos, if someone says so. Wakes know their gaps."""
    if not spells or (row["starts"] and row["ends"] and not has_wakes):
        return [span] if row["starts"] or row["ends"] else []
    before, after = (span[0], spells[0][0]), (spells[-1][1], span[1])
    return _union([*spells, *[before] * bool(row["starts"]), *[after] * bool(row["ends"])])


def _length(spells: list[Spell]) -> float:
    return sum(end - start for start, end in spells)


def _claimed_span(database: Database, row: Row, effort: list[Row]) -> Spell | None:
    times = [at for at in records.claimed_span(database, row["number"]) if at is not None]
    times += [one["claimed"] + seconds for one in effort if one["clock"] == "wrong" for seconds in (0, one["watched"])]
    return (min(times), max(times)) if times else None


def _on_the_wall(at: float, zone: tzinfo) -> float:
    return at + (local_time(at, zone).utcoffset() or timedelta()).total_seconds()


def _union(spells: Sequence[Spell]) -> list[Spell]:
    joined: list[Spell] = []
    for start, end in sorted(spell for spell in spells if spell[0] <= spell[1]):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


def _without(spells: list[Spell], outages: list[Row]) -> list[Spell]:
    for outage in outages:
        parts = (((start, min(end, outage["starts"])), (max(start, outage["ends"]), end)) for start, end in spells)
        spells = [(start, end) for both in parts for start, end in both if start < end]
    return spells
