"""The low-power mode's intake: which photos in the trail cameras' folder are new, and whole."""

import os
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from wildsign.listings.folder import read_folder
from wildsign.photos import BURST_GAP, Burst, Photo, group_bursts
from wildsign.storage import open_database

SETTLE_SECONDS = 2.0
_SCHEMA = """
CREATE TABLE photos (name BLOB PRIMARY KEY, stamp TEXT, done INTEGER) WITHOUT ROWID;
CREATE TABLE watches (camera BLOB PRIMARY KEY, id TEXT, since REAL)
"""


def by_camera(photo: Photo) -> Photo:
    """Each first sub-folder is a camera."""
    return replace(photo, label=None, site=photo.name.split("/")[0] if "/" in photo.name else "")


def _stamp(photo: Photo) -> str | None:
    """A formatted card uses its names again, so a file is known by its size and time too."""
    try:
        status = photo.path.stat()
    except OSError:
        return None
    return f"{status.st_size} {status.st_mtime_ns}"


class Intake:
    def __init__(self, folder: Path, ledger: Path) -> None:
        self._folder = folder
        self._ledger = open_database(ledger, _SCHEMA)
        self._stamps: dict[str, str | None] = {}
        self.cameras: set[str] = set()

    def close(self) -> None:
        self._ledger.close()

    def new_bursts(self) -> list[Burst]:
        """A camera's latest burst waits for the next wake while photos may still be joining it."""
        photos = [by_camera(photo) for photo in read_folder(self._folder)]
        self.cameras = {photo.site for photo in photos}
        self._stamps = {photo.name: _stamp(photo) for photo in photos}
        new = [photo for photo in photos if not self._recorded(photo, done=True)]
        if new:
            time.sleep(SETTLE_SECONDS)
        growing = {photo for photo in new if _stamp(photo) != self._stamps[photo.name] or not _stamp(photo)}
        busy = {photo.site for photo in growing}
        bursts = group_bursts(photo for photo in new if photo not in growing)
        latest = {burst[0].site: burst for burst in sorted(bursts, key=_written)}
        return [
            burst
            for burst in bursts
            if burst is not latest[burst[0].site]
            or not (burst[0].site in busy or 0 <= time.time() - _written(burst) < BURST_GAP.total_seconds())
        ]

    def second_chance(self, damaged: Sequence[Photo]) -> bool:
        """A photo that will not decode may be a paused upload. It is damaged only if it is unchanged next time."""
        unseen = [photo for photo in damaged if not self._recorded(photo, done=False)]
        self.record(unseen, done=False)
        return bool(unseen)

    def record(self, photos: Sequence[Photo], done: bool = True) -> None:
        rows = [(os.fsencode(photo.name), self._stamps[photo.name], done) for photo in photos]
        with self._ledger:
            self._ledger.executemany("INSERT OR REPLACE INTO photos VALUES (?, ?, ?)", rows)

    def watch_since(self, camera: str, new_id: str, now: float) -> tuple[str, float]:
        """The id and start of this camera's spell of watching, which began at the first wake that found it."""
        key = os.fsencode(camera)
        with self._ledger:
            self._ledger.execute("INSERT OR IGNORE INTO watches VALUES (?, ?, ?)", (key, new_id, now))
        row = self._ledger.execute("SELECT id, since FROM watches WHERE camera = ?", [key]).fetchone()
        return row["id"], row["since"]

    def _recorded(self, photo: Photo, done: bool) -> bool:
        query = "SELECT 1 FROM photos WHERE name = ? AND stamp = ? AND done = ?"
        return bool(self._ledger.execute(query, (os.fsencode(photo.name), self._stamps[photo.name], done)).fetchone())


def _written(burst: Burst) -> float:
    return max(photo.path.stat().st_mtime if photo.path.exists() else 0 for photo in burst)
