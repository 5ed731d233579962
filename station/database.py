"""The station's one SQLite file, with its pictures, and its backups."""

import sqlite3
from contextlib import closing
from importlib.resources import files
from pathlib import Path

from wildsign.errors import NewerFormatError, WildsignError
from wildsign.service import sole_use_of
from wildsign.storage import open_database, staged

FORMAT = 2
FILE = "station.sqlite"

Database = sqlite3.Connection


def connect(state: Path, create: bool = False) -> Database:
    if not create and not (state / FILE).is_file():
        raise WildsignError(f"{state} holds no station's data: give the station's --state folder.")
    return open_database(state / FILE, _sql("schema"), [_sql(f"migrate-{old}") for old in range(1, FORMAT)])


def _sql(name: str) -> str:
    return files("station").joinpath(f"{name}.sql").read_text()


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
                with closing(sqlite3.connect(scratch)) as restored:
                    restored.execute("PRAGMA journal_mode = WAL")
    except sqlite3.Error as error:
        raise WildsignError(f"{backup} is not a whole backup of a station ({error}): use another.") from None


def _copy(database: Database, target: Path) -> None:
    target.touch(0o600)  # it holds where rare animals live
    database.execute("VACUUM INTO ?", [str(target)])
