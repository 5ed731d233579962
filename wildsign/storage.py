"""Writing to disk so that a power cut leaves the old state or the new one."""

import fcntl
import hashlib
import os
import shutil
import sqlite3
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from wildsign.errors import NewerFormatError, WildsignError


def cache_folder(name: str) -> Path:
    folder = Path(os.environ.get("WILDSIGN_CACHE") or Path.home() / ".cache" / "wildsign") / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def sealed(content: bytes) -> bytes:
    """The content behind its SHA-256."""
    return hashlib.sha256(content).digest() + content


def unsealed(package: bytes) -> bytes | None:
    """The content, or None if it is damaged."""
    content = package[32:]
    return content if hashlib.sha256(content).digest() == package[:32] else None


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def staged(target: Path, replace_folder: bool = False) -> Iterator[Path]:
    """Give a scratch path for a file or folder, which becomes `target` only if the block ends well."""
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield scratch
        for path in (*scratch.rglob("*"), scratch):
            _flush(path)
        if replace_folder and target.is_dir():
            # A rename cannot replace a full folder, so the old one steps aside until the new one stands.
            old = target.rename(scratch.with_suffix(".old"))
            scratch.rename(target)
            shutil.rmtree(old)
        else:
            scratch.replace(target)
        _flush(target.parent)
    finally:
        if scratch.is_dir():
            shutil.rmtree(scratch)
        scratch.unlink(missing_ok=True)


@contextmanager
def in_turn(path: Path) -> Iterator[None]:
    """Wait until no other process is at work on `path`."""
    with path.with_name(f"{path.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def write_atomically(path: Path, content: bytes, mode: int = 0o644) -> None:
    with staged(path) as scratch:
        scratch.touch(mode)
        scratch.write_bytes(content)


def require_vacant(path: Path) -> None:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise WildsignError(f"{path} already exists: choose a new name, or remove it first.")


def open_database(path: Path | str, schema: str, migrations: Sequence[str] = ()) -> sqlite3.Connection:
    """Open a SQLite file whose commits survive a power cut, and create `schema` in a new one.

    `migrations` take an older file from format 1 to 2, from 2 to 3 and so on, all in one commit.
    """
    version = len(migrations) + 1
    database = sqlite3.connect(path, timeout=30, check_same_thread=False)
    try:
        database.row_factory = sqlite3.Row
        found = database.execute("PRAGMA user_version").fetchone()[0]
        if found > version:
            raise NewerFormatError(path, found, version)
        if found == 0:
            # Only a new file can be told to hand freed pages back to the disk.
            database.executescript("PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL;")
        if found < version:
            script = ";\n".join(migrations[found - 1 :]) if found else schema
            database.executescript(f"BEGIN IMMEDIATE; {script};\nPRAGMA user_version = {version}; COMMIT;")
        database.executescript(
            "PRAGMA synchronous = FULL; PRAGMA secure_delete = ON"
        )  # what is deleted may show people
    except BaseException:
        database.close()
        raise
    return database


def is_corruption(error: sqlite3.Error) -> bool:
    return type(error) is sqlite3.DatabaseError  # a full or busy disk raises one of its subclasses


def set_aside(database: Path) -> Path:
    """Keep a damaged database under another name, which is returned."""
    kept = database.with_name(f"{database.stem}.damaged-{time.time_ns()}.sqlite")
    for suffix in ("", "-wal", "-shm"):
        with suppress(OSError):
            Path(f"{database}{suffix}").rename(f"{kept}{suffix}")
    return kept
