"""What each unit last said of itself, and which need a visit."""

import sqlite3
from dataclasses import dataclass

from scipy.special import bdtrc

from station.clocks import TOLERANCE_SECONDS, learn_boot
from station.database import Database
from wildsign.messages import HELD_WORDS, Health, Status

GRACE_SECONDS = 600
USUAL_INTERVAL_SECONDS = 900
LOW_DISK_MEGABYTES = 200
HOT_CELSIUS = 85  # an Orin throttles from about 99
RECENT_SECONDS = 86400
RECENT_VISITS = 50


@dataclass(frozen=True)
class UnitState:
    name: str
    heard: float | None
    state: str
    wake: float | None
    health: Health | None
    silent: bool
    problems: list[str]
    wanted_set: str | None
    previous_set: str | None
    place: sqlite3.Row | None


def note_heard(database: Database, unit: str, now: float) -> None:
    database.execute(
        "INSERT INTO units (unit, heard) VALUES (?, ?) ON CONFLICT DO UPDATE SET heard = excluded.heard", (unit, now)
    )


def store_status(database: Database, unit: str, status: Status, now: float, replayed: bool) -> None:
    """A retained status is `replayed` each time the station connects, and is no sign of life."""
    database.execute("INSERT INTO units (unit) VALUES (?) ON CONFLICT DO NOTHING", [unit])
    if replayed:
        wake = status.wake.timestamp() if status.wake else None
    else:
        wake = None if status.wake_in is None else now + status.wake_in
    database.execute(
        "UPDATE units SET state = ?, wake = ? + iif(?, -coalesce(clock_error, 0), 0), held = ? WHERE unit = ?",
        (status.state, wake, replayed, status.held, unit),
    )
    if not replayed and status.state != "offline":
        note_heard(database, unit, now)


def store_health(database: Database, unit: str, health: Health, now: float) -> None:
    note_heard(database, unit, now)
    row = database.execute(
        "SELECT json_extract(health, '$.run') AS run, earlier_run FROM units WHERE unit = ?", [unit]
    ).fetchone()
    if row["run"] != health.run:
        # A run that has been replaced never speaks again, unless it is another unit with the same name.
        twin_seen = now if health.run == row["earlier_run"] else None
        database.execute(
            "UPDATE units SET earlier_run = ?, twin_seen = coalesce(?, twin_seen) WHERE unit = ?",
            (row["run"], twin_seen, unit),
        )
    database.execute(
        "UPDATE units SET health = ?, clock_error = ?, wanted_set = nullif(wanted_set, ?) WHERE unit = ?",
        (health.model_dump_json(), health.time.timestamp() - now, health.species_set, unit),
    )
    if health.boot and health.uptime is not None:
        learn_boot(database, unit, health.boot, health.uptime, now)


def health_of(row: sqlite3.Row) -> Health | None:
    return Health.model_validate_json(row["health"]) if row["health"] else None


def is_silent(row: sqlite3.Row, health: Health | None, now: float) -> bool:
    if row["state"] == "sleeping" and row["wake"]:
        return bool(now > row["wake"] + GRACE_SECONDS)
    interval = health.interval if health else USUAL_INTERVAL_SECONDS
    if row["held"] and row["state"] == "online":  # it may send no health until tomorrow
        interval = max(interval, RECENT_SECONDS / 2)
    return row["heard"] is None or bool(now > row["heard"] + 2 * interval + GRACE_SECONDS)


def survey(database: Database, now: float, current_set: str | None) -> list[UnitState]:
    """Every unit, those with problems first."""
    states = []
    for row in database.execute("SELECT * FROM units").fetchall():
        health, unit = health_of(row), row["unit"]
        silent = is_silent(row, health, now)
        problems = ["Silent: check its power and its link."] if silent else []
        problems += _message_problems(database, row, now)
        if health:
            if health.low_power and row["state"] == "offline":
                problems.append("Its last wake ended without a word: it crashed, or lost its power or its link.")
            problems += _health_problems(health, row["clock_error"])
            problems += _bundle_problems(database, row, health, current_set)
        place = database.execute("SELECT * FROM places WHERE unit = ? ORDER BY since DESC LIMIT 1", [unit]).fetchone()
        state = row["state"] or "online"
        states.append(
            UnitState(
                unit,
                row["heard"],
                state,
                row["wake"],
                health,
                silent,
                problems,
                row["wanted_set"],
                row["previous_set"],
                place,
            )
        )
    return sorted(states, key=lambda state: (not state.silent, -len(state.problems), state.name.casefold()))


def _message_problems(database: Database, row: sqlite3.Row, now: float) -> list[str]:
    problems = []
    if row["held"]:
        problems.append(f"Its daily budget is spent: {HELD_WORDS[row['held']]} wait for tomorrow.")
    if now - (row["twin_seen"] or 0) < RECENT_SECONDS:
        problems.append("Two units use this name: provision one of them again under another.")
    if now - (row["newer_seen"] or 0) < RECENT_SECONDS:
        problems.append("It sends a newer format: upgrade this station. The unit keeps those messages until then.")
    query = "SELECT count(*), reason FROM rejects WHERE unit = ? AND received > ?"
    count, reason = database.execute(query, (row["unit"], now - RECENT_SECONDS)).fetchone()
    if count:
        problems.append(f"{count} of its messages were rejected today ({reason}).")
    return problems


def _health_problems(health: Health, clock_error: float) -> list[str]:
    problems = list(health.breakdowns.values())
    if health.disk_free_mb is not None and health.disk_free_mb < LOW_DISK_MEGABYTES:
        problems.append(f"Disk full: {health.disk_free_mb} MB are left.")
    if health.temperature is not None and health.temperature >= HOT_CELSIUS:
        problems.append(f"Hot: {health.temperature:.0f} °C. Give it shade or air.")
    if abs(clock_error) > TOLERANCE_SECONDS:
        problems.append(f"Wrong clock: it said {health.time:%Y-%m-%d %H:%M}. Its live camera's times are mended here.")
    if health.has_gpu and health.backend.startswith("cpu"):
        problems.append("On the CPU by mistake: run wildsign doctor on it.")
    return problems


def _bundle_problems(database: Database, row: sqlite3.Row, health: Health, current_set: str | None) -> list[str]:
    problems = []
    model = database.execute("SELECT model FROM species_sets WHERE id = ?", [current_set]).fetchone()
    if model and health.model and health.model != model[0]:
        problems.append("Old bundle: copy the station's to it. No lesson can reach it until then.")
    elif current_set and health.species_set != current_set and row["wanted_set"] != current_set:
        problems.append("Old bundle: it does not run the station's current species set.")
    if promised := health.false_unknown_rate:
        # Those that a person has confirmed to be strangers were no error.
        visits, unknowns = database.execute(
            """SELECT count(*), total(outcome = 'unknown' AND review IS NULL) FROM (
                SELECT outcome, review, species_set FROM sightings WHERE unit = ? ORDER BY at DESC LIMIT ?
            ) WHERE outcome IN ('known', 'unknown') AND species_set = ?""",
            (row["unit"], RECENT_VISITS, health.species_set),
        ).fetchone()
        if unknowns > 3 * promised * visits and bdtrc(int(unknowns) - 1, visits, promised) < 0.001:
            problems.append(
                f"Far more unknowns than promised: {unknowns:.0f} of its last {visits} visits, not {promised:.0%}. "
                "Look at them for a new species, a moved camera or a dirty lens."
            )
    return problems
