"""Messages wait here, on disk, until the station has stored them. The latest stay on, in case it loses them."""

import logging
import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from wildsign.messages import Kind, Receipt
from wildsign.storage import is_corruption, open_database, set_aside

MAX_IN_MEMORY = 20_000  # messages held while the disk takes none
MAX_DELIVERED = 20_000
_FORMAT_1 = """
CREATE TABLE messages (kind TEXT, id TEXT, revision INTEGER, priority INTEGER, payload BLOB, UNIQUE (kind, id));
CREATE INDEX by_priority ON messages (priority);
CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER)
"""
_TO_FORMAT_2 = """
CREATE TABLE delivered (
    kind TEXT, id TEXT, revision INTEGER, priority INTEGER, payload BLOB, serial INTEGER, UNIQUE (kind, id)
)
"""
_SCHEMA = f"{_FORMAT_1};{_TO_FORMAT_2}"
_SETTLED = "FROM messages WHERE kind = :kind AND id = :id AND revision <= :revision"
_KEEP = f"INSERT OR REPLACE INTO delivered SELECT *, :serial {_SETTLED} AND :serial AND kind != 'frames'"
_PUT = """
INSERT INTO messages VALUES (?, ?, ?, ?, ?) ON CONFLICT (kind, id) DO UPDATE
SET revision = excluded.revision, priority = excluded.priority, payload = excluded.payload
WHERE excluded.revision >= revision
"""

log = logging.getLogger(__name__)


class Priority(IntEnum):
    PEOPLE_ALERT = -1  # and vehicles
    UNKNOWN_ALERT = 0
    ALERT = 1
    EFFORT = 2
    FEATURES = 3
    UNKNOWN_PICTURE = 4
    PICTURE = 5


class Envelope(NamedTuple):
    kind: Kind
    id: str
    revision: int
    priority: int
    payload: bytes

    @property
    def receipt(self) -> Receipt:
        return Receipt(kind=self.kind, id=self.id, revision=self.revision)


class Outbox:
    """A full disk or a damaged file never raises from here: messages are held in memory until it passes."""

    def __init__(self, path: Path, make_room: Callable[[], bool] = lambda: False) -> None:
        self._path, self._make_room = path, make_room
        self._lock = threading.RLock()
        self._memory = open_database(":memory:", _SCHEMA)
        self._disk: sqlite3.Connection | None = None
        self._mending = False
        self.counters: Counter[str] = Counter()  # saved with every write
        self.fault: str | None = None
        self.unsaved = 0  # messages that are only in memory
        self.retry_disk()

    def close(self) -> None:
        with self._lock:
            self.retry_disk()
            for database in self._databases():
                database.close()

    def put(self, envelopes: Sequence[Envelope]) -> None:
        with self._lock:
            while not self._write(_PUT, envelopes):
                if not (self._disk and (self._make_room() or self.drop_delivered(500) or self.drop_pictures(1 << 20))):
                    break
            else:
                return
            text = [envelope for envelope in envelopes if envelope.kind != "pictures"]
            if self.unsaved >= MAX_IN_MEMORY:
                text = []
            self.counters.update(f"dropped {envelope.kind}" for envelope in envelopes if envelope not in text)
            with self._memory:
                self._memory.executemany(_PUT, text)
            self._count_unsaved()

    def first(self, limit: int) -> list[Envelope]:
        """The most urgent, and of those the oldest."""
        rows = self._read("SELECT * FROM messages ORDER BY priority, rowid LIMIT ?", limit)
        return sorted((Envelope(*row) for row in rows), key=lambda envelope: envelope.priority)[:limit]

    def settle(self, receipts: Mapping[Receipt, int | None]) -> None:
        """Each with the serial of the station's commit, if it is to be kept. A later revision that is waiting stays."""
        keys = [{**vars(receipt), "serial": serial} for receipt, serial in receipts.items()]
        delete = f"DELETE {_SETTLED}"
        with self._lock, self._memory:
            self._memory.executemany(delete, keys)
            if not self._write(_KEEP, keys, then=delete) and not self._write(delete, keys) and self._make_room():
                self._write(delete, keys)
            self._count_unsaved()
            self.drop_delivered(MAX_DELIVERED, spared=MAX_DELIVERED)

    def rewind(self, serial: int) -> None:
        """Send again what the station stored after this commit of its own, since it no longer has that."""
        with self._lock:
            if self.counters["forgotten up to"] > serial:
                self.counters["gap found"], self.counters["forgotten up to"] = int(time.time()), serial
            lost = "FROM delivered WHERE serial > ?"
            again = f"INSERT OR IGNORE INTO messages SELECT kind, id, revision, priority, payload {lost} ORDER BY rowid"
            self._write(again, [[serial]], then=f"DELETE {lost}")

    def drop_delivered(self, count: int, spared: int = 0) -> bool:
        """The oldest, but none of the last `spared` deliveries. Says whether any went."""
        old = "rowid <= (SELECT max(rowid) FROM delivered) - ?"
        with self._lock:
            rows = self._read(f"SELECT rowid, serial FROM delivered WHERE {old} ORDER BY rowid LIMIT ?", spared, count)
            self.counters["forgotten up to"] = max([self.counters["forgotten up to"], *(row[1] for row in rows)])
            return bool(rows) and self._write("DELETE FROM delivered WHERE rowid <= ?", [[rows[-1][0]]])

    def erase(self, alert_id: str, kinds: Sequence[Kind]) -> None:
        keys, where = [(kind, alert_id) for kind in kinds], "WHERE kind = ? AND id = ?"
        with self._lock, self._memory:
            self._memory.executemany(f"DELETE FROM messages {where}", keys)
            self._write(f"DELETE FROM messages {where}", keys, then=f"DELETE FROM delivered {where}")
            if "pictures" in kinds:
                self._read("PRAGMA wal_checkpoint(TRUNCATE)")

    def __len__(self) -> int:
        return sum(row[0] for row in self._read("SELECT count(*) FROM messages"))

    @property
    def size(self) -> int:
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return sum(row[0] for row in self._read(query))

    def drop_pictures(self, size: int) -> bool:
        """Drop about `size` bytes of pictures, those of unknowns last. Says whether any went."""
        query = (
            "SELECT id FROM messages WHERE priority >= ? AND kind = 'pictures' ORDER BY priority DESC, rowid LIMIT ?"
        )
        with self._lock:
            ids = self._read(query, Priority.UNKNOWN_PICTURE, size // 10_000 + 1)
            if not ids or not self._write("DELETE FROM messages WHERE kind = 'pictures' AND id = ?", ids):
                return False
            self.counters["dropped pictures"] += len(ids)
            return True

    def retry_disk(self) -> None:
        """Open the file if it is not open, and move to it what was held in memory."""
        with self._lock:
            while self._disk is None:
                try:
                    self._disk = open_database(self._path, _SCHEMA, [_TO_FORMAT_2])
                    self.counters |= Counter(dict(self._disk.execute("SELECT * FROM counters").fetchall()))
                except sqlite3.Error as error:
                    self._failed(error)
                    if self._disk is None and not self._make_room():
                        return
            if self._write(_PUT, self._memory.execute("SELECT * FROM messages").fetchall()):
                with self._memory:
                    self._memory.execute("DELETE FROM messages")
                self.unsaved = 0

    def _count_unsaved(self) -> None:
        self.unsaved = self._memory.execute("SELECT count(*) FROM messages").fetchone()[0]

    def _databases(self) -> list[sqlite3.Connection]:
        return [self._disk, self._memory] if self._disk else [self._memory]

    def _read(self, query: str, *values: object) -> list[sqlite3.Row]:
        rows = []
        with self._lock:
            for database in self._databases():
                try:
                    rows += database.execute(query, values).fetchall()
                except sqlite3.Error as error:
                    self._failed(error)
                    rows += self._disk.execute(query, values).fetchall() if self._disk not in (None, database) else []
        return rows

    def _write(self, statement: str, rows: Sequence[Sequence[object] | Mapping[str, object]], then: str = "") -> bool:
        for _ in range(2):
            if not (disk := self._disk):
                break
            try:
                with disk:
                    for one in filter(None, (statement, then)):
                        disk.executemany(one, rows)
                    disk.executemany("INSERT OR REPLACE INTO counters VALUES (?, ?)", list(self.counters.items()))
            except sqlite3.Error as error:
                self._failed(error)
            else:
                self.fault = None
                return True
        return False

    def _failed(self, error: sqlite3.Error) -> None:
        if is_corruption(error) and not self._mending:
            self._set_aside()
            return
        if self.fault is None:
            log.warning("The outbox cannot be written (%s).", error)
        self.fault = f"The outbox cannot be written ({error})."
        if self._disk:
            with suppress(sqlite3.Error):
                self._disk.execute("PRAGMA wal_checkpoint(RESTART)")  # lets the log reuse its own space

    def _set_aside(self) -> None:
        """Keep the damaged file, and start a new one with whatever can still be read from it."""
        if self._disk:
            self._disk.close()
        self._disk = None
        kept = set_aside(self._path)
        log.error("The outbox is damaged. It is kept as %s, and a new one is started.", kept)
        self.counters["dropped damaged outboxes"] += 1
        self._mending = True
        try:
            self.retry_disk()
            for order in ("ASC", "DESC"):  # from both ends, up to the damage
                with suppress(sqlite3.Error), closing(sqlite3.connect(kept)) as damaged:
                    self._salvage(damaged.execute(f"SELECT * FROM messages ORDER BY rowid {order}"))
        finally:
            self._mending = False

    def _salvage(self, rows: Iterable[Sequence[object]]) -> None:
        batch = []
        try:
            for row in rows:
                batch.append(row)
                if len(batch) == 500:
                    self._write(_PUT, batch)
                    batch.clear()
        finally:
            self._write(_PUT, batch)
