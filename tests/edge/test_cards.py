"""Cards as cameras write them, taken in by wakes and whole readings, and what the station then shows."""

import os
import shutil
import sqlite3
import subprocess
import threading
import time
from contextlib import closing, suppress
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image

from edge import classify, run
from edge.backends import NoRuntimeError
from edge.sources.clips import clip_frames
from edge.trail import cards
from edge.trail.ledger import Ledger
from tests.edge.test_unit import fill, small_disk  # noqa: F401
from tests.support.desk import Desk
from tests.support.films import Film, write_video
from tests.support.processes import needs, wildsign
from tests.support.records import unit_settings
from wildsign.demo.scenes import draw_photos
from wildsign.images import DamagedPhotoError
from wildsign.messages import Status

JUNE = datetime.fromisoformat("2025-06-01 21:00")
DAY = 86400


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    folder = draw_photos(tmp_path_factory.mktemp("drawn"), {"deer": 1, "badger": 1, "empty": 1}, seed=1).parent
    images = [Image.open(path) for path in sorted(folder.glob("*.jpg"))]
    return {"deer": images[:3], "badger": images[3:6], "empty": images[6:], "black": [Image.new("RGB", (64, 48))] * 3}


class Field:
    """A unit whose outbox is carried to a station in this process."""

    def __init__(self, folder, bundle_path, recogniser, drawn, monkeypatch):
        self.cards, self.state, self._drawn = folder / "cards", folder / "unit", drawn
        self.cards.mkdir()
        self.desk = Desk(folder / "station", notify=[{"urls": ["json://127.0.0.1:1"], "cooldown_minutes": 0}])
        self._bundle, self.later, now = bundle_path, 0, time.time
        monkeypatch.setattr(time, "time", lambda: now() + self.later)
        monkeypatch.setattr(run, "Recogniser", lambda *_: recogniser)
        monkeypatch.setattr("edge.unit.Recogniser", lambda *_: recogniser)
        monkeypatch.setattr(recogniser, "close", lambda: None)
        monkeypatch.setattr(run, "_drain", self._carry)

    def _carry(self, unit, *_, **__):
        sent = unit.outbox.first(10_000)
        self.desk.hear(unit._health(), *((f"{one.kind}/{one.id}", one.payload) for one in sent))
        unit.outbox.settle(dict.fromkeys(one.receipt for one in sent))
        self.alerts_sent = sum(one.kind == "alerts" and b'"test":true' not in one.payload for one in sent)

    def shoot(self, folder, what, taken=JUNE, first=1, frames=slice(3)):
        (self.cards / folder).mkdir(parents=True, exist_ok=True)
        for number, image in list(enumerate(self._drawn[what]))[frames]:
            exif, path = Image.Exif(), self.cards / folder / f"IMG_{first + number:04}.JPG"
            if taken:
                exif.get_ifd(0x8769)[36867] = f"{taken + timedelta(seconds=number):%Y:%m:%d %H:%M:%S}"
            image.save(path, quality=90, exif=exif)
            os.utime(path, (1.7e9 + first * 100 + number,) * 2)
        return path

    def read(self, wake_minutes=None):
        settings = {"bundle": self._bundle, "source": str(self.cards), "timezone": "UTC", "wake_minutes": wake_minutes}
        run.run_unit(unit_settings(self.state, **settings), threading.Event())
        return sorted((one["camera"], one["species"] or one["outcome"]) for one in self.desk.sightings())

    def wake(self):
        return self.read(60)

    def troubles(self):
        page = self.desk.page("/units")
        assert ("None needs attention" in page) != ("<li>" in page)
        return [part.partition("</li>")[0] for part in page.split("<li>")[1:]]

    def notices(self):
        return [row[0] for row in self.desk.database.execute("SELECT body FROM notices WHERE title LIKE '%attention'")]

    def nights(self):
        rows = [line.split(",") for line in self.desk.page("/reports/events").splitlines()[1:]]
        return {row[2]: round(float(row[7])) for row in rows}


@pytest.fixture
def field(tmp_path, bundle, bundle_path, recogniser, drawn, monkeypatch):
    yield Field(tmp_path, bundle_path, recogniser, drawn, monkeypatch)
    recogniser.use(bundle.species)


def test_a_wake_a_whole_reading_and_classify_agree_on_cameras_and_visits(field, bundle_path):
    field.shoot("site/a/2025-06-01/DCIM/100MEDIA", "deer", frames=slice(2))
    field.shoot("site/a/2025-06-01/DCIM/101MEDIA", "deer", frames=slice(2, 3))
    field.shoot("site/b/2025-06-01", "badger", JUNE + timedelta(seconds=30))
    expected = [("site/a", "deer"), ("site/b", "badger")]
    assert field.wake() == field.read() == expected
    assert [(one.camera, one.verdict.species) for one in classify(bundle_path, field.cards)] == expected
    assert "6 photos and 0 clips from 2 cameras" in field.desk.page("/units")


def test_moved_renamed_and_copied_folders_add_nothing_and_another_cameras_twin_does(field):
    field.shoot("north/DCIM", "deer")
    field.wake()
    (field.cards / "north/DCIM").rename(field.cards / "north/2025-06")
    shutil.copytree(field.cards / "north/2025-06", field.cards / "north/2025-07", copy_function=shutil.copy)
    field.wake()
    (field.cards / "north").rename(field.cards / "ridge top")
    assert (field.wake(), field.alerts_sent, field.troubles()) == ([("north", "deer")], 0, [])
    assert field.read() == [("north", "deer")]
    shutil.copytree(field.cards / "ridge top/2025-06", field.cards / "south")
    assert field.wake() == [("north", "deer"), ("south", "deer")]


def test_reading_again_after_a_lesson_revises_sightings_and_a_persons_label_stays(field, bundle, monkeypatch):
    field.shoot("north", "deer")
    field.shoot("north", "badger", JUNE + timedelta(hours=1), first=4)
    field.read()
    field.desk.label("mink", field.desk.sightings("label=badger")[0]["id"])
    names = [name.upper() for name in bundle.species.rules.names]
    run.Recogniser().use(replace(bundle.species, rules=bundle.species.rules.model_copy(update={"names": names})))
    monkeypatch.setattr(run.Unit, "update_waiting", False)
    shutil.rmtree(field.state)
    field.later = 5
    assert field.read() == [("north", "BADGER"), ("north", "DEER")]
    assert [len(field.desk.sightings(f"label={label}")) for label in ("mink", "DEER")] == [1, 1]

    monkeypatch.setattr("edge.vision.pipeline.tracks_of", lambda *_: [])
    assert field.read() == [("north", "empty")]  # withdrawn, all but the one that a person has named


def test_a_parked_subject_is_announced_once_across_wakes_and_hides_no_newcomer(field, drawn):
    film = Film()
    drawn["resting"] = [Image.fromarray(film.frame(("deer", 30, 40))[0]) for _ in range(3)]
    drawn["passed"] = [Image.fromarray(film.frame(("deer", 30, 40), ("badger", x, 260))[0]) for x in (250, 350, 450)]
    for turn, what in enumerate(("resting", "resting", "passed")):
        field.shoot("north", what, JUNE + timedelta(minutes=20 * turn), first=10 * turn)
        seen = field.wake()
    assert seen == [("north", "badger"), ("north", "deer")]


def test_a_photo_that_comes_a_wake_late_revises_its_visit(field):
    field.shoot("north", "deer", frames=slice(1, 2))
    field.wake()
    field.shoot("north", "deer")
    assert field.wake() == [("north", "deer")]
    assert "3 photos" in field.desk.page("/units")


def test_clips_are_judged_once_and_a_hybrid_one_joins_its_photos(field, bundle_path):
    film, last = Film(), field.shoot("north", "deer")
    (field.cards / "south").mkdir()
    for name, animal in (("north/IMG_0004.AVI", "deer"), ("south/IMG_0001.avi", "badger")):
        write_video(field.cards / name, [*film.still(1), *film.walk(animal, 1, start=20, end=300)])
        os.utime(field.cards / name, (last.stat().st_mtime + 10,) * 2)
    (field.cards / "south" / "a.CR2").write_text("raw")
    (field.cards / "south" / "notes.txt").write_text("no picture")
    assert field.wake() == field.read() == [("north", "deer"), ("south", "badger")]
    assert {one["camera"]: one["clock"] for one in field.desk.sightings()} == {"north": "right", "south": "file"}
    result = wildsign("classify", bundle_path, field.cards)
    assert "north/IMG_0001.JPG and 3 more: deer" in result.stdout
    assert "south/a.CR2: left out" in result.stdout
    assert result.stderr.endswith("3 photos and 2 clips from 2 cameras; 1 left out.\n")


def test_a_clips_frames_keep_their_own_times_and_a_cut_off_clip_says_so(tmp_path):
    source = write_video(tmp_path / "even.avi", Film().still(6))
    uneven = "-vf", "setpts='if(lt(N,10),N*0.2,N*0.2+7)/TB'", "-vsync", "vfr", "-c:v", "mpeg4"
    subprocess.run([needs("ffmpeg"), "-v", "error", "-i", source, *uneven, tmp_path / "uneven.mkv"], check=True)
    assert [round(seconds, 1) for seconds, _ in clip_frames(tmp_path / "uneven.mkv")][9:11] == [1.8, 9.0]
    source.write_bytes(source.read_bytes()[: source.stat().st_size // 3])
    with pytest.raises(DamagedPhotoError, match="to its end"):
        list(clip_frames(source))


def test_a_photo_without_a_time_gets_its_files_and_says_so(field):
    field.shoot("north", "deer", taken=None)
    assert field.wake() == [("north", "deer")]
    assert [(one["time"], one["clock"]) for one in field.desk.sightings()] == [("2023-11-14T22:15:00+00:00", "file")]


def test_a_dangling_link_holds_nothing_back_is_reported_and_is_read_when_it_can_be(field, tmp_path):
    field.shoot("north", "deer")
    away = field.shoot("south", "badger", frames=slice(1, 2)).rename(tmp_path / "away.jpg")
    (field.cards / "north" / "link.JPG").symlink_to(tmp_path / "there.jpg")
    (field.cards / "south").rmdir()
    os.mkfifo(field.cards / "north" / "pipe.jpg")
    assert field.wake() == field.wake() == [("north", "deer")]
    assert ["leads nowhere" in trouble for trouble in field.troubles()] == [True]
    (field.cards / "north" / "pipe.jpg").unlink()
    away.rename(tmp_path / "there.jpg")
    assert (field.wake(), field.troubles()) == ([("north", "badger"), ("north", "deer")], [])


def test_a_file_that_is_still_being_written_waits_and_holds_back_no_other(field):
    field.shoot("north", "deer")
    growing, done = field.shoot("south", "badger", frames=slice(1, 2)), threading.Event()

    def upload():
        while not done.wait(0.1):
            growing.write_bytes(growing.read_bytes() + b"more")

    growing.touch()
    (uploader := threading.Thread(target=upload)).start()
    try:
        assert field.wake() == [("north", "deer")]
    finally:
        done.set()
        uploader.join()
    assert field.wake() == [("north", "deer"), ("south", "badger")]


@pytest.mark.parametrize("fault", ["unmounted", "emptied", "closed", "blind"])
def test_a_broken_camera_is_shown_and_notified_once_and_is_no_effort(field, tmp_path, monkeypatch, fault):
    field.shoot("north", "empty")
    field.shoot("south", "empty")
    field.wake()
    field.later += 2 * DAY
    field.wake()
    with monkeypatch.context() as broken:
        if fault == "blind":
            field.shoot("north", "black", JUNE + timedelta(days=1), first=4)
        elif fault == "closed":
            broken.setattr(
                os, "scandir", lambda path, scan=os.scandir: scan(f"{path}/x" if str(path).endswith("north") else path)
            )
        else:
            (field.cards / "north").rename(tmp_path / "away")
            (field.cards / "north").mkdir() if fault == "emptied" else None
        for _ in range(2):
            field.later += 5 * DAY
            field.wake()
            assert [trouble[:7] for trouble in field.troubles() if "clock" not in trouble] == ["north: "]
    with suppress(FileNotFoundError):
        (tmp_path / "away").replace(field.cards / "north")
    field.shoot("north", "empty", JUNE + timedelta(days=30), first=7)
    field.later += DAY
    field.wake()
    assert (field.troubles(), len(field.notices()), field.nights()) == ([], 1, {"north": 2, "south": 13})


def test_a_missing_source_is_reported_by_the_wake(field):
    field.cards.rmdir()
    field.wake()
    assert ["cannot be read" in trouble for trouble in field.troubles()] == [True]


def test_a_file_that_crashes_a_wake_is_reported_and_goes_last_from_then_on(field, monkeypatch):
    def judge(recogniser, burst, *others, real=cards.judge_burst):
        if burst[0].camera == "a":
            raise MemoryError
        return real(recogniser, burst, *others)

    monkeypatch.setattr(cards, "judge_burst", judge)
    field.shoot("a", "badger")
    for camera in "bc":
        field.shoot(camera, "deer")
    for _ in range(3):
        with pytest.raises(MemoryError):
            field.wake()
    assert [one["camera"] for one in field.desk.sightings()] == ["c", "b"]
    assert all("crashed" in text for text in (field.troubles()[0], field.notices()[0]))


def test_a_wake_that_was_killed_shows_at_once(field):
    field.shoot("north", "empty")
    field.wake()
    field.desk.hear(Status(state="offline"))
    assert ["without a word" in trouble for trouble in field.troubles()] == [True]


def test_a_full_disk_holds_back_no_visit(field, small_disk):  # noqa: F811
    field.state = small_disk / "unit"
    field.shoot("north", "deer")
    field.wake()
    fill(small_disk / "stray")
    field.shoot("north", "badger", JUNE + timedelta(hours=1), first=4)
    assert field.wake() == field.wake() == [("north", "badger"), ("north", "deer")]


def test_a_time_lapse_hides_no_animal_and_is_taken_in_while_it_runs(field, drawn):
    ground = Image.fromarray(np.median([np.asarray(image) for image in drawn["deer"]], axis=0).astype(np.uint8))
    drawn["ground"] = [ground]
    for minute in range(14):
        field.shoot("north", "ground", JUNE + timedelta(minutes=minute), first=10 * minute)
    for minute in (1, 12):
        last = field.shoot("north", "deer", JUNE + timedelta(minutes=minute, seconds=20), first=10 * minute + 1)
    os.utime(last, (time.time() - 3,) * 2)
    assert field.wake() == [("north", "deer")] * 2
    assert [(one["time"][11:19], one["duration"]) for one in field.desk.sightings()] == [
        ("21:12:20", 2),
        ("21:01:20", 2),
    ]


def test_a_record_of_format_1_keeps_its_photos_even_if_they_move(field):
    last = field.shoot("north/DCIM", "deer", frames=slice(1))
    field.state.mkdir()
    with closing(sqlite3.connect(field.state / run.LEDGER)) as old, old:
        old.executescript(
            """CREATE TABLE photos (name BLOB PRIMARY KEY, stamp TEXT, done INTEGER) WITHOUT ROWID;
            CREATE TABLE watches (camera BLOB PRIMARY KEY, id TEXT, since REAL); PRAGMA user_version = 1"""
        )
        row = b"north/DCIM/IMG_0001.JPG", f"{last.stat().st_size} {last.stat().st_mtime_ns}"
        old.execute("INSERT INTO photos VALUES (?, ?, 1)", row)
    (field.cards / "north/DCIM").rename(field.cards / "north/2025")
    assert field.wake() == []
    with closing(Ledger(field.state / run.LEDGER)) as ledger:
        assert ledger.file("north/2025/IMG_0001.JPG")["done"]


def test_a_files_name_cannot_steer_the_terminal_or_forge_a_line(field, bundle_path):
    field.shoot("north", "deer", frames=slice(1)).rename(field.cards / "a\x1b[2J\nb.JPG")
    (field.cards / "c\x1b[2J\nd.mp4").touch()
    result = wildsign("classify", bundle_path, field.cards)
    assert ("\x1b" in result.stdout + result.stderr, len(result.stdout.splitlines())) == (False, 2)
    assert "\x1b" not in wildsign("classify", bundle_path, field.cards / "c\x1b[2J\nd.mp4", fails=True).stderr


def nights(field):
    return sorted({(row["start"][:10], round(float(row["trap_nights"]))) for row in field.desk.table("events")})


def test_a_burst_with_the_factory_date_adds_no_night_and_is_flagged(field):
    for number, taken in enumerate((JUNE, JUNE + timedelta(days=10), datetime.fromisoformat("2020-01-01 00:02"))):
        field.shoot("north", "deer", taken, first=3 * number + 1, frames=slice(1, 2))
    field.read()
    assert nights(field) == [("2025-06-01", 10)]
    assert sorted(one["clock"] for one in field.desk.sightings()) == ["right", "right", "wrong"]


@pytest.mark.parametrize("jump", [400, -400])
def test_one_wake_with_its_clock_far_out_adds_no_night(field, monkeypatch, jump):
    (field.cards / "north" / "DCIM").mkdir(parents=True)
    hear, start = field.desk.hear, time.time()
    for day in (0, 5, 5.01, 5.02, 10):
        field.later = (day + jump * (day == 5.01)) * DAY
        monkeypatch.setattr(field.desk, "hear", partial(hear, now=start + day * DAY + 60))
        field.wake()
    assert sum(count for _, count in nights(field)) == 10


def test_a_wake_with_nothing_new_opens_no_model_and_keeps_telling_of_its_engines(field, recogniser, monkeypatch):
    field.shoot("north", "deer", frames=slice(1, 2))
    monkeypatch.setattr(recogniser, "faults", ["FP16 failed."])
    field.wake()
    monkeypatch.setattr("edge.unit.Recogniser", None)
    assert (field.wake(), field.troubles()) == ([("north", "deer")], ["FP16 failed."])


def test_with_no_runtime_a_wake_says_so_and_its_files_wait(field, monkeypatch):
    field.shoot("north", "deer", frames=slice(1, 2))
    with monkeypatch.context() as patch:
        patch.setattr("edge.unit.Recogniser", Mock(side_effect=NoRuntimeError("It aborts.")))
        assert (field.wake(), field.troubles()) == ([], ["Its new files wait. It aborts."])
    assert (field.wake(), field.troubles()) == ([("north", "deer")], [])
