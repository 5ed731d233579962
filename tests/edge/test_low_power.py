import os
import time

from PIL import Image

from tests.support.processes import fetch, free_port, wildsign
from wildsign.demo.scenes import draw_photos


def shoot(folder, camera, species, taken, seed, first_number=0):
    """A burst, as a trail camera wrote it an hour ago."""
    (card := folder / "cards" / camera / "DCIM").mkdir(parents=True, exist_ok=True)
    for number, photo in enumerate(
        sorted(draw_photos(folder / f"drawn{seed}", {species: 1}, seed).parent.glob("*.jpg"))
    ):
        exif = Image.Exif()
        exif.get_ifd(0x8769)[36867] = f"{taken}:0{number}"
        path = card / f"IMG_{first_number + number}.JPG"
        Image.open(photo).save(path, quality=90, exif=exif)
        os.utime(path, (time.time() - 3600 + seed,) * 2)
    return path


def test_each_photo_is_taken_in_once_across_wakes(bundle_path, processes, broker, tmp_path):
    station = processes.station("--broker", broker.url, "--state", tmp_path / "station")
    (tmp_path / "unit.toml").write_text(
        'timezone = "America/Phoenix"\nsend_seconds = 3\nstate = "unit"\nunit = "ridge"'
    )

    def wake(url=broker.url):
        flags = "--bundle", bundle_path, "--source", tmp_path / "cards", "--broker", url, "--wake-minutes", 90
        return wildsign("run", "--config", tmp_path / "unit.toml", *flags).stderr.count("Alert ")

    shoot(tmp_path, "north", "deer", "2026:06:01 21:05", 1)
    paused = shoot(tmp_path, "south", "badger", "2026:06:01 21:05", 2)
    whole = paused.read_bytes()
    paused.write_bytes(whole[:9000])
    os.utime(paused, (1e9, 1e9))
    assert wake(f"127.0.0.1:{free_port()}") == 2  # no link: it keeps the alerts, and still ends
    paused.write_bytes(whole)
    os.utime(paused, (1e9, 1e9))
    shoot(tmp_path, "north", "fox", "2026:06:02 05:00", 3)  # the card was formatted, so the names repeat
    assert (wake(), wake()) == (2, 0)  # the fox, and a revision of the badger with its last photo
    (tmp_path / "unit" / "intake.sqlite").write_text("damaged " * 99)
    assert (wake(), wake()) == (2, 0)  # read again, and still stored once
    assert sorted((one["camera"], one["nearest"], one["time"]) for one in station.sightings()) == [
        ("north", "deer", "2026-06-01T21:05:00-07:00"),
        ("north", "fox", "2026-06-02T05:00:00-07:00"),
        ("south", "badger", "2026-06-01T21:05:00-07:00"),
    ]
    assert b"2026-06-01T21:05:00-07:00" in fetch(station.url + "reports/csv")
    assert b"asleep, wakes in 1 hour" in fetch(station.url + "units")
