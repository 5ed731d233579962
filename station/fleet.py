"""Which units need a visit, and why."""

from collections import defaultdict
from dataclasses import dataclass

from scipy.special import bdtrc

from station.clocks import TOLERANCE_SECONDS
from station.store import lessons, orders, times, units
from station.store.database import Database, Row, fact
from wildsign.bundle import Bundle
from wildsign.messages import HELD_WORDS, Health

GRACE_SECONDS = 600
USUAL_INTERVAL_SECONDS = 900
LOW_DISK_MEGABYTES = 200
HOT_CELSIUS = 85  # an Orin throttles from about 99
RECENT_SECONDS = 86400
WEEK_SECONDS = 7 * 86400
RECENT_VISITS = 50


@dataclass(frozen=True)
class UnitState:
    row: Row
    health: Health | None
    silent: bool
    problems: list[str]
    erasures: int  # that it has yet to carry out

    @property
    def name(self) -> str:
        return str(self.row["unit"])

    def problems_of(self, camera: str) -> list[str]:
        """Without the faults of its other cameras."""
        found = self.health.breakdowns if self.health else {}
        others = {text for name, text in found.items() if name.startswith("camera ") and name != f"camera {camera}"}
        return [problem for problem in self.problems if problem not in others]


def health_of(row: Row | None) -> Health | None:
    return Health.model_validate_json(row["health"]) if row and row["health"] else None


def is_silent(row: Row, health: Health | None, now: float) -> bool:
    if row["retired"]:
        return False
    if row["state"] == "sleeping" and row["wake"]:
        return bool(now > row["wake"] + GRACE_SECONDS)
    interval = health.interval if health else USUAL_INTERVAL_SECONDS
    if row["held"] and row["state"] == "online":  # it may send no health until tomorrow
        interval = max(interval, RECENT_SECONDS / 2)
    return row["heard"] is None or bool(now > row["heard"] + 2 * interval + GRACE_SECONDS)


def survey(database: Database, now: float, bundle: Bundle | None) -> list[UnitState]:
    """Every unit: those with problems first, and retired ones last."""
    found, erasures, states = _found_by_the_station(database, now), orders.open_erasures(database), []
    restored = fact(database, "restored from")
    for row in units.every(database):
        health, unit = health_of(row), row["unit"]
        silent = is_silent(row, health, now)
        problems = ["Silent: check its power and its link."] if silent else []
        problems += _message_problems(row, now) + found[unit]
        if health:
            if health.low_power and row["state"] == "offline":
                problems.append("Its last wake ended without a word: it crashed, or lost its power or its link.")
            if restored and not health.bundle:
                problems.append(
                    "The station was restored from a backup, and this unit is too old to send what it lacks."
                )
            problems += _health_problems(health, row["clock_error"]) + _bundle_problems(database, unit, health, bundle)
        states.append(UnitState(row, health, silent, [] if row["retired"] else problems, erasures.get(unit, 0)))
    return sorted(states, key=lambda state: (bool(state.row["retired"]), not state.silent, -len(state.problems)))


def _found_by_the_station(database: Database, now: float) -> dict[str, list[str]]:
    found = defaultdict(list)
    for unit, row in units.rejects_since(database, now - RECENT_SECONDS).items():
        found[unit].append(f"{row['count']} of its messages were rejected today ({row['reason']}).")
    for row in times.adrift_by_camera(database):
        if now - row["received"] < WEEK_SECONDS:
            found[row["unit"]].append(
                f"{row['camera'] or 'Its camera'} gave {row['count']} sighting{'s' * (row['count'] > 1)} a wrong time: "
                "enter the true one under Deployments."
            )
    return found


def _message_problems(row: Row, now: float) -> list[str]:
    problems = []
    if row["held"]:
        problems.append(f"Its daily budget is spent: {HELD_WORDS[row['held']]} wait for tomorrow.")
    if now - (row["twin_seen"] or 0) < WEEK_SECONDS:  # the longest between two wakes
        problems.append("Two units use this name: provision one of them again under another.")
    if now - (row["newer_seen"] or 0) < RECENT_SECONDS:
        problems.append("It sends a newer format: upgrade this station. The unit keeps those messages until then.")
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


def _bundle_problems(database: Database, unit: str, health: Health, bundle: Bundle | None) -> list[str]:
    problems = []
    if bundle and health.model and health.bundle != bundle.species.id:
        problems.append("Another bundle: copy the station's to it, or its own to the station. No lesson can reach it.")
    elif bundle and health.bundle and not lessons.is_ours(database, health.species_set):
        problems.append("It runs a lesson that this station does not have: send it one under Species.")
    if promised := health.false_unknown_rate:
        visits, unknowns = units.recent_unknowns(database, unit, health.species_set, RECENT_VISITS)
        if unknowns > 3 * promised * visits and bdtrc(unknowns - 1, visits, promised) < 0.001:
            problems.append(
                f"Far more unknowns than promised: {unknowns} of its last {visits} visits, not {promised:.0%}. "
                "Look at them for a new species, a moved camera or a dirty lens."
            )
    return problems
