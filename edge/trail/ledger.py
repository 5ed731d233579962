"""The unit's record of the files that it has taken in. If it cannot be written, files are only read again."""

import json
import logging
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from wildsign.storage import is_corruption, open_database, set_aside

_FORMAT_1 = """
CREATE TABLE photos (name BLOB PRIMARY KEY, stamp TEXT, done INTEGER) WITHOUT ROWID;
CREATE TABLE watches (camera BLOB PRIMARY KEY, id TEXT, since REAL)
"""
_TO_FORMAT_2 = """
ALTER TABLE photos ADD COLUMN camera BLOB;
ALTER TABLE photos ADD COLUMN content TEXT;
ALTER TABLE photos ADD COLUMN episode TEXT;
ALTER TABLE photos ADD COLUMN tries INTEGER NOT NULL DEFAULT 0;
CREATE INDEX photos_by_stamp ON photos (stamp);
CREATE INDEX photos_by_content ON photos (content);
CREATE INDEX photos_by_episode ON photos (episode);
CREATE INDEX photos_waiting ON photos (name) WHERE NOT done;
CREATE TABLE episodes (id TEXT PRIMARY KEY, camera BLOB, start REAL, end REAL, reading INTEGER, alerts TEXT);
CREATE INDEX episodes_by_time ON episodes (camera, start);
CREATE TABLE folders (name BLOB PRIMARY KEY, until INTEGER, digest TEXT);
CREATE TABLE cameras (name BLOB PRIMARY KEY, state TEXT)
"""

log = logging.getLogger(__name__)


def key(name: str) -> bytes:
    """A file's name need not be UTF-8."""
    return name.encode(errors="surrogateescape")


def text(name: bytes) -> str:
    return name.decode(errors="surrogateescape")


class Ledger:
    def __init__(self, path: Path) -> None:
        self._path, self._database, self.failed = path, self._open(path), False

    def close(self) -> None:
        self._database.close()

    @staticmethod
    def _open(path: Path) -> sqlite3.Connection:
        for _ in range(2):
            try:
                return open_database(path, f"{_FORMAT_1};{_TO_FORMAT_2}", [_TO_FORMAT_2])
            except sqlite3.Error as error:
                log.error("The record of files cannot be opened (%s).", error)
                if not is_corruption(error):
                    break
                set_aside(path)
        with suppress(sqlite3.Error):  # a full disk has no room for its journal, but it can still be read
            database = sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True, check_same_thread=False)
            database.row_factory = sqlite3.Row
            database.execute("SELECT 1 FROM cameras")
            return database
        return open_database(":memory:", f"{_FORMAT_1};{_TO_FORMAT_2}")

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if not self.failed:
                log.error("The record of files failed (%s), so some will be read again. None is counted twice.", error)
            self.failed = True
            if is_corruption(error):
                self._database.close()
                set_aside(self._path)
                self._database = self._open(self._path)

    def _read(self, query: str, *values: object) -> list[sqlite3.Row]:
        with self._surviving():
            return self._database.execute(query, values).fetchall()
        return []

    def _write(self, *changes: tuple[str, Sequence[Sequence[object]]]) -> None:
        with self._surviving(), self._database:
            for query, rows in changes:
                self._database.executemany(query, rows)

    def file(self, name: str) -> sqlite3.Row | None:
        return next(iter(self._read("SELECT * FROM photos WHERE name = ?", key(name))), None)

    def files_of_size(self, size: str) -> list[sqlite3.Row]:
        return self._read("SELECT * FROM photos WHERE stamp > ? AND stamp < ? LIMIT 100", f"{size} ", f"{size}!")

    def files_with(self, content: str | None) -> list[sqlite3.Row]:
        return self._read("SELECT * FROM photos WHERE content = ? LIMIT 100", content)

    def files_of(self, episode: str) -> list[sqlite3.Row]:
        return self._read("SELECT * FROM photos WHERE episode = ? ORDER BY name", episode)

    def waiting(self) -> set[str]:
        return {text(row["name"]) for row in self._read("SELECT name FROM photos WHERE NOT done")}

    def put_files(self, rows: Sequence[tuple[str, str, bool, str, str | None, str | None, int]]) -> None:
        """Each is its name, stamp, whether it is done with, camera, content, episode and tries."""
        values = [(key(name), stamp, done, key(camera), *rest) for name, stamp, done, camera, *rest in rows]
        self._write(("INSERT OR REPLACE INTO photos VALUES (?, ?, ?, ?, ?, ?, ?)", values))

    def forget_file(self, name: str) -> None:
        self._write(("DELETE FROM photos WHERE name = ?", [[key(name)]]))

    def episode(self, episode: str) -> sqlite3.Row | None:
        return next(iter(self._read("SELECT * FROM episodes WHERE id = ?", episode)), None)

    def episode_before(self, camera: str, moment: float) -> sqlite3.Row | None:
        query = "SELECT * FROM episodes WHERE camera = ? AND start <= ? ORDER BY start DESC LIMIT 1"
        return next(iter(self._read(query, key(camera), moment)), None)

    def put_episode(
        self,
        episode: str,
        camera: str,
        span: tuple[float, float] | tuple[None, None],
        reading: int,
        alerts: dict[str, str],
    ) -> None:
        row = episode, key(camera), *span, reading, json.dumps(alerts)
        self._write(("INSERT OR REPLACE INTO episodes VALUES (?, ?, ?, ?, ?, ?)", [row]))

    def folder(self, name: str) -> tuple[int, str]:
        """The time up to which its files were taken in, and their digest."""
        rows = self._read("SELECT until, digest FROM folders WHERE name = ?", key(name))
        return (rows[0]["until"], rows[0]["digest"]) if rows else (0, "")

    def put_folders(self, folders: dict[str, tuple[int, str]]) -> None:
        self._write(
            ("INSERT OR REPLACE INTO folders VALUES (?, ?, ?)", [(key(name), *folders[name]) for name in folders])
        )

    def cameras(self) -> dict[str, dict[str, Any]]:
        return {text(row["name"]): json.loads(row["state"]) for row in self._read("SELECT * FROM cameras")}

    def put_camera(self, name: str, state: dict[str, Any] | None) -> None:
        """None forgets it."""
        if state is None:
            self._write(("DELETE FROM cameras WHERE name = ?", [[key(name)]]))
        else:
            self._write(("INSERT OR REPLACE INTO cameras VALUES (?, ?)", [(key(name), json.dumps(state))]))

    def watch_since(self, place: str, new_id: str, now: float) -> tuple[str, float]:
        """The id and start of this camera's spell of watching, which began at the first wake that found it well."""
        self._write(("INSERT OR IGNORE INTO watches VALUES (?, ?, ?)", [(key(place), new_id, now)]))
        rows = self._read("SELECT id, since FROM watches WHERE camera = ?", key(place))
        return (rows[0]["id"], rows[0]["since"]) if rows else (new_id, now)

    def end_watch(self, place: str) -> None:
        self._write(("DELETE FROM watches WHERE camera = ?", [[key(place)]]))
