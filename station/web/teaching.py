"""Unknowns to name, sightings to check, the species that units know, and each lesson's way to them."""

import time

from flask import Blueprint, abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from calibration.teaching import LEAST_NEW_VISITS
from station import fleet
from station.store import lessons, reviews, units
from station.store.database import Row, writing
from station.teaching import checks
from station.teaching.lessons import MAX_NEWS, Teacher, rules_of
from station.web.context import database, station
from station.web.reviewing import species_names, spelt
from wildsign.errors import WildsignError
from wildsign.labels import UNTAUGHT, checked_name

PICTURES_PER_LABEL = 12
NUMBER = "<int(max=9007199254740991):number>"

pages = Blueprint("teaching", __name__)


def _teacher() -> Teacher:
    if teacher := station().teacher:
        return teacher
    raise WildsignError("This station has no bundle to teach from: start it with --bundle.")


def _lesson(number: int) -> Row:
    return _teacher().find(database(), number) or abort(404)


def _to_learn() -> dict[str, object]:
    if not (teacher := station().teacher) or teacher.bundle.model.classes:
        return {}
    edited, reworked = teacher.news(database())
    return {"edited": len(edited), "reworked": reworked, "most": MAX_NEWS}


def _fleet() -> list[dict[str, object]]:
    """Each unit in service, with what it runs."""
    sets, due = lessons.by_species_set(database()), {row["unit"]: row for row in lessons.due(database())}
    names = {species_set: rules_of(row).names for species_set, row in sets.items()}
    return [
        {
            "name": row["unit"],
            "fits": not health or health.bundle == _teacher().bundle.species.id,
            "runs": health and sets.get(health.species_set),
            "knows": health and names.get(health.species_set),
            "due": due.get(row["unit"]),
        }
        for row in units.every(database())
        for health in [fleet.health_of(row)]
        if not row["retired"]
    ]


@pages.get("/unknowns")
def unknowns() -> str:
    groups, others = inbox.groups(database()) if (inbox := station().inbox) else (None, [])
    return render_template("unknowns.html", groups=groups, others=others, names=species_names(), learn=_to_learn())


@pages.get("/checks")
def check() -> str:
    rows, teacher = checks.offer(database(), time.time()), station().teacher
    promised = teacher and teacher.bundle.species.rules.false_unknown_rate
    details = {"names": species_names(), "promised": promised, "learn": _to_learn()}
    return render_template("checks.html", rows=rows, rates=checks.rates(database()), **details)


@pages.post("/checks")
def draw_more() -> ResponseReturnValue:
    if not all(row["review"] for row in checks.offer(database(), time.time())):
        raise WildsignError("Answer all of these first: skipping the hard ones would flatter the rates.")
    checks.offer(database(), time.time(), more=True)
    return redirect(url_for(".check"), 303)


@pages.get("/species")
def species() -> str:
    shared = {"names": species_names(), "renames": reviews.renames(database(), "given"), "learn": _to_learn()}
    if not (teacher := station().teacher):
        return render_template("species.html", lessons=[], **shared)
    adopted = teacher.adopted(database())
    details = {"backlog": teacher.backlog(database()), "least": LEAST_NEW_VISITS, "knows": rules_of(adopted[0]).names}
    return render_template("species.html", lessons=adopted, units=_fleet(), **details, **shared)


@pages.post("/species/rename")
def rename() -> ResponseReturnValue:
    old, typed = request.form.get("old", ""), request.form.get("new", "")
    with writing(database()):
        if "undo" in request.form:
            reviews.undo_rename(database(), old)
        elif old not in species_names():
            raise WildsignError("There is no such species: it may have been renamed already.")
        else:
            new = spelt(typed)
            if new == old:  # another case of the same name, or one that it had before
                new = checked_name(" ".join(typed.split()))
            if new != old:
                reviews.rename(database(), old, new)
    return redirect(url_for(".species"), 303)


@pages.post("/lessons")
def prepare() -> ResponseReturnValue:
    return redirect(url_for(".lesson", number=_teacher().prepare(database())), 303)


@pages.get(f"/lessons/{NUMBER}")
def lesson(number: int) -> str:
    teacher, row, pictures = _teacher(), _lesson(number), dict[str, list[Row]]()
    for sighting in () if row["adopted"] else teacher.news(database())[0]:
        if sighting["review"] and sighting["edit"] <= row["edit"] and sighting["label"] not in UNTAUGHT:
            pictures.setdefault(sighting["label"], []).append(sighting)
    current, *earlier = teacher.adopted(database())
    return render_template(
        "lesson.html",
        lesson=row,
        rules=rules_of(row),
        effects=teacher.effects(database(), row),
        pictures={label: some[:PICTURES_PER_LABEL] for label, some in pictures.items()},
        waiting=teacher.backlog(database()).waiting,
        least=LEAST_NEW_VISITS,
        units=_fleet(),
        undoing=current if "back" in request.args and earlier and earlier[0]["number"] == number else None,
    )


@pages.post(f"/lessons/{NUMBER}/roll-out")
def roll_out(number: int) -> ResponseReturnValue:
    chosen, fitting = request.form.getlist("unit"), [unit["name"] for unit in _fleet() if unit["fits"]]
    if fitting and not {*chosen} & {*fitting}:
        raise WildsignError("No unit is ticked: tick those that are to learn it.")
    _teacher().roll_out(database(), _lesson(number), chosen)
    return redirect(url_for(".species"), 303)


@pages.post(f"/lessons/{NUMBER}/roll-back")
def roll_back(number: int) -> ResponseReturnValue:
    _teacher().roll_back(database(), number)
    return redirect(url_for(".species"), 303)
