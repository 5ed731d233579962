"""When a photo or a clip was taken."""

import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dateutil import parser
from PIL.ExifTags import IFD, Base

from wildsign.images import opened
from wildsign.photos import Photo

if TYPE_CHECKING:
    import av

_YEAR_FIRST = re.compile(r"(\d{4})[-:/.]?(\d\d?)[-:/.]?(\d\d?)[ T_:-]+(\d\d?)[-:.]?(\d\d)(?:[-:.]?(\d\d))?( ?[AP]M)?")
_OFFSET = re.compile(r"[+-](0\d|1[0-4]):[0-5]\d")
_MONTH_NAMED = re.compile(r"(?=.*[A-Za-z]{3})(?=.*\d:\d\d)(?=.*\b\d{4}\b).{0,40}")
_TAGS = (Base.DateTimeOriginal, Base.OffsetTimeOriginal), (Base.DateTimeDigitized, Base.OffsetTimeDigitized)
# Each kind of Reconyx maker note by its start: where its time lies, how it is packed, and which field is the month.
_RECONYX = {b"\x01\xf1": (22, "6H", 3), b"RECONYXUF": (59, "5BH", 4), b"RECONYXH2": (62, "6H", 4)}
_YEARS = range(1972, 2200)  # containers write 1904 or 1970 for no time at all


def with_time(photo: Photo) -> Photo:
    """With the listing's time, else the camera's, else the file's."""
    if photo.time or photo.problem:
        return photo
    with suppress(Exception):  # whatever is wrong with its metadata, the picture may be good
        for time in (_clip_times if photo.is_clip else _photo_times)(photo.path):
            if time and time.year in _YEARS:
                return replace(photo, time=time)
    with suppress(OSError, ValueError, OverflowError):
        return replace(photo, time=datetime.fromtimestamp(photo.path.stat().st_mtime, timezone.utc), timed_by_file=True)
    return photo


def _photo_times(path: Path) -> Iterator[datetime | None]:
    with opened(path) as image:
        exif = image.getexif()
        tags = dict(exif)
        with suppress(Exception):
            tags |= exif.get_ifd(IFD.Exif)
    for time, offset in _TAGS:
        yield parse_time(tags.get(time), tags.get(offset))
    yield reconyx_time(tags.get(Base.MakerNote))
    yield parse_time(tags.get(Base.DateTime), tags.get(Base.OffsetTime))  # last, since editors change it


@contextmanager
def opened_clip(path: Path) -> Iterator["av.container.InputContainer"]:
    import av  # here, since a unit without clips can spare its memory

    # Cameras write tags in any encoding. Before PyAV 19, which JetPack 6's Python cannot have, that is an error.
    lenient: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.partition(".")[0]) < 19 else {}
    # From an open file and with no other protocol, so that a playlist in disguise can fetch nothing.
    with path.open("rb") as file, av.open(file, "r", options={"protocol_whitelist": "none"}, **lenient) as clip:
        yield clip


def _clip_times(path: Path) -> Iterator[datetime | None]:
    """Trail cameras know no zones: where the format asks for UTC, they write what their clock says."""
    with opened_clip(path) as clip:
        tags = [clip.metadata, *(stream.metadata for stream in clip.streams.video)]
    tags = [{key.lower(): text for key, text in some.items()} for some in tags]
    return (parse_time(some.get(key)) for key in ("creation_time", "date") for some in tags)


def parse_time(value: object, offset: object = None) -> datetime | None:
    text = (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip("\0 \n")
    with suppress(ValueError, OverflowError):
        if found := _YEAR_FIRST.match(text):
            zone = _OFFSET.match(str(offset)) or _OFFSET.match(text, found.end())
            spelt = "{}-{}-{} {}:{}:{}".format(*found.groups("00")) + (found[7] or "")
            return parser.parse(f"{spelt} {zone[0] if zone else ''}")
        if _MONTH_NAMED.fullmatch(text):
            return parser.parse(text, ignoretz=True)
    return None


def reconyx_time(note: object) -> datetime | None:
    for start, (place, layout, month_at) in _RECONYX.items():
        for byte_order in "<>" if isinstance(note, bytes) and note.startswith(start) else "":
            with suppress(ValueError, struct.error):
                fields = struct.unpack_from(byte_order + layout, note, place)  # type: ignore[arg-type]
                second, minute, hour, *_, year = fields
                return datetime(year, fields[month_at], fields[7 - month_at], hour, minute, second)  # noqa: DTZ001
    return None
