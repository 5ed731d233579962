"""The inbox of unknowns, the preview of a lesson, and rolling it out or back."""

import json
import sqlite3

from flask import Blueprint, abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from station import fleet, sightings
from station.context import database, station
from station.lessons import School
from station.notices import review_and_notify
from station.rollout import roll_back, roll_out
from wildsign.errors import WildsignError

teaching = Blueprint("teaching", __name__)


def _school() -> School:
    if school := station().school:
        return school
    raise WildsignError("This station has no bundle to teach from: start it with --bundle.")


def _species_set(set_id: str) -> sqlite3.Row:
    return next((row for row in _school().sets(database()) if row["id"] == set_id), None) or abort(404)


def _units() -> list[dict[str, object]]:
    model = _school().bundle.model.id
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
    school = station().school
    if school is None:
        return render_template("unknowns.html", school=None)
    groups, others = school.inbox(database())
    labels = sorted({*sightings.known_labels(database()), *school.bundle.species.rules.names} - {"unknown", "unusable"})
    return render_template("unknowns.html", school=school, groups=groups, others=others, labels=labels)


@teaching.post("/unknowns")
def name_group() -> ResponseReturnValue:
    school, visits = _school(), request.form.getlist("visit")
    label = sightings.spelt(database(), request.form["label"], school.bundle.species.rules.names)
    if "only_label" in request.form:
        with database():
            _label_all(dict.fromkeys(visits, label))
        return redirect(url_for(".inbox"), 303)
    return redirect(url_for(".preview", set_id=school.prepare(database(), visits, label)), 303)


@teaching.get("/species")
def species() -> str:
    school = station().school
    sets = [row for row in school.sets(database()) if row["adopted"]] if school else []
    return render_template("species.html", sets=sets, units=_units() if school else [])


@teaching.get("/species/<set_id>")
def preview(set_id: str) -> str:
    row = _species_set(set_id)
    return render_template("lesson.html", lesson=row, effects=json.loads(row["effects"]), units=_units())


@teaching.post("/species/<set_id>/roll-out")
def send(set_id: str) -> ResponseReturnValue:
    row = _species_set(set_id)
    if not row["adopted"] and row["parent"] != _school().current_id(database()):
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
