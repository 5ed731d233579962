"""The list of sightings, each one's own page, and their pictures."""

import json
import time
from dataclasses import replace

from flask import Blueprint, abort, jsonify, make_response, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from station import clocks
from station.deployments import Deployment, deployments
from station.fleet import health_of
from station.outlets.reports import as_json
from station.proposals import propose
from station.store import orders, sightings, tallies, units
from station.store.database import Row, wipe_log, writing
from station.store.deployments import Camera
from station.web import forms
from station.web.context import database
from station.web.reviewing import species_names
from wildsign.errors import WildsignError
from wildsign.images import DamagedPhotoError, read_image, to_jpeg
from wildsign.labels import PERSON, VEHICLE

PAGE = 100
MAX_LIMIT = 10_000
_PICTURE = {"Content-Type": "image/jpeg", "Cache-Control": "private, no-cache"}  # it may be erased or replaced

pages = Blueprint("sightings", __name__)


def _sighting(sighting_id: str) -> Row:
    return sightings.find(database(), sighting_id) or abort(404)


def _place_of(row: Row) -> Deployment:
    places = deployments(database(), Camera(row["unit"], row["camera"]))
    return next((place for place in places if place.number == row["deployment"]), places[-1])


@pages.get("/")
def index() -> str:
    wanted, last = forms.wanted(), sightings.last_number(database())
    rows = sightings.newest(database(), PAGE + 1, wanted)
    kept = {name: value for name in ("unit", "label", "from", "to") if (value := request.args.get(name))}
    return render_template(
        "sightings.html",
        rows=rows[:PAGE],
        older=rows[PAGE - 1]["number"] if len(rows) > PAGE else None,
        kept=kept,
        last=last,
        total=tallies.listed(database(), wanted),
        units=units.names(database()),
        labels=tallies.labels_in_use(database()),
        names=species_names(),
    )


@pages.get("/cards")
def cards() -> str:
    """Those that a page shows, as they are now, and how many it lacks."""
    given = request.args
    numbers = [forms.whole_number(one, 0, 2**53, "A sighting") for one in given.get("shown", "").split()[: 5 * PAGE]]
    newer = 0
    if "last" in given:
        last = forms.whole_number(given["last"], 0, 2**53, "`last`")
        newer = len(sightings.newest(database(), PAGE, replace(forms.wanted(), before=None, after=last)))
    return render_template("cards.html", rows=sightings.numbered(database(), numbers), newer=newer, most=PAGE)


@pages.get("/api/sightings")
def api_sightings() -> ResponseReturnValue:
    try:
        limit = forms.whole_number(request.args.get("limit", "100"), 0, MAX_LIMIT, "`limit`")
        return jsonify(sightings=[as_json(row) for row in sightings.newest(database(), limit, forms.wanted())])
    except WildsignError as error:
        return jsonify(error=str(error)), 400


@pages.get("/pictures/<sighting_id>")
def picture(sighting_id: str) -> ResponseReturnValue:
    response = make_response(sightings.picture_of(database(), sighting_id) or abort(404), _PICTURE)
    response.add_etag()
    return response.make_conditional(request)


@pages.get("/sightings/<sighting_id>")
def one(sighting_id: str, problem: str = "") -> str:
    row = _sighting(sighting_id)
    unit = units.find(database(), row["unit"])
    details = {
        "order": orders.find(database(), sighting_id),
        "place": _place_of(row),
        "names": species_names(),
        "boxes": json.loads(row["boxes"]),
    }
    return render_template("sighting.html", row=row, unit=unit, health=health_of(unit), problem=problem, **details)


@pages.post("/sightings/<sighting_id>/frame")
def fetch_frame(sighting_id: str) -> ResponseReturnValue:
    with database():
        orders.ask_for_frame(database(), _sighting(sighting_id))
    return redirect(url_for(".one", sighting_id=sighting_id), 303)


@pages.get("/sightings/<sighting_id>/frame")
def frame(sighting_id: str) -> ResponseReturnValue:
    order = orders.find(database(), sighting_id)
    if not order or order["open"] or not order["size"]:
        abort(404)
    content = orders.frame_of(database(), sighting_id)
    try:  # browsers show few of the kinds of file that cameras write
        return content if content.startswith(b"\xff\xd8") else to_jpeg(read_image(content, 4000)), _PICTURE
    except DamagedPhotoError as error:
        raise WildsignError(f"The frame that the unit sent cannot be shown: {error}.") from None


@pages.post("/sightings/<sighting_id>/time")
def correct_time(sighting_id: str) -> ResponseReturnValue:
    try:
        with writing(database()):
            row = _sighting(sighting_id)
            if not (truth := forms.moment(request.form.get("time", ""), _place_of(row).zone)):
                raise WildsignError("Give the true date and time of this sighting.")
            clocks.correct(database(), row, truth, "ongoing" in request.form, time.time())
            propose(database(), Camera(row["unit"], row["camera"]))
    except WildsignError as error:
        return one(sighting_id, str(error)), 400
    return redirect(url_for("cameras.camera", unit=row["unit"], camera=row["camera"]), 303)


@pages.post("/sightings/<sighting_id>/delete")
def delete(sighting_id: str) -> ResponseReturnValue:
    with writing(database()):
        if (row := _sighting(sighting_id))["label"] not in (PERSON, VEHICLE):
            raise WildsignError("Only a sighting of people or vehicles can be deleted: label it so first.")
        orders.erase(database(), row, "delete")
    wipe_log(database())
    return redirect(url_for(".index", deleted=1), 303)
