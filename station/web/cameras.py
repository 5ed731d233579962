"""Units, and each camera's deployments, spells out of action and clock corrections."""

import time
from collections.abc import Callable
from datetime import tzinfo

from flask import Blueprint, abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from station import clocks, fleet
from station.clocks import CAMERA_TOLERANCE_SECONDS
from station.deployments import Deployment, deployments
from station.proposals import propose
from station.store import deployments as records
from station.store import times, units
from station.store.database import writing
from station.store.deployments import Camera, Entry
from station.web import forms
from station.web.context import database, station
from wildsign.errors import WildsignError
from wildsign.labels import checked_name

pages = Blueprint("cameras", __name__)


@pages.get("/units")
def unit_list() -> str:
    return render_template("units.html", units=fleet.survey(database(), time.time(), station().bundle))


@pages.post("/units/<unit>/retire")
def retire(unit: str) -> ResponseReturnValue:
    with database():
        units.retire(database(), unit, None if "undo" in request.form else time.time())
    return redirect(url_for(".unit_list", _anchor=unit), 303)


@pages.get("/deployments")
def deployment_list() -> str:
    adrift = {(row["unit"], row["camera"]): row["count"] for row in times.adrift_by_camera(database())}
    unit = request.args.get("unit")
    places = [place for place in deployments(database()) if unit in (None, place.camera.unit)]
    return render_template(
        "deployments.html", places=places, adrift=adrift, outside=records.outside_by_camera(database())
    )


def _camera() -> tuple[Camera, list[Deployment]]:
    named = Camera(request.args.get("unit", ""), request.args.get("camera", ""))
    return named, deployments(database(), named) or abort(404)


@pages.get("/deployments/camera")
def camera(problem: str = "") -> str:
    named, places = _camera()
    effort = records.effort_of(database(), named)
    return render_template(
        "camera.html",
        camera=named,
        places=places,
        zone=places[-1].zone,
        joined=[row for row in records.rows(database(), named) if row["joined"]],
        outages=records.outages(database(), named),
        outside=records.outside_by_camera(database()).get(named),
        corrections=times.corrections_of(database(), *named),
        adrift=list(clocks.runs_adrift(database(), *named)),
        ahead=[
            one for one in effort if one["duration"] > one["watched"] or (one["by_wakes"] and one["clock"] == "wrong")
        ],
        problem=problem,
    )


@pages.post("/deployments/camera")
def change() -> ResponseReturnValue:
    try:
        with writing(database()):
            named, places = _camera()
            action, _, number = request.form.get("do", "").partition(" ")
            (_CHANGES.get(action) or abort(400))(named, places, forms.whole_number(number or "0", 0, 2**53, "A record"))
            propose(database(), named)
    except WildsignError as error:
        return camera(str(error)), 400
    return redirect(url_for(".camera", unit=named.unit, camera=named.name), 303)


def _span(zone: tzinfo) -> tuple[float | None, float | None]:
    typed = (forms.moment(request.form.get(name, ""), zone, name == "ends") for name in ("starts", "ends"))
    starts, ends = (one.timestamp() if one else None for one in typed)
    if max(starts or 0, ends or 0) > time.time() + CAMERA_TOLERANCE_SECONDS:
        raise WildsignError("That date has not come yet: enter it once it has.")
    if starts and ends and ends <= starts:
        raise WildsignError("The end is not after the start: check both.")
    return starts, ends


def _entry(zone: tzinfo) -> Entry:
    form = request.form
    latitude, longitude = forms.position(form.get("latitude", ""), form.get("longitude", "")) or (None, None)
    return Entry(checked_name(form.get("place", "").strip()) or None, latitude, longitude, *_span(zone))


def _edit(_: Camera, places: list[Deployment], number: int) -> None:
    index = next((index for index, place in enumerate(places) if place.number == number), None)
    if index is None:
        raise WildsignError("That deployment has been joined to another since this page was shown.")
    entry = _entry(places[index].zone)
    opens = entry.starts or places[index].record["since"]
    before, after = places[:index][-1:], places[index + 1 :][:1]
    if any(opens <= one.record["opens"] for one in before) or any(opens >= one.record["opens"] for one in after):
        raise WildsignError("It must start after the deployment before it, and before the next: change those first.")
    if entry.ends and entry.ends <= opens:
        raise WildsignError("The end is before this deployment began: check it.")
    if entry.ends and any(entry.ends > one.record["opens"] + 60 for one in after):
        raise WildsignError("It must end before the next deployment begins: change that one's start, or join them.")
    records.enter(database(), number, entry)


def _move(named: Camera, places: list[Deployment], _: int) -> None:
    entry = _entry(places[-1].zone)
    if not entry.starts or entry.latitude is None:
        raise WildsignError("A move needs its date and the new position.")
    if entry.starts <= places[0].record["opens"] or any(entry.starts == place.record["opens"] for place in places):
        raise WildsignError("A deployment starts then or later already: edit that one.")
    records.enter(database(), records.add(database(), named, "entered", entry.starts), entry)


def _add_outage(named: Camera, places: list[Deployment], _: int) -> None:
    starts, ends = _span(places[-1].zone)
    if not (starts and ends):
        raise WildsignError("A spell out of action needs its start and its end.")
    records.add_outage(database(), named, starts, ends, checked_name(request.form.get("reason", "").strip()))


_CHANGES: dict[str, Callable[[Camera, list[Deployment], int], None]] = {
    "edit": _edit,
    "move": _move,
    "join": lambda named, _, number: records.join(database(), named, number, True),
    "part": lambda named, _, number: records.join(database(), named, number, False),
    "outage": _add_outage,
    "remove-outage": lambda named, _, number: records.remove_outage(database(), named, number),
    "end-correction": lambda named, _, number: times.end_correction(database(), *named, number),
    "undo-correction": lambda named, _, number: times.undo_correction(database(), *named, number),
}
