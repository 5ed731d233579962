"""When things really happened, whatever a clock said: a unit's, a trail camera's or the station's own."""

from collections.abc import Iterator
from datetime import datetime, timedelta, timezone, tzinfo
from typing import NamedTuple

from station.store import times
from station.store.database import Database, Row
from station.store.times import Timing
from wildsign.errors import WildsignError
from wildsign.messages import LONGEST_PAUSE_SECONDS, PLAUSIBLE_SINCE, Stamped

TOLERANCE_SECONDS = 300  # longer than a bad link can delay a message before the connection drops
JITTER_SECONDS = 30
JUMP_SECONDS = 3600  # more than clocks drift apart in one boot
CAMERA_TOLERANCE_SECONDS = 26 * 3600  # a trail camera's time may be read in the wrong zone


class Now(NamedTuple):
    """The station's own time, and the latest that it has ever shown."""

    time: float
    latest: float = 0

    def is_behind(self, claimed: float) -> bool:
        """Whether a unit's time is more believable, because it goes on from where the station's went back."""
        return self.time + TOLERANCE_SECONDS < self.latest <= claimed + TOLERANCE_SECONDS


def local_time(at: float, zone: int | tzinfo) -> datetime:
    """`zone` may be an offset in seconds."""
    return datetime.fromtimestamp(int(at), timezone(timedelta(seconds=zone)) if isinstance(zone, int) else zone)


def camera_time(row: Row) -> datetime:
    """As it was received."""
    return local_time(row["claimed"], row["uncorrected_offset"] if row["correction"] else row["utc_offset"])


def timing_of(database: Database, unit: str, camera: str, message: Stamped, now: Now) -> Timing:
    claimed, offset = message.time.timestamp(), message.time.utcoffset()
    boot = times.boot_of(database, unit, message.boot) if message.boot else None
    lead = TOLERANCE_SECONDS if message.boot else CAMERA_TOLERANCE_SECONDS
    if boot and message.uptime is not None:
        true = boot["began"] + message.uptime
        at, clock = (claimed, "right") if abs(true - claimed) <= TOLERANCE_SECONDS else (true, "mended")
    elif not (PLAUSIBLE_SINCE < claimed < max(now) + lead or now.is_behind(claimed)) or (
        not message.boot and times.is_doubted(database, unit, camera, claimed, CAMERA_TOLERANCE_SECONDS)
    ):
        at, clock = now.time, "wrong"
    else:
        at, clock = claimed, "right"
    return Timing(claimed, int(offset.total_seconds()) if offset else 0, message.boot, message.uptime, at, clock)


def learn_boot(database: Database, unit: str, health: Stamped, now: Now) -> None:
    """Health is never queued, so its uptime tells when the unit booted. That mends the boot's earlier times."""
    if not health.boot or health.uptime is None:
        return
    claimed, known = health.time.timestamp(), times.boot_of(database, unit, health.boot)
    agreed = abs(claimed - now.time) <= TOLERANCE_SECONDS or now.is_behind(claimed)
    began = (claimed if agreed else now.time) - health.uptime
    if known:
        # Two clocks that once agreed outvote one that now says otherwise, as does the station's own past.
        if not agreed and (known["agreed"] or now.time + TOLERANCE_SECONDS < now.latest):
            return
        # A message can only be delayed, so an earlier estimate is a better one.
        if -JITTER_SECONDS < began - known["began"] < TOLERANCE_SECONDS and agreed == known["agreed"]:
            return
    times.put_boot(database, unit, health.boot, began, agreed)
    if not (known and 0 < began - known["began"] < JUMP_SECONDS):  # drift says nothing against earlier times
        times.mend(database, unit, health.boot, began, TOLERANCE_SECONDS)


def keep_order(database: Database, unit: str, sequence: int, timing: Timing) -> Timing:
    """A sighting whose time cannot be mended is placed no later than those that its unit made after it."""
    if timing.clock == "wrong":
        timing = timing._replace(at=min(timing.at, times.time_of_next(database, unit, sequence) or timing.at))
    times.pull_earlier_ones_before(database, unit, sequence, timing.at)
    return timing


def runs_adrift(database: Database, unit: str, camera: str) -> Iterator[list[Row]]:
    """Sightings with wrong times that one setting of the clock gave. A second reset starts another run."""
    run: list[Row] = []
    for row in times.adrift(database, unit, camera):
        if run:
            step, waited = row["claimed"] - run[-1]["claimed"], row["received"] - run[-1]["received"]
            if (
                row["boot"] != run[-1]["boot"]
                or abs(step) > LONGEST_PAUSE_SECONDS
                or (step < 0 and waited > JUMP_SECONDS)
            ):
                yield run
                run = []
        run.append(row)
    if run:
        yield run


def correct(database: Database, anchor: Row, truth: datetime, ongoing: bool, now: float) -> None:
    """From one sighting's true time, shift all that the same clock dated."""
    if anchor["clock"] in ("corrected", "mended"):
        raise WildsignError(f"This time has been {anchor['clock']} already: see its camera's page.")
    rows, effort = (_of_a_reset if anchor["clock"] == "wrong" else _of_a_deployment)(database, anchor)
    first, last = min(row["claimed"] for row in rows), max(row["claimed"] for row in rows)
    if truth.timestamp() + last - anchor["claimed"] > now + CAMERA_TOLERANCE_SECONDS:
        raise WildsignError("That would put this camera's latest sightings in the future: check the date.")
    shift = truth.timestamp() - anchor["claimed"] - anchor["utc_offset"]
    offset = int((truth.utcoffset() or timedelta()).total_seconds())
    number = times.add_correction(database, anchor, (first, last), shift, offset, ongoing)
    times.apply_correction(database, number, "effort", [row["id"] for row in effort])
    times.apply_correction(database, number, "sightings", [row["id"] for row in rows])


def _of_a_reset(database: Database, anchor: Row) -> tuple[list[Row], list[Row]]:
    """Its run's sightings and effort, and not those of another reset, which came at another time."""
    runs = runs_adrift(database, anchor["unit"], anchor["camera"])
    rows = next((run for run in runs if any(row["id"] == anchor["id"] for row in run)), [anchor])
    claimed = [row["claimed"] for row in rows]
    effort = times.effort_near(
        database, anchor, min(claimed) - LONGEST_PAUSE_SECONDS, max(claimed) + LONGEST_PAUSE_SECONDS
    )
    first, last = rows[0]["received"] - JUMP_SECONDS, rows[-1]["received"] + JUMP_SECONDS
    return rows, [row for row in effort if first <= row["received"] <= last]


def _of_a_deployment(database: Database, anchor: Row) -> tuple[list[Row], list[Row]]:
    """A span of effort moves whole, so every sighting in it moves too."""
    first, last = times.span_of_deployment(database, anchor)
    effort = times.effort_near(database, anchor, first - 1, last + 1)
    first = min([first, *(row["claimed"] for row in effort)])
    last = max([last, *(row["claimed"] + row["duration"] for row in effort)])
    return times.dated_alike(database, anchor, first - 1, last + 1), effort


def carry_correction(
    database: Database, unit: str, camera: str, table: str, row_id: str, timing: Timing, now: float
) -> bool:
    """Shift what has just come, if a correction holds for it. Says whether one did."""
    for one in times.corrections_of(database, unit, camera):
        if timing.clock == "mended":
            break
        same_clock = one["doubted"] == (timing.clock == "wrong") and (not one["doubted"] or one["boot"] == timing.boot)
        within = one["first"] <= timing.claimed <= one["last"] and not one["doubted"]  # else it may be another reset
        later = one["ongoing"] and 0 <= timing.claimed - one["last"] <= LONGEST_PAUSE_SECONDS
        is_past = timing.claimed + timing.utc_offset + one["shift"] <= now + CAMERA_TOLERANCE_SECONDS
        if (same_clock or (one["doubted"] and not timing.boot)) and (within or later) and is_past:
            times.apply_correction(database, one["number"], table, [row_id])
            return True
    return False
