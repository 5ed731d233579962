"""The station's web application: pages rendered here, with no outside assets."""

import time

from flask import Flask, g, render_template
from werkzeug.exceptions import HTTPException

from station import sightings
from station.context import Station
from station.guard import guard
from station.pages import pages
from station.teaching_pages import teaching
from wildsign.errors import WildsignError

MAX_REQUEST_BYTES = 100_000


def create_app(station: Station) -> Flask:
    app = Flask("station")
    app.extensions["station"] = station
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    guard(app, station.settings.password)
    app.register_blueprint(pages)
    app.register_blueprint(teaching)
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.jinja_env.globals.update(
        link=station.link,
        local_time=sightings.local_time,
        boxes_in_picture=sightings.boxes_in_picture,
        is_late=sightings.is_late,
        verdict_text=sightings.verdict_text,
    )
    app.jinja_env.filters.update(from_now=from_now, percent=lambda share: f"{share:.0%}")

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

    return app


def from_now(at: float) -> str:
    seconds = at - time.time()
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if count := int(abs(seconds) // length):
            span = f"{count} {unit}{'s' * (count > 1)}"
            return f"in {span}" if seconds > 0 else f"{span} ago"
    return "in a moment" if seconds > 0 else "just now"
