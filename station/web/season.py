"""The season as a whole: charts, the map and downloads."""

import shutil
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path

from flask import Blueprint, abort, render_template, request, send_file
from flask.typing import ResponseReturnValue

from station import fleet
from station.deployments import Deployment, deployments
from station.outlets.exports import FILE_NAMES, write_report
from station.store import tallies, units
from station.store.sightings import EPOCH, Filter
from station.web import forms
from station.web.context import database, station
from station.web.maps import Map
from wildsign.errors import WildsignError
from wildsign.labels import EMPTY

USUAL_DAYS = 30
MAX_BARS, MAX_LABELS = 120, 40

pages = Blueprint("season", __name__)


@dataclass
class Activity:
    by_date: list[int]
    by_hour: list[int] = field(default_factory=lambda: [0] * 24)


@dataclass(frozen=True)
class Rate:
    place: Deployment
    events: int
    nights: float

    @property
    def per_100(self) -> float:
        return 100 * self.events / self.nights


def _period() -> Filter | None:
    """The dates asked for. Those left open end at the latest sighting."""
    wanted = forms.wanted()
    if not (days := tallies.days_with_visits(database(), wanted.unit)):
        return None
    earliest, latest = (EPOCH + timedelta(day) for day in days)
    last = wanted.last_day or max(latest, wanted.first_day or latest)
    first = wanted.first_day or (min(earliest, last) if wanted.last_day else last - timedelta(USUAL_DAYS - 1))
    if first > last:
        raise WildsignError("The first date is after the last: swap them.")
    return replace(wanted, first_day=first, last_day=last)


def _rates(period: Filter) -> list[Rate]:
    events = tallies.events_by_deployment(database(), period)
    places = (place for place in deployments(database()) if period.unit in ("", place.camera.unit))
    rates = (Rate(place, events.get(place.number, 0), place.nights_within(*period.local_span)) for place in places)
    return sorted((rate for rate in rates if rate.nights), key=lambda rate: -rate.per_100)


def _choices() -> dict[str, object]:
    labels = [label for label in tallies.labels_in_use(database()) if label not in (EMPTY, "unusable")]
    return {"units": units.names(database()), "labels": labels}


@pages.get("/charts")
def charts() -> str:
    if not (period := _period()):
        return render_template("charts.html", period=None, shown={}, **_choices())
    first, end = (seconds // 86400 for seconds in period.local_span)
    step = (end - first - 1) // MAX_BARS + 1
    dates = [EPOCH + timedelta(day) for day in range(first, end, step)]
    found: dict[str, Activity] = defaultdict(lambda: Activity([0] * len(dates)))
    for hour, label, visits in tallies.visits_by_hour(database(), period):
        activity = found[label]
        activity.by_date[(hour // 24 - first) // step] += visits
        activity.by_hour[hour % 24] += visits
    shown = dict(sorted(found.items(), key=lambda item: -sum(item[1].by_hour))[:MAX_LABELS])
    rates = _rates(period) if period.label else None
    details = {"dates": dates, "step": step, "shown": shown, "hidden": len(found) - len(shown), "rates": rates}
    return render_template("charts.html", period=period, **details, **_choices())


@pages.get("/map")
def camera_map() -> str:
    period = _period() if request.args.get("label") else None
    rates, states = _rates(period) if period else [], {}
    places = [rate.place for rate in rates]
    if not period:
        states = {one.name: one for one in fleet.survey(database(), time.time(), station().bundle)}
        latest = {place.camera: place for place in deployments(database())}.values()
        places = [one for one in latest if not (one.record["ends"] or states[one.camera.unit].row["retired"])]
    positions = [place.position for place in places if place.position]
    drawn = Map(station().boundary, positions) if positions or station().boundary else None
    return render_template(
        "map.html", map=drawn, places=places, period=period, rates=rates, states=states, **_choices()
    )


@pages.get("/reports")
def reports() -> str:
    return render_template("reports.html", **_choices())


@pages.get("/reports/<kind>")
def download(kind: str) -> ResponseReturnValue:
    if kind not in FILE_NAMES:
        abort(404)
    settings, days = station().settings, forms.whole_number(request.args.get("days", "7"), 1, 366, "An occasion")
    with tempfile.TemporaryDirectory() as folder:  # not beside the database, whose disk may be full
        path = Path(folder, FILE_NAMES[kind])
        write_report(settings.state, kind, path, settings.project, request.args.get("label", ""), days)
        if path.is_dir():
            path = Path(shutil.make_archive(str(path), "zip", path))
        # The open file outlives its folder.
        return send_file(path.open("rb"), as_attachment=True, download_name=path.name)
