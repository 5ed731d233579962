"""State that the released code made, opened by today's."""

import csv
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from edge import classify
from station.store.database import connect
from tests.edge.test_low_power import shoot
from tests.support.desk import Desk
from tests.support.processes import ROOT, Mosquitto, Processes, fetch, free_port, needs, post, wildsign
from wildsign.bundle import load_bundle
from wildsign.demo.commands import DEMO_ENCODER
from wildsign.demo.scenes import draw_photos

RELEASED = "ca37205"


@pytest.fixture(scope="module")
def old(tmp_path_factory, training):
    """A bundle taught herons, a station that then taught its unit tortoises, and an alert that is still unsent."""
    folder = tmp_path_factory.mktemp("released")
    archive = subprocess.run([needs("git"), "archive", RELEASED], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("needs the project's git history")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    start = f"import os, sys; os.environ['WILDSIGN_CACHE'] = {str(folder)!r}; sys.path.insert(0, {str(folder)!r})"
    program = [sys.executable, "-c", f"{start}; from wildsign.cli import main; main()"]

    def run(*arguments):
        result = subprocess.run([*program, *map(str, arguments)], capture_output=True, text=True)
        assert result.returncode == 0, result.stderr

    def unit(url, source, *more):
        flags = "--bundle", folder / "bundle", "--unit", "ridge", "--state", folder / "unit"
        run("run", *flags, "--broker", url, "--source", source, *more)

    run("calibrate", training, "--out", folder / "first", "--encoder", DEMO_ENCODER)
    run("teach", folder / "first", draw_photos(folder / "herons", {"heron": 6}, 7), "--out", folder / "bundle")
    with Processes(folder) as processes:
        broker = Mosquitto(processes).start()
        flags = "--broker", broker.url, "--state", folder / "station", "--bundle", folder / "bundle"
        station = processes.station(*flags, program=program)
        unit(broker.url, draw_photos(folder / "card", {"tortoise": 6, "deer": 1}, 21))
        unknowns = [one["id"] for one in station.sightings() if one["outcome"] == "unknown"]
        post(post(station.url + "unknowns", label="tortoise", visit=unknowns) + "/roll-out", unit="ridge")
        (folder / "nothing").mkdir()
        unit(broker.url, folder / "nothing", "--wake-minutes", 60)
        post(station.url + "units/ridge/place", latitude=51, longitude=4)
        time.sleep(1.1)
        post(station.url + "units/ridge/place", latitude=52, longitude=4)
        time.sleep(1.1)
        unit(broker.url, draw_photos(folder / "moved", {"deer": 1}, 23))
        sightings = station.sightings()
        reports = {
            kind: list(csv.DictReader(fetch(f"{station.url}reports/{kind}").decode().splitlines()))
            for kind in ("csv", "events")
        }
    (folder / "brief.toml").write_text("send_seconds = 0.1")
    cards = shoot(folder, "north", "fox", "2026:06:01 21:05", 1).parents[2]
    unit(f"127.0.0.1:{free_port()}", cards, "--wake-minutes", 60, "--config", folder / "brief.toml")
    wildsign("upgrade", folder / "bundle", "--out", folder / "upgraded")
    return SimpleNamespace(folder=folder, sightings=sightings, reports=reports, unit=unit)


def test_an_old_bundle_names_the_step_and_the_upgraded_one_knows_all_it_did(old, tmp_path):
    photos = draw_photos(tmp_path, {"fox": 1, "heron": 1, "tortoise": 1, "empty": 1}, 8)
    assert "wildsign upgrade" in wildsign("classify", old.folder / "bundle", photos, fails=True).stderr
    verdicts = [visit.verdict for visit in classify(old.folder / "upgraded", photos)]
    assert [verdict.species or verdict.outcome for verdict in verdicts] == ["fox", "heron", "unknown", "empty"]
    assert "already" in wildsign("upgrade", old.folder / "upgraded", "--out", tmp_path / "x", fails=True).stderr


def test_a_migrated_database_has_the_tables_of_a_new_one(old, tmp_path):
    def layout(database):
        names = [row[0] for row in database.execute("SELECT name FROM sqlite_master ORDER BY name")]
        return {name: [tuple(column) for column in database.execute(f"PRAGMA table_xinfo({name})")] for name in names}

    shutil.copytree(old.folder / "station", tmp_path / "old")
    with closing(connect(tmp_path / "old")) as migrated, closing(connect(tmp_path, create=True)) as new:
        assert layout(migrated) == layout(new)


def test_lessons_are_taught_again_on_the_upgraded_bundle_and_can_be_rolled_back(old, tmp_path):
    bundle = load_bundle(old.folder / "upgraded")
    desk = Desk(shutil.copytree(old.folder / "station", tmp_path / "state"), bundle)
    lesson, root = desk.teacher.adopted(desk.database)
    assert (lesson["note"], root["species_set"]) == ("adds tortoise", bundle.species.id)
    assert ("Another bundle" in desk.page("/units"), "something new" in desk.page("/species")) == (True, False)
    desk.web.post(f"/lessons/{lesson['number']}/roll-back")
    assert Desk(tmp_path / "state", bundle).teacher.current(desk.database)["number"] == root["number"]


def test_places_and_reports_are_the_same_after_the_migration(old, tmp_path):
    desk = Desk(shutil.copytree(old.folder / "station", tmp_path / "state"))
    for kind, before in old.reports.items():
        assert [{name: row[name] for name in before[0]} for row in desk.table(kind)] == before
    assert {(row["deployment"], row["latitude"]) for row in old.reports["events"]} == {
        ("ridge/1", "51.0"),
        ("ridge/2", "52.0"),
    }


def test_a_fleet_is_upgraded_station_first_and_loses_nothing(old, processes, broker, tmp_path):
    for name in ("station", "unit"):
        shutil.copytree(old.folder / name, tmp_path / name)
    upgraded = "--bundle", old.folder / "upgraded", "--broker", broker.url
    station = processes.station(*upgraded, "--state", tmp_path / "station")
    kept = station.sightings()
    assert [{name: new[name] for name in was} for was, new in zip(old.sightings, kept, strict=True)] == old.sightings
    assert all(fetch(station.url + one["picture"][1:]) for one in kept)

    old.unit(broker.url, old.folder / "nothing", "--wake-minutes", 60)  # not upgraded yet
    assert [one["count"] for one in station.sightings() if one["camera"] == "north"] == [None]
    assert b"refused" not in fetch(station.url + "units")

    def unit(source, *more):
        return wildsign("run", *upgraded, "--unit", "ridge", "--state", tmp_path / "unit", "--source", source, *more)

    assert "Alert" not in unit(old.folder / "cards", "--wake-minutes", 60).stderr
    with closing(sqlite3.connect(tmp_path / "unit" / "outbox.sqlite")) as outbox:
        assert outbox.execute("SELECT count(*) FROM messages").fetchone() == (0,)
    unit(old.folder / "card" / "labels.csv")  # read again, with the frames that were kept
    shutil.rmtree(tmp_path / "unit" / "evidence")
    unit(old.folder / "cards")  # and without them
    assert len(station.sightings()) == len(kept) + 1
    unit(draw_photos(tmp_path / "later", {"tortoise": 1}, 22))
    assert station.sightings()[0]["species"] == "tortoise"
    assert len(station.sightings()) == len(kept) + 2
