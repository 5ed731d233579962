"""Notifications through Apprise. Each is queued in the commit that stores its sighting, and retried from there."""

import logging
import sqlite3
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import apprise

from station import fleet, sightings
from station.database import Database, connect
from station.privacy import PRIVATE, may_leave
from station.settings import Rule, StationSettings, digest
from wildsign.errors import WildsignError
from wildsign.link import back_off
from wildsign.messages import Alert, Health

PICTURE_WAIT_SECONDS = 20  # a picture follows its alert
FIRST_RETRY_SECONDS = 5
LONGEST_RETRY_SECONDS = 1800
SILENCE_CHECK_SECONDS = 30

log = logging.getLogger(__name__)


def check_rules(rules: Sequence[Rule]) -> None:
    logging.getLogger("apprise").setLevel(logging.CRITICAL)  # it logs URLs, which hold secrets
    for number, rule in enumerate(rules, 1):
        if not all(apprise.Apprise().add(url) for url in rule.urls):
            raise WildsignError(f"Notification rule {number} has a URL that Apprise does not know: correct it.")


def queue_sighting(database: Database, rules: Sequence[Rule], alert: Alert) -> None:
    for rule in rules:
        if not rule.covers(alert.unit, alert.outcome, alert.species):
            continue
        row = sightings.find(database, alert.id)
        assert row
        # By the visits' own times, so that a backlog notifies as it would have when live.
        if _has_cooled(database, rule, alert.unit, alert.species or alert.outcome, row["at"]):
            _queue(database, rule, *_wording(row), alert.id if rule.pictures else None)


def queue_breakdowns(database: Database, rules: Sequence[Rule], unit: str, health: Health, now: float) -> None:
    """Those that its last health did not have."""
    row = database.execute("SELECT health FROM units WHERE unit = ?", [unit]).fetchone()
    known = before.breakdowns if row and (before := fleet.health_of(row)) else {}
    for rule in (rule for rule in rules if rule.silent_units and rule.covers_unit(unit)):
        new = [
            text
            for name, text in health.breakdowns.items()
            if name not in known and _has_cooled(database, rule, unit, name, now)
        ]
        if new:
            _queue(database, rule, f"{unit} needs attention", "\n".join(new))


def _has_cooled(database: Database, rule: Rule, unit: str, subject: str, at: float) -> bool:
    key = (rule.key, unit, subject)
    last = database.execute("SELECT at FROM cooldowns WHERE (rule, unit, label) = (?, ?, ?)", key).fetchone()
    if last and abs(at - last["at"]) < 60 * rule.cooldown_minutes:
        return False
    database.execute("INSERT OR REPLACE INTO cooldowns VALUES (?, ?, ?, ?)", (*key, at))
    return True


def review_and_notify(database: Database, rules: Sequence[Rule], before: sqlite3.Row, label: str) -> None:
    """Store a person's label, and send the picture that had to wait until someone had looked at it."""
    was_held = not may_leave(database, before)
    sightings.review(database, before["id"], label)
    after = sightings.find(database, before["id"])
    if after and after["pictured"] and may_leave(database, after) and was_held:
        for rule in rules:
            if rule.pictures and rule.covers(after["unit"], after["outcome"], after["species"]):
                _queue(database, rule, *_wording(after), after["id"])


def _wording(row: sqlite3.Row) -> tuple[str, str]:
    what = row["review"] or sightings.verdict_text(row["outcome"], row["species"], row["nearest"])
    what = f"{row['count']} x {what}" if (row["count"] or 0) > 1 else what
    when = (
        "a time not known"
        if row["clock"] == "wrong"
        else f"{sightings.local_time(row['at'], row['utc_offset']):%Y-%m-%d %H:%M}"
    )
    where = f"{row['unit']} {row['camera']}".strip()
    return (f"{what} at {where}", f"{what} at {where}, {when}{' (arrived late)' if sightings.is_late(row) else ''}")


def _queue(database: Database, rule: Rule, title: str, body: str, sighting: str | None = None) -> None:
    database.executemany(
        "INSERT INTO notices (target, title, body, sighting) VALUES (?, ?, ?, ?)",
        [(digest(url), title, body, sighting) for url in rule.urls],
    )


def queue_silences(database: Database, rules: Sequence[Rule], now: float) -> None:
    for row in database.execute("SELECT * FROM units WHERE heard IS NOT told_silent").fetchall():
        if fleet.is_silent(row, fleet.health_of(row), now):
            database.execute("UPDATE units SET told_silent = ? WHERE unit = ?", (row["heard"], row["unit"]))
            for rule in rules:
                if rule.silent_units and rule.covers_unit(row["unit"]):
                    hours = (now - row["heard"]) / 3600
                    _queue(
                        database, rule, f"{row['unit']} is silent", f"Nothing from {row['unit']} for {hours:.1f} hours."
                    )


def send_due(database: Database, rules: Sequence[Rule], now: float) -> None:
    urls = {digest(url): url for rule in rules for url in rule.urls}
    with_pictures = {digest(url) for rule in rules if rule.pictures for url in rule.urls}
    failed: set[str] = set()
    for notice in database.execute(
        "SELECT * FROM notices WHERE due <= ? ORDER BY due, number LIMIT 100", [now]
    ).fetchall():
        target, jpeg = notice["target"], None
        row = sightings.find(database, notice["sighting"]) if target in with_pictures else None
        if row and not row["pictured"] and row["label"] not in PRIVATE and now - row["received"] < PICTURE_WAIT_SECONDS:
            continue
        if row and may_leave(database, row):
            jpeg = sightings.picture_of(database, row["id"])
        done = target not in urls or (target not in failed and _deliver(urls[target], notice, jpeg))
        with database:
            if done:
                database.execute("DELETE FROM notices WHERE number = ?", [notice["number"]])
            else:
                failed.add(target)
                due = now + back_off(notice["failures"], FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS)
                database.execute(
                    "UPDATE notices SET failures = failures + 1, due = ? WHERE number = ?", (due, notice["number"])
                )


def _deliver(url: str, notice: sqlite3.Row, jpeg: bytes | None) -> bool:
    sender = apprise.Apprise(url)
    with tempfile.TemporaryDirectory() as folder:
        attachment = Path(folder, "sighting.jpg")
        attachment.write_bytes(jpeg or b"")
        attach = str(attachment) if jpeg else None
        sent = sender.notify(notice["body"], notice["title"], body_format=apprise.NotifyFormat.TEXT, attach=attach)
    if not sent:
        log.warning("A notification to %s:// failed, and will be tried again.", url.partition(":")[0])
    return bool(sent)


def keep_notifying(settings: StationSettings, stop: threading.Event) -> None:
    # After the station's own absence every unit looks silent, so each gets time to speak first.
    check_at = time.time() + fleet.GRACE_SECONDS
    with closing(connect(settings.state)) as database:
        while not stop.wait(1):
            try:
                if (now := time.time()) >= check_at:
                    check_at = now + SILENCE_CHECK_SECONDS
                    with database:
                        queue_silences(database, settings.notify, now)
                send_due(database, settings.notify, now)
            except (sqlite3.OperationalError, OSError) as error:
                log.error("Notifications are held up: %s", error)
