import csv
import io
import json
import sqlite3
import zipfile

import frictionless
import jsonschema
import pytest

from tests.station.test_receiver import JPEG
from tests.support.desk import Desk
from tests.support.processes import wildsign
from tests.support.records import alert, effort, id_of
from wildsign.errors import WildsignError

START, HOUR = 1_780_000_000, 3600
HERE, THERE = {"latitude": 51.0, "longitude": 4.0}, {"latitude": 51.01, "longitude": 4.0}


@pytest.fixture
def season(desk):
    desk.hear(
        effort(1, START, 24, **HERE), effort(2, START + 12 * HOUR, 24, **HERE), effort(3, START + 60 * HOUR, 12, **HERE)
    )
    desk.hear(effort(4, START + 100 * HOUR, 24, **THERE))
    minutes = 0, 25, 50, 81
    desk.hear(*(alert(n, at=START + 60 * minute) for n, minute in enumerate(minutes)), alert(7, at=START + 101 * HOUR))
    desk.hear(alert(8, None, at=START + HOUR), alert(9, None, outcome="person", at=START + 2 * HOUR))
    desk.hear(alert(10, "=HYPERLINK(1)", at=START + 3 * HOUR), *((f"pictures/{id_of(n)}", JPEG) for n in (0, 8, 9)))
    desk.hear(effort(5, START, 168, **HERE), unit="quiet")
    desk.hear(alert(11, at=START), unit="blind")
    return desk


def test_events_follow_the_30_minute_rule_over_the_hours_really_watched(season):
    columns = "deployment", "trap_nights", "visits", "events", "events_per_100_trap_nights"
    assert [[row[name] for name in columns] for row in season.table("events") if row["label"] == "fox"] == [
        ["blind/1", "0.0", "1", "1", ""],
        ["quiet/1", "7.0", "0", "0", "0.0"],
        ["ridge/1", "2.0", "4", "2", "100.0"],
        ["ridge/2", "1.0", "1", "1", "100.0"],
    ]


def test_the_csv_keeps_both_labels_and_no_cell_is_a_formula(season):
    season.label("lynx", 8)
    rows = {row["id"]: row for row in season.table("csv")}
    assert [rows[id_of(8)][name] for name in ("label", "outcome", "nearest")] == ["lynx", "unknown", "fox"]
    assert rows[id_of(10)]["species"] == "'=HYPERLINK(1)"


def test_a_history_has_detections_absences_and_gaps_with_their_effort(season):
    rows = {row["site"]: row for row in season.table("history?label=Fox&days=2")}
    assert [*rows["ridge/1"]][:8] == ["site", "y.1", "y.2", "y.3", "y.4", "latitude", "longitude", "effort.1"]
    assert {site: [row[f"y.{n}"] for n in (1, 2, 3, 4)] for site, row in rows.items()} == {
        "quiet/1": ["0", "0", "0", "0"],
        "ridge/1": ["1", "0", "NA", "NA"],
        "ridge/2": ["NA", "NA", "1", "0"],
    }
    assert sum(float(rows["ridge/1"][f"effort.{n}"]) for n in (1, 2)) == pytest.approx(2, abs=0.001)
    assert "choose from" in season.web.get("/reports/history?label=yeti").text


def test_charts_and_the_map_give_the_reports_rates_for_any_dates(season, tmp_path):
    assert "ridge 2.0 2 100.0 ridge 1.0 1 100.0 quiet 7.0 0 0.0" in season.text(
        "/charts?label=fox&from=2020-01-01&to=2030-01-01"
    )
    assert "ridge 1.0 1 100.0 quiet" in season.text("/map?label=fox&from=2026-06-01&to=2026-06-05")
    ring = [[3.9, 50.9], [4.1, 50.9], [4.1, 51.1], [3.9, 50.9]]
    shape = {"type": "Feature", "geometry": {"type": "MultiPolygon", "coordinates": [[ring]]}}
    (tmp_path / "reserve.geojson").write_text(json.dumps(shape), "utf-8-sig")
    page = Desk(season.settings.state, boundary=tmp_path / "reserve.geojson").page("/map")
    assert (page.count("<circle"), page.count("<polyline"), "With no position" in page) == (2, 1, True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("<kml/>", "not GeoJSON"),
        ('{"type": "Point", "coordinates": [4, 51]}', "no polygon"),
        ('{"type": "LineString", "coordinates": [[500000, 5600000], [500100, 5600000]]}', "WGS 84"),
    ],
)
def test_a_boundary_that_cannot_be_drawn_gets_its_cause(tmp_path, text, cause):
    (tmp_path / "reserve.geojson").write_text(text)
    with pytest.raises(WildsignError, match=cause):
        Desk(tmp_path, boundary=tmp_path / "reserve.geojson")


def test_camtrap_dp_validates_against_the_standard(season, standards, tmp_path):
    flags = "report", "--state", season.settings.state, "--format", "camtrap-dp", "--out", tmp_path / "dp"
    assert "needs a position for blind" in wildsign(*flags, fails=True).stderr
    season.change("edit 4", unit="blind", **HERE)
    (tmp_path / "station.toml").write_text('[project.scientific_names]\nFox = "Vulpes vulpes"')
    wildsign(*flags, "--config", tmp_path / "station.toml")

    descriptor = json.loads((tmp_path / "dp" / "datapackage.json").read_text())
    profile = json.loads((standards / "camtrap-dp-profile.json").read_text())
    # Its two references are to the network. frictionless checks the first, the Data Package profile.
    del profile["allOf"][0], profile["allOf"][0]["properties"]["spatial"]["$ref"]
    jsonschema.validate(descriptor, profile)
    del descriptor["profile"]
    for resource in descriptor["resources"]:
        resource["schema"] = json.loads((standards / resource["schema"].rpartition("/")[2]).read_text())
    report = frictionless.Package(descriptor, basepath=str(tmp_path / "dp")).validate()
    assert report.valid, report.flatten(["type", "message"])

    with (tmp_path / "dp" / "observations.csv").open() as file:
        rows = {row["observationID"]: (row["observationType"], row["scientificName"]) for row in csv.DictReader(file)}
    assert [rows[id_of(n)] for n in (0, 8, 9)] == [("animal", "Vulpes vulpes"), ("animal", ""), ("human", "")]
    season.hear((f"pictures/{id_of(1)}", JPEG))  # called a fox, by a unit without a detector
    season.label("fox", 0)
    download = zipfile.ZipFile(io.BytesIO(season.web.get("/reports/camtrap-dp").data))
    assert [name for name in download.namelist() if name.endswith(".jpg")] == [f"media/{id_of(0)}.jpg"]


def test_counts_and_boxes_reach_the_page_the_api_and_every_report(season):
    boxes = [(0.5, 0.5, 0.1, 0.2), (0.7, 0.5, 0.2, 0.2)]
    pair = alert(20, at=START, count=2, boxes=boxes, view=(0.5, 0.5, 0.5, 0.5), nobody=True)
    season.change("edit 4", unit="blind", **HERE)
    season.hear(pair, (f"pictures/{pair.id}", JPEG))
    (row,), (entry,) = (
        [one for one in some if one["id"] == pair.id] for some in (season.table("csv"), season.sightings())
    )
    assert (
        (row["count"], json.loads(row["boxes"])) == (str(entry["count"]), entry["boxes"]) == ("2", [*map(list, boxes)])
    )
    assert season.page("/").count("<rect") == 2
    package = zipfile.ZipFile(io.BytesIO(season.web.get("/reports/camtrap-dp").data))
    rows = csv.DictReader(io.StringIO(package.read("observations.csv").decode()))
    assert [
        (one["observationLevel"], one["count"], one["bboxX"], one["bboxWidth"])
        for one in rows
        if one["eventID"] == pair.id
    ] == [
        ("event", "2", "", ""),
        ("media", "1", "0.0", "0.2"),
        ("media", "1", "0.4", "0.4"),
    ]


def test_a_backup_taken_while_open_restores_whole_and_never_over_data(season, tmp_path):
    wildsign("backup", "--state", season.settings.state, "--out", tmp_path / "backup")
    assert (
        "already holds" in wildsign("restore", tmp_path / "backup", "--state", season.settings.state, fails=True).stderr
    )
    wildsign("restore", tmp_path / "backup", "--state", tmp_path / "restored")
    restored = Desk(tmp_path / "restored")
    assert (restored.sightings(), restored.table("events")) == (season.sightings(), season.table("events"))
    (tmp_path / "cut").write_bytes((tmp_path / "backup").read_bytes()[:20_000])
    assert "not a whole backup" in wildsign("restore", tmp_path / "cut", "--state", tmp_path / "x", fails=True).stderr


def test_a_newer_database_is_refused(tmp_path):
    sqlite3.connect(tmp_path / "station.sqlite").execute("PRAGMA user_version = 4")
    assert "upgrade Wildsign" in wildsign("station", "--state", tmp_path, "--broker", "127.0.0.1:1", fails=True).stderr
