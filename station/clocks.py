"""When things really happened, whatever a unit's clock said."""

import math
from typing import NamedTuple

from station.database import Database
from wildsign.messages import PLAUSIBLE_SINCE, Stamped

TOLERANCE_SECONDS = 300  # longer than a bad link can delay a message before the connection drops
JITTER_SECONDS = 30
CAMERA_TOLERANCE_SECONDS = 26 * 3600  # a trail camera's time may be read in the wrong zone
_WAS_OFF = "abs(:began + uptime - claimed) > :tolerance"


class Timing(NamedTuple):
    claimed: float
    utc_offset: int
    boot: str | None
    uptime: float | None
    at: float
    clock: str


def timing_of(database: Database, unit: str, message: Stamped, now: float) -> Timing:
    claimed, offset = message.time.timestamp(), message.time.utcoffset()
    boot = database.execute("SELECT began FROM boots WHERE unit = ? AND boot = ?", (unit, message.boot)).fetchone()
    if boot and message.uptime is not None:
        true = boot["began"] + message.uptime
        at, clock = (claimed, "right") if abs(true - claimed) <= TOLERANCE_SECONDS else (true, "mended")
    elif PLAUSIBLE_SINCE < claimed < now + (TOLERANCE_SECONDS if message.boot else CAMERA_TOLERANCE_SECONDS):
        at, clock = claimed, "right"
    else:
        at, clock = now, "wrong"
    return Timing(claimed, int(offset.total_seconds()) if offset else 0, message.boot, message.uptime, at, clock)


def learn_boot(database: Database, unit: str, boot: str, uptime: float, now: float) -> None:
    """Health is never queued, so its uptime tells when the unit booted. That mends the boot's earlier times."""
    values = {"unit": unit, "boot": boot, "began": now - uptime, "tolerance": TOLERANCE_SECONDS}
    known = database.execute("SELECT began FROM boots WHERE unit = :unit AND boot = :boot", values).fetchone()
    # A message can only be delayed, so an earlier estimate is a better one. A much later one is clocks drifting.
    shift = now - uptime - known["began"] if known else -math.inf
    if -JITTER_SECONDS < shift < TOLERANCE_SECONDS:
        return
    database.execute("INSERT OR REPLACE INTO boots VALUES (:unit, :boot, :began)", values)
    if shift > 0:
        return
    for table in ("sightings", "effort"):
        database.execute(
            f"""UPDATE {table} SET at = iif({_WAS_OFF}, :began + uptime, claimed),
                clock = iif({_WAS_OFF}, 'mended', 'right')
            WHERE unit = :unit AND boot = :boot AND uptime IS NOT NULL AND (clock != 'right' OR {_WAS_OFF})""",
            values,
        )
    mended = "SELECT sequence, at FROM sightings WHERE unit = :unit AND boot = :boot AND clock = 'mended'"
    if first := database.execute(f"{mended} ORDER BY sequence LIMIT 1", values).fetchone():
        _pull_earlier_ones_before(database, unit, *first)


def keep_order(database: Database, unit: str, sequence: int, timing: Timing) -> Timing:
    """A sighting whose time cannot be mended is placed no later than those that its unit made after it."""
    if timing.clock == "wrong":
        query = "SELECT at FROM sightings WHERE unit = ? AND sequence > ? ORDER BY sequence LIMIT 1"
        if following := database.execute(query, (unit, sequence)).fetchone():
            timing = timing._replace(at=min(timing.at, following["at"]))
    _pull_earlier_ones_before(database, unit, sequence, timing.at)
    return timing


def _pull_earlier_ones_before(database: Database, unit: str, sequence: int, at: float) -> None:
    database.execute(
        """UPDATE sightings INDEXED BY sightings_adrift SET at = :at
        WHERE clock = 'wrong' AND unit = :unit AND at > :at AND sequence < :sequence""",
        {"unit": unit, "at": at, "sequence": sequence},
    )
