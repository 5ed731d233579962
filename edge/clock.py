"""A board without a battery boots in 1970, so each time is sent with the uptime that it stands for."""

import functools
import os
import time
import uuid
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import TypedDict
from zoneinfo import ZoneInfo


class Stamp(TypedDict):
    time: datetime
    boot: str | None
    uptime: float | None


def uptime() -> float:
    """Seconds since boot. On Linux they go on counting while the board is suspended."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


@functools.cache
def boot_id() -> str:
    path = Path("/proc/sys/kernel/random/boot_id")
    return path.read_text()[:8] if path.exists() else uuid.uuid4().hex[:8]


def _system_zone() -> str | None:
    name = os.environ.get("TZ") or os.path.realpath("/etc/localtime").rpartition("zoneinfo/")[2]
    with suppress(KeyError, ValueError, OSError):
        return ZoneInfo(name).key
    return None


class Clock:
    def __init__(self, zone: str | None) -> None:
        self._zone = ZoneInfo(zone) if zone else None
        self.zone_name = zone or _system_zone()

    def stamp(self, at_uptime: float | None = None) -> Stamp:
        now = uptime()
        moment = now if at_uptime is None else at_uptime
        wall = datetime.fromtimestamp(time.time(), ZoneInfo("UTC")) - timedelta(seconds=now - moment)
        return Stamp(time=wall.astimezone(self._zone), boot=boot_id(), uptime=round(max(moment, 0), 1))

    def stamp_photo(self, taken: datetime | None, by_file: bool = False) -> Stamp:
        """A trail camera has its own clock, about which this board's uptime says nothing."""
        if taken is None or not 1900 < taken.year < 3000:
            taken = datetime.fromtimestamp(0, ZoneInfo("UTC"))  # which the station knows for no time at all
        if taken.tzinfo is None:
            taken = taken.replace(tzinfo=self._zone) if self._zone else taken.astimezone()
        elif by_file:
            taken = taken.astimezone(self._zone)
        return Stamp(time=taken, boot=None, uptime=None)
