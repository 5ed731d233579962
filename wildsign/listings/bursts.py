"""How files group into bursts. They are sorted in a scratch database, so that any card takes little memory."""

import os
import pickle
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import chain, groupby, pairwise
from pathlib import PurePath

from wildsign.listings.cameras import camera_of
from wildsign.listings.metadata import with_time
from wildsign.photos import Burst, Photo

GAP_SECONDS = 60  # as in MegaDetector
MAX_SECONDS, MAX_FILES = 300, 50  # else a time-lapse would be one burst
MAX_SEQUENCE_FILES = 200
# Files that were copied get times that say nothing: they come faster than a camera shoots, or in greater numbers.
COPIED_SECONDS, COPIED_FILES = 0.25, 10

Placed = tuple[bytes, Photo]  # with its place in the order of results


def group_bursts(photos: Iterable[Photo], by_time: bool = False) -> Iterator[Burst]:
    """By `sequence`, else by time within a camera. Bursts come as they were listed, or else by camera and time."""
    with closing(sqlite3.connect("", check_same_thread=False)) as shelf:
        shelf.executescript(
            """PRAGMA journal_mode = OFF; PRAGMA cache_size = -10000;
            CREATE TABLE photos (camera, name, position, photo);
            CREATE TABLE rolls (roll, moment, position, photo);
            CREATE TABLE bursts (position, burst);"""
        )
        listed = ((number, with_time(photo)) for number, photo in enumerate(photos))
        rows = ((_folder(one), _bytes(one.name), _bytes(f"{number:012}"), pickle.dumps(one)) for number, one in listed)
        shelf.executemany("INSERT INTO photos VALUES (?, ?, ?, ?)", rows)

        by_name = _loaded(shelf.execute("SELECT position, photo FROM photos ORDER BY camera, name"))
        timed = ((_position(photo) if by_time else position, photo) for position, photo in _with_hybrid_times(by_name))
        rolls = (
            (_roll(one), 0 if one.sequence else one.moment, position, pickle.dumps(one)) for position, one in timed
        )
        shelf.executemany("INSERT INTO rolls VALUES (?, ?, ?, ?)", rolls)

        in_rolls = _loaded(shelf.execute("SELECT position, photo FROM rolls ORDER BY roll, moment, position"))
        cut = (burst for _, roll in groupby(in_rolls, lambda placed: _roll(placed[1])) for burst in _cut(roll))
        bursts = ((burst[0][0], pickle.dumps(tuple(photo for _, photo in burst))) for burst in cut)
        shelf.executemany("INSERT INTO bursts VALUES (?, ?)", bursts)
        for (burst,) in shelf.execute("SELECT burst FROM bursts ORDER BY position"):
            yield pickle.loads(burst)


def _bytes(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def _loaded(rows: Iterable[tuple[bytes, bytes]]) -> Iterator[Placed]:
    return ((position, pickle.loads(photo)) for position, photo in rows)


def _folder(photo: Photo) -> bytes:
    return _bytes(photo.camera or camera_of(PurePath(photo.name.replace("\\", "/")).parts[:-1]))


def _position(photo: Photo) -> bytes:
    when = "~" if photo.timed_by_file or not photo.time else f"{photo.moment + 1e11:016.3f}"
    return b"\0".join((_folder(photo), _bytes(when), _bytes(photo.name)))


def _roll(photo: Photo) -> bytes:
    """Only files of one roll can share a burst."""
    if photo.problem or not (photo.sequence or photo.time):
        return b"alone " + _bytes(photo.name)
    if photo.sequence:
        return b"sequence " + _bytes(f"{photo.camera}\0{photo.sequence}")
    return (b"written " if _has_only_its_files_time(photo) else b"taken ") + _folder(photo)


def _has_only_its_files_time(photo: Photo) -> bool:
    return photo.timed_by_file and not photo.follows_photos


def _with_hybrid_times(by_name: Iterable[Placed]) -> Iterator[Placed]:
    """In hybrid mode a clip follows its photos by name, and often has no time of its own."""
    before = None
    for position, photo in by_name:
        follows = before and not (before.is_clip or before.timed_by_file) and before.path.parent == photo.path.parent
        if (
            before
            and before.time
            and follows
            and photo.is_clip
            and photo.timed_by_file
            and _written_together(before, photo)
        ):
            yield position, replace(photo, time=before.time, follows_photos=True)
        else:
            yield position, photo
        before = photo


def _written_together(photo: Photo, clip: Photo) -> bool:
    try:
        return abs(os.path.getmtime(clip.path) - os.path.getmtime(photo.path)) <= MAX_SECONDS  # noqa: PTH204
    except OSError:
        return False


def _cut(roll: Iterator[Placed]) -> Iterator[list[Placed]]:
    burst, copied = [next(roll)], False
    is_sequence, by_file = bool(burst[0][1].sequence), _has_only_its_files_time(burst[0][1])
    for placed in chain(roll, [None]):
        gap = placed[1].moment - burst[-1][1].moment if placed else 0
        if placed is None or (len(burst) == MAX_SEQUENCE_FILES if is_sequence else gap > GAP_SECONDS):
            yield burst
            burst, copied = [], False
        elif by_file and not is_sequence and (copied or gap < COPIED_SECONDS or len(burst) == COPIED_FILES):
            yield from ([one] for one in burst)
            burst, copied = [], True
        if placed:
            burst.append(placed)
        while not is_sequence and (len(burst) > MAX_FILES or (burst and _span(burst) > MAX_SECONDS)):
            # At its longest pause, so that one trigger's photos stay together.
            _, end = max((after[1].moment - one[1].moment, end) for end, (one, after) in enumerate(pairwise(burst), 1))
            yield burst[:end]
            burst = burst[end:]


def _span(burst: list[Placed]) -> float:
    return burst[-1][1].moment - burst[0][1].moment
