"""The inbox of unknowns, the preview of a lesson, and rolling it out or back."""

import json
import sqlite3

from flask import Blueprint, abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from station import fleet, sightings
from station.context import database, station
from station.lessons import Lessons
from station.notices import review_and_notify
from station.rollout import roll_back, roll_out
from wildsign.errors import WildsignError

teaching = Blueprint("teaching", __name__)


def _lessons() -> Lessons:
    if lessons := station().lessons:
        return lessons
    raise WildsignError("This station has no bundle to teach from: start it with --bundle.")


def _species_set(set_id: str) -> sqlite3.Row:
    return next((row for row in _lessons().sets(database()) if row["id"] == set_id), None) or abort(404)


def _units() -> list[dict[str, object]]:
    model = _lessons().bundle.model.id
    rows = database().execute("SELECT * FROM units ORDER BY unit COLLATE NOCASE").fetchall()
    return [
        {
            "name": row["unit"],
            "health": health,
            "wanted": row["wanted_set"],
            "fits": not health or health.model == model,
        }
        for row in rows
        for health in [fleet.health_of(row)]
    ]


def _label_all(labels: dict[str, str]) -> None:
    for sighting_id, label in labels.items():
        if before := sightings.find(database(), sighting_id):
            review_and_notify(database(), station().settings.notify, before, label)


@teaching.get("/unknowns")
def inbox() -> str:
    lessons = station().lessons
    if lessons is None:
        return render_template("unknowns.html", lessons=None)
    groups, others = lessons.inbox(database())
    labels = sorted(
        {*sightings.known_labels(database()), *lessons.bundle.species.rules.names} - {"unknown", "unusable"}
    )
    return render_template("unknowns.html", lessons=lessons, groups=groups, others=others, labels=labels)


@teaching.post("/unknowns")
def name_group() -> ResponseReturnValue:
    lessons, visits = _lessons(), request.form.getlist("visit")
    label = sightings.spelt(database(), request.form["label"], lessons.bundle.species.rules.names)
    if "only_label" in request.form:
        with database():
            _label_all(dict.fromkeys(visits, label))
        return redirect(url_for(".inbox"), 303)
    return redirect(url_for(".preview", set_id=lessons.prepare(database(), visits, label)), 303)


@teaching.get("/species")
def species() -> str:
    lessons = station().lessons
    sets = [row for row in lessons.sets(database()) if row["adopted"]] if lessons else []
    return render_template("species.html", sets=sets, units=_units() if lessons else [])


@teaching.get("/species/<set_id>")
def preview(set_id: str) -> str:
    row = _species_set(set_id)
    return render_template("lesson.html", lesson=row, effects=json.loads(row["effects"]), units=_units())


@teaching.post("/species/<set_id>/roll-out")
def send(set_id: str) -> ResponseReturnValue:
    row = _species_set(set_id)
    if not row["adopted"] and row["parent"] != _lessons().current_id(database()):
        raise WildsignError("Another lesson was rolled out since this one was prepared: name the group again.")
    with database():
        if not row["adopted"]:
            _label_all(
                dict(
                    database().execute("SELECT sighting, label FROM lessons WHERE species_set = ?", [set_id]).fetchall()
                )
            )
        roll_out(database(), set_id, request.form.getlist("unit"))
    return redirect(url_for(".species"), 303)


@teaching.post("/species/<set_id>/roll-back")
def take_back(set_id: str) -> ResponseReturnValue:
    if _species_set(set_id)["parent"]:
        with database():
            roll_back(database(), set_id)
    return redirect(url_for(".species"), 303)
