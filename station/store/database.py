"""The station's one SQLite file, with its pictures, and its backups."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from importlib.resources import files
from pathlib import Path

from wildsign.errors import NewerFormatError, WildsignError
from wildsign.service import sole_use_of
from wildsign.storage import open_database, staged

FORMAT = 3
FILE = "station.sqlite"

Database = sqlite3.Connection
Row = sqlite3.Row


def connect(state: Path, create: bool = False) -> Database:
    if not create and not (state / FILE).is_file():
        raise WildsignError(f"{state} holds no station's data: give the station's --state folder.")
    return open_database(state / FILE, *_scripts())


@cache
def _scripts() -> tuple[str, list[str]]:
    schema, records, derived, first, second = (
        files("station.store").joinpath(f"{name}.sql").read_text()
        for name in ("schema", "records", "derived", "migrate-1", "migrate-2")
    )
    return schema + records + derived, [first, second.replace("\n-- records.sql\n", records) + derived]


@contextmanager
def writing(database: Database) -> Iterator[None]:
    """One commit, in which nothing that is read can be changed by another."""
    with database:
        database.execute("BEGIN IMMEDIATE")
        yield


def hold_snapshot(database: Database) -> None:
    database.execute("BEGIN")


def wipe_log(database: Database) -> None:
    """What was deleted lingers in the write-ahead log until then."""
    database.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def fact(database: Database, name: str) -> float:
    row = database.execute("SELECT value FROM facts WHERE name = ?", [name]).fetchone()
    return row["value"] if row else 0


def put_fact(database: Database, name: str, value: float) -> None:
    database.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", (name, value))


def back_up(state: Path, out: Path) -> None:
    """A consistent copy, also while the station runs."""
    if out.exists():
        raise WildsignError(f"{out} already exists: choose a new name.")
    with closing(connect(state)) as database, staged(out) as scratch:
        _copy(database, scratch)


def restore_from(backup: Path, state: Path) -> None:
    if (state / FILE).exists():
        raise WildsignError(f"{state} already holds a station's data: restore into a new --state folder.")
    try:
        with closing(sqlite3.connect(f"{backup.absolute().as_uri()}?mode=ro", uri=True)) as source:
            if (found := source.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
                raise NewerFormatError(backup, found, FORMAT)
            source.execute("SELECT id FROM sightings LIMIT 1")
            if (verdict := source.execute("PRAGMA quick_check").fetchone()[0]) != "ok":
                raise sqlite3.DatabaseError(verdict.splitlines()[-1])
            with sole_use_of(state), staged(state / FILE) as scratch:
                _copy(source, scratch)
                with closing(open_database(scratch, *_scripts())) as restored:
                    with restored:
                        (heard,) = restored.execute("SELECT coalesce(max(heard), 1) FROM units").fetchone()
                        put_fact(restored, "restored from", heard)
                    restored.execute("PRAGMA journal_mode = WAL")
    except sqlite3.Error as error:
        raise WildsignError(f"{backup} is not a whole backup of a station ({error}): use another.") from None


def _copy(database: Database, target: Path) -> None:
    target.touch(0o600)  # it holds where rare animals live
    database.execute("VACUUM INTO ?", [str(target)])
