"""Labels that people give, to one sighting or to many, and taking them back."""

import difflib
from urllib.parse import urlencode

from flask import Blueprint, redirect, render_template, request
from flask.typing import ResponseReturnValue

from station.outlets.notices import queue_freed_picture
from station.outlets.privacy import may_leave
from station.store import reviews, sightings, tallies
from station.store.database import Row, writing
from station.web import forms
from station.web.context import database, station
from wildsign.errors import WildsignError
from wildsign.labels import NOT_SPECIES, UNIDENTIFIED, UNTAUGHT, checked_name, label_key, spellings
from wildsign.messages import MAX_COUNT

NO_SPECIES = (*NOT_SPECIES, *UNTAUGHT)

pages = Blueprint("reviewing", __name__)


def stamp_of(row: Row) -> str:
    """The sighting as a page showed it. An answer to a stale page must overwrite nothing, and free no picture."""
    return f"{row['id']} {row['edit']} {row['pictured']} {row['label']}"


def species_names() -> list[str]:
    """Those that have been seen, and those of the bundle and the site's list."""
    manifest, renames = bundle.manifest if (bundle := station().bundle) else None, reviews.renames(database())
    listed = [renames.get(name, name) for name in (*manifest.species, *manifest.site_species)] if manifest else []
    names = {label_key(name): name for name in (*listed, *tallies.labels_in_use(database())) if name not in NO_SPECIES}
    return sorted(names.values(), key=label_key)


def spelt(typed: str) -> str:
    """In the spelling already in use."""
    renames = reviews.renames(database())
    if not label_key(typed):
        raise WildsignError("No name was given: choose one, or type it.")
    if label_key(typed) == "unknown":
        return "unknown"
    name = spellings([typed], [*renames, *species_names()])[typed] or UNIDENTIFIED
    return checked_name(renames.get(name, name))


def _back() -> str:
    back = request.form.get("back", "/")
    return back if back.isprintable() and back[:1] == "/" and back[1:2] not in ("/", "\\") else "/"


def going_back(**news: object) -> ResponseReturnValue:
    """To the page that the form was on, which then tells what was done."""
    if "in_place" in request.form:
        return render_template("toast.html", news=news)
    path, _, query = _back().partition("?")
    return redirect(f"{path}?{'&'.join(filter(None, (query, urlencode(news))))}", 303)


@pages.post("/review")
def review() -> ResponseReturnValue:
    form, names = request.form, species_names()
    if not (stamps := form.getlist("visit")):
        raise WildsignError("No sighting is ticked: tick those that you mean.")
    count = forms.whole_number(form["count"], 1, MAX_COUNT, "The count") if form.get("count", "").strip() else None
    typed = form.get("label") or form.get("typed", "")
    label = spelt(typed) if "confirm" not in form and (typed.strip() or count is None) else None
    if label and label not in (*names, *NO_SPECIES) and "add" not in form:
        alike = difflib.get_close_matches(label_key(label), [*map(label_key, names)])
        return render_template(
            "adding.html", label=label, back=_back(), alike=[name for name in names if label_key(name) in alike]
        )
    done = 0
    with writing(database()):
        edit = reviews.new_edit(database())
        for stamp in stamps:
            if (before := sightings.find(database(), stamp.partition(" ")[0])) and stamp_of(before) == stamp:
                _label(edit, before, label, count)
                done += 1
    return going_back(edit=edit, labelled=done, stale=len(stamps) - done)


def _label(edit: int, before: Row, label: str | None, count: int | None) -> None:
    was_held = not may_leave(database(), before)
    reviews.review(database(), edit, before, label, count)
    after = sightings.find(database(), before["id"])
    if after and after["pictured"] and was_held and may_leave(database(), after):
        queue_freed_picture(database(), station().settings.notify, after)


@pages.post("/undo/<int(max=9007199254740991):edit>")
def undo(edit: int) -> ResponseReturnValue:
    with writing(database()):
        return going_back(undone=reviews.undo(database(), edit))
