"""Notifications. Each is queued in the commit that stores its sighting, and retried from there."""

import json
import logging
from collections.abc import Sequence

from station import fleet
from station.clocks import local_time
from station.outlets import earthranger, services
from station.outlets.privacy import PRIVATE, may_leave
from station.outlets.reports import is_late
from station.settings import Rule, digest
from station.store import notices, sightings, units
from station.store.database import Database, Row
from wildsign.errors import WildsignError
from wildsign.link import back_off
from wildsign.messages import Alert, Health

PICTURE_WAIT_SECONDS = 20  # a picture follows its alert
FIRST_RETRY_SECONDS = 5
LONGEST_RETRY_SECONDS = 1800


def check_rules(rules: Sequence[Rule]) -> None:
    logging.getLogger("apprise").setLevel(logging.CRITICAL)  # it logs URLs, which hold secrets
    for number, rule in enumerate(rules, 1):
        for problem in filter(None, map(services.problem_with, rule.urls)):
            raise WildsignError(f"Notification rule {number} has a URL {problem}.")


def verdict_text(outcome: str, species: str | None, nearest: str | None) -> str:
    return f"unknown, nearest to {nearest}" if outcome == "unknown" and nearest else species or outcome


def queue_sighting(database: Database, rules: Sequence[Rule], alert: Alert) -> None:
    row = sightings.find(database, alert.id) if rules else None
    for rule in rules:
        if row and _covers(rule, row):
            # By the visits' own times, so that a backlog notifies as it would have when live.
            subject, seconds = alert.species or alert.outcome, 60 * rule.cooldown_minutes
            if notices.has_cooled(database, rule.key, alert.unit, subject, row["at"], seconds):
                _queue(database, rule, row)


def queue_freed_picture(database: Database, rules: Sequence[Rule], row: Row) -> None:
    """It had to wait until someone had looked at it."""
    for rule in rules:
        if rule.pictures and _covers(rule, row):
            _queue(database, rule, row)


def _covers(rule: Rule, row: Row) -> bool:
    """By the unit's name for the species, or by the one that it has been given since."""
    return any(
        rule.covers(row["unit"], row["outcome"], name) for name in (row["species"], row["species"] and row["label"])
    )


def _queue(database: Database, rule: Rule, row: Row) -> None:
    is_named = row["review"] or row["species"]
    what = row["label"] if is_named else verdict_text(row["outcome"], None, row["nearest"])
    what = f"{row['best_count']} x {what}" if (row["best_count"] or 0) > 1 else what
    when = (
        "a time not known" if row["clock"] == "wrong" else f"{local_time(row['at'], row['utc_offset']):%Y-%m-%d %H:%M}"
    )
    title = f"{what} at {row['unit']} {row['camera']}".strip()
    targets = [*map(digest, rule.urls), *([rule.earthranger.key] if rule.earthranger else [])]
    notices.add(
        database, targets, title, f"{title}, {when}{' (arrived late)' * is_late(row)}", row["id"], rule.pictures
    )


def queue_breakdowns(database: Database, rules: Sequence[Rule], unit: str, health: Health, now: float) -> None:
    """Those that its last health did not have."""
    for rule in (rule for rule in rules if rule.silent_units and rule.covers_unit(unit)):
        known = before.breakdowns if (before := fleet.health_of(units.find(database, unit))) else {}
        new = [
            text
            for name, text in health.breakdowns.items()
            if name not in known and notices.has_cooled(database, rule.key, unit, name, now, 60 * rule.cooldown_minutes)
        ]
        if new:
            notices.add(database, map(digest, rule.urls), f"{unit} needs attention", "\n".join(new), None, False)


def queue_silences(database: Database, rules: Sequence[Rule], now: float) -> None:
    with database:
        for row in units.every(database):
            if row["heard"] != row["told_silent"] and fleet.is_silent(row, fleet.health_of(row), now):
                unit, hours = row["unit"], (now - row["heard"]) / 3600
                units.note_silence_told(database, unit)
                urls = [url for rule in rules if rule.silent_units and rule.covers_unit(unit) for url in rule.urls]
                body = f"Nothing from {unit} for {hours:.1f} hours."
                notices.add(database, map(digest, urls), f"{unit} is silent", body, None, False)


def send_due(database: Database, rules: Sequence[Rule], now: float) -> None:
    urls = {digest(url): url for rule in rules for url in rule.urls}
    sites = {rule.earthranger.key: rule.earthranger for rule in rules if rule.earthranger}
    with_pictures = {digest(url) for rule in rules if rule.pictures for url in rule.urls}
    with_pictures |= {rule.earthranger.key for rule in rules if rule.pictures and rule.earthranger}
    down: set[str] = set()
    for notice in notices.due(database, now):
        target, jpeg, reached = notice["target"], None, set(json.loads(notice["reached"]))
        row = sightings.find(database, notice["sighting"])
        if row and notice["pictured"] and target in with_pictures:
            if not row["pictured"] and row["label"] not in PRIVATE and now - row["received"] < PICTURE_WAIT_SECONDS:
                continue
            jpeg = sightings.picture_of(database, row["id"]) if may_leave(database, row) else None
        if target in down:
            done = False
        elif target in urls:
            done = services.deliver(urls[target], notice["title"], notice["body"], jpeg, reached)
        else:
            done = not (row and target in sites) or earthranger.deliver(
                database, sites[target], notice["title"], row, jpeg
            )
        with database:
            if done:
                notices.remove(database, notice["number"])
            else:
                # One recipient's fault must not hold back the others, nor one refused notice the rest.
                down |= set() if reached or notice["failures"] else {target}
                due = now + back_off(notice["failures"], FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS)
                notices.postpone(database, notice["number"], due, reached)
