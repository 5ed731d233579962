"""What people type, read as they type it."""

import re
from datetime import date, datetime, timedelta, tzinfo

from flask import request

from station.deployments import Position
from station.store.sightings import Filter
from wildsign.errors import WildsignError

_NUMBER = r"\d+(?:\.\d*)?|\.\d+"
_ANGLE = re.compile(rf"([NSEW]?) ?([+-]?) ?({_NUMBER})(?: ({_NUMBER}))?(?: ({_NUMBER}))? ?([NSEW]?)")


def wanted() -> Filter:
    given = request.args
    try:
        first, last = (date.fromisoformat(given[name]) if given.get(name) else None for name in ("from", "to"))
        before = int(given["before"][:15]) if given.get("before") else None
    except ValueError:
        raise WildsignError("Dates look like 2026-03-31, and `before` is a sighting's number.") from None
    return Filter(given.get("unit", ""), given.get("label", ""), first, last, before)


def whole_number(text: str, least: int, most: int, what: str) -> int:
    if not (text.strip().isdecimal() and len(text) < 19 and least <= int(text) <= most):
        raise WildsignError(f"{what} must be a whole number from {least} to {most}.")
    return int(text)


def position(latitude: str, longitude: str) -> Position | None:
    """None if both are blank."""
    if not (latitude.strip() or longitude.strip()):
        return None
    return _degrees(latitude, "latitude", "NS", 90), _degrees(longitude, "longitude", "EW", 180)


def _degrees(text: str, name: str, sides: str, most: int) -> float:
    plain = text[:60].upper().replace(",", ".").replace("\u2212", "-").replace("\u2013", "-")
    if found := _ANGLE.fullmatch(" ".join(re.sub("[°º'\"\u2032\u2033\u2019\u201d]", " ", plain).split())):
        lead, sign, *parts, trail = found.groups("")
        side, (degrees, minutes, seconds) = lead + trail, (float(part or 0) for part in parts)
        value = degrees + minutes / 60 + seconds / 3600
        clear = not (lead and trail) and side in sides and not (sign == "-" and side == sides[0])
        if clear and value <= most and max(minutes, seconds) < 60:
            return round(-value if sign == "-" or side == sides[1] else value, 7)
    raise WildsignError(f"“{text[:60]}” is no {name}: give one like -12.5, 12.5 {sides[1]} or 12° 30' {sides[1]}.")


def moment(text: str, zone: tzinfo, is_end: bool = False) -> datetime | None:
    """On the camera's wall clock. A bare date `is_end` when its day is over."""
    if not (text := text.strip()):
        return None
    try:
        typed = datetime.fromisoformat(text)
        if 2000 <= typed.year < 3000:
            return typed.replace(tzinfo=typed.tzinfo or zone) + timedelta(days=is_end and len(text) <= 10)
    except ValueError:
        pass
    raise WildsignError(f"“{text[:60]}” is no date of this century: give one like 2026-03-31 21:05.")
