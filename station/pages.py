"""Sightings, units, charts and downloads."""

import shutil
import tempfile
import time
from datetime import date
from pathlib import Path

from flask import Blueprint, abort, jsonify, redirect, render_template, request, send_file, url_for
from flask.typing import ResponseReturnValue

from station import charts, fleet, sightings
from station.context import database, station
from station.deployments import place_unit
from station.exports import FILE_NAMES, write_report
from station.notices import review_and_notify
from wildsign.errors import WildsignError

PAGE = 48
MAX_LIMIT = 10_000
CHART_DAYS = (7, 30, 90)

pages = Blueprint("pages", __name__)


def _filter() -> sightings.Filter:
    given = request.args
    try:
        first, last = (date.fromisoformat(given[name]) if given.get(name) else None for name in ("from", "to"))
        before = int(given["before"][:15]) if given.get("before") else None
    except ValueError:
        raise WildsignError("Dates look like 2026-03-31, and `before` is a sighting's number.") from None
    return sightings.Filter(given.get("unit", ""), given.get("label", ""), first, last, before)


def _unit_names() -> list[str]:
    return [row["unit"] for row in database().execute("SELECT unit FROM units ORDER BY unit COLLATE NOCASE")]


@pages.get("/")
def index() -> str:
    wanted = _filter()
    rows = sightings.newest(database(), PAGE + 1, wanted)
    kept = {name: value for name in ("unit", "label", "from", "to") if (value := request.args.get(name))}
    older = url_for(".index", **kept, before=rows[PAGE - 1]["number"]) if len(rows) > PAGE else None  # type: ignore[arg-type]
    labels = sightings.known_labels(database())
    return render_template(
        "sightings.html", rows=rows[:PAGE], older=older, filtered=bool(kept), units=_unit_names(), labels=labels
    )


@pages.get("/api/sightings")
def api_sightings() -> ResponseReturnValue:
    limit = request.args.get("limit", "100")
    try:
        if not (limit.isdecimal() and len(limit) < 10 and int(limit) <= MAX_LIMIT):
            raise WildsignError(f"limit must be a whole number up to {MAX_LIMIT}: page on with `before`.")
        return jsonify(
            sightings=[sightings.as_json(row) for row in sightings.newest(database(), int(limit), _filter())]
        )
    except WildsignError as error:
        return jsonify(error=str(error)), 400


@pages.get("/pictures/<sighting_id>")
def picture(sighting_id: str) -> ResponseReturnValue:
    jpeg = sightings.picture_of(database(), sighting_id) or abort(404)
    return jpeg, {"Content-Type": "image/jpeg", "Cache-Control": "private, max-age=86400"}


@pages.post("/sightings/<sighting_id>/review")
def review(sighting_id: str) -> ResponseReturnValue:
    before = sightings.find(database(), sighting_id) or abort(404)
    with database():
        label = sightings.spelt(database(), request.form["label"])
        review_and_notify(database(), station().settings.notify, before, label)
    return redirect(f"{url_for('.index')}?{request.query_string.decode('latin-1')}#s{before['number']}", 303)


@pages.get("/units")
def units() -> str:
    lessons = station().lessons
    current = lessons.current_id(database()) if lessons else None
    return render_template("units.html", units=fleet.survey(database(), time.time(), current))


@pages.post("/units/<unit>/place")
def place(unit: str) -> ResponseReturnValue:
    try:
        latitude, longitude = (float(request.form[name].replace(",", ".")) for name in ("latitude", "longitude"))
    except ValueError:
        latitude = longitude = float("nan")
    if not (abs(latitude) <= 90 and abs(longitude) <= 180):
        raise WildsignError("Give the position in decimal degrees, such as -1.2921 and 36.8219.")
    if unit not in _unit_names():
        abort(404)
    with database():
        place_unit(database(), unit, latitude, longitude, time.time(), by_hand=True)
    return redirect(url_for(".units", _anchor=unit), 303)


@pages.get("/charts")
def activity() -> str:
    asked = request.args.get("days", type=int)
    length = asked if asked in CHART_DAYS else 30
    days, labels = charts.activity(database(), request.args.get("unit", ""), length)
    return render_template(
        "charts.html", days=days, labels=labels, units=_unit_names(), length=length, lengths=CHART_DAYS
    )


@pages.get("/reports")
def reports() -> str:
    return render_template("reports.html")


@pages.get("/reports/<kind>")
def download(kind: str) -> ResponseReturnValue:
    if kind not in FILE_NAMES:
        abort(404)
    settings = station().settings
    with tempfile.TemporaryDirectory(dir=settings.state) as folder:
        path = Path(folder, FILE_NAMES[kind])
        write_report(settings.state, kind, path, settings.project)
        if path.is_dir():
            path = Path(shutil.make_archive(str(path), "zip", path))
        # The open file outlives its folder.
        return send_file(path.open("rb"), as_attachment=True, download_name=path.name)
