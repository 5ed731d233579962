"""What every page can reach while it serves a request."""

import shutil
import sqlite3
import time
from contextlib import suppress

from flask import current_app, g

from station.fleet import LOW_DISK_MEGABYTES
from station.receiver import Receiver
from station.settings import StationSettings
from station.store import notices
from station.store.database import Database, connect
from station.teaching.lessons import Teacher, rules_of
from station.teaching.unknowns import Inbox
from station.web.maps import read_boundary

NOTICED_FAILURES = 4


class Station:
    def __init__(self, settings: StationSettings, receiver: Receiver, teacher: Teacher | None) -> None:
        self.settings, self.receiver, self.teacher = settings, receiver, teacher
        self.bundle = teacher.bundle if teacher else None
        self.inbox = Inbox(teacher) if teacher else None
        self.boundary = read_boundary(settings.boundary) if settings.boundary else []


def station() -> Station:
    found: Station = current_app.extensions["station"]
    return found


def database() -> Database:
    if "database" not in g:
        g.database = connect(station().settings.state)
    found: Database = g.database
    return found


def warnings() -> list[tuple[str, str]]:
    """For the top of every page, each with its style."""
    receiver, teacher, faults, notes = station().receiver, station().teacher, [], []
    if receiver.link.problem:
        faults.append(f"No link to the broker at {receiver.link.address}: {receiver.link.problem}.")
    if (free := shutil.disk_usage(station().settings.state).free // 1_000_000) < LOW_DISK_MEGABYTES:
        faults.append(f"The station's disk is {'nearly ' * bool(free)}full: {free} MB are left.")
    faults += [receiver.fault] if receiver.fault else []
    faults = [" ".join([*faults, "Units keep whatever it cannot take."])] if faults else []
    if time.time() < receiver.behind_until:
        faults.append("The station's own clock has gone back: set it. The units' times are trusted meanwhile.")
    with suppress(sqlite3.Error):  # this page may be about to say that the database has failed
        if failing := notices.failing(database(), NOTICED_FAILURES):
            faults.append(f"Notifications keep failing, and {failing} wait: the station's log names the service.")
        if teacher and (text := rules_of(teacher.current(database())).not_promised):
            notes.append(text)
    return [*(("warning", text) for text in faults), *(("note", text) for text in notes)]
