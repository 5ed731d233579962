"""The station's web application: pages rendered here, with no outside assets."""

import sqlite3
import time

from flask import Flask, g, render_template
from werkzeug.exceptions import HTTPException

from station.clocks import camera_time, local_time
from station.outlets.notices import verdict_text
from station.outlets.reports import boxes_in_picture, is_late
from station.web import cameras, reviewing, season, sightings, teaching
from station.web.context import Station, warnings
from station.web.guard import guard
from wildsign.errors import WildsignError
from wildsign.labels import EMPTY

MAX_REQUEST_BYTES = 100_000


def create_app(station: Station) -> Flask:
    app = Flask(__name__)
    app.extensions["station"] = station
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    guard(app, station.settings.password)
    for module in (sightings, reviewing, cameras, season, teaching):
        app.register_blueprint(module.pages)
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    helpers = (warnings, local_time, camera_time, boxes_in_picture, is_late, verdict_text, reviewing.stamp_of)
    app.jinja_env.globals.update({helper.__name__: helper for helper in helpers})
    app.jinja_env.filters.update(from_now=from_now, percent="{:.0%}".format, spoken=spoken, counted=counted)

    @app.teardown_appcontext
    def close_database(_: BaseException | None) -> None:
        if "database" in g:
            g.database.close()

    @app.errorhandler(WildsignError)
    def explain(error: WildsignError) -> tuple[str, int]:
        return render_template("problem.html", text=str(error)), 400

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> tuple[str, int]:
        return render_template("problem.html", text=error.description), error.code or 500

    @app.errorhandler(OSError)
    @app.errorhandler(sqlite3.OperationalError)
    def blame_the_disk(error: Exception) -> tuple[str, int]:
        text = f"The station could not do that ({error}): check its free space, and try again."
        return render_template("problem.html", text=text), 507

    return app


def spoken(label: str) -> str:
    return "nothing" if label == EMPTY else label.replace("_", " ")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def from_now(at: float) -> str:
    seconds = at - time.time()
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if count := int(abs(seconds) // length):
            return f"in {counted(count, unit)}" if seconds > 0 else f"{counted(count, unit)} ago"
    return "in a moment" if seconds > 0 else "just now"
