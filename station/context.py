"""What every page can reach while it serves a request."""

from dataclasses import dataclass

from flask import current_app, g

from station.database import Database, connect
from station.lessons import Lessons
from station.settings import StationSettings
from wildsign.link import Link


@dataclass(frozen=True)
class Station:
    settings: StationSettings
    lessons: Lessons | None = None
    link: Link | None = None


def station() -> Station:
    found: Station = current_app.extensions["station"]
    return found


def database() -> Database:
    if "database" not in g:
        g.database = connect(station().settings.state)
    found: Database = g.database
    return found
