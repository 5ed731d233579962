"""A column of times, in whichever spelling a spreadsheet or camera gave it."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta

from dateutil import parser

from wildsign.errors import WildsignError

_EXIF_DATE = re.compile(r"^(\d{4}):(\d\d):(\d\d)")
_YEAR_LAST = re.compile(r"^(\d{1,2})[-/.](\d{1,2})[-/.]\d{2,4}\b")
_SPREADSHEET_DAYS = re.compile(r"[3-6]\d{4}[.,]\d+")  # a date cell that lost its format
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)  # noqa: DTZ001
_NO_DATE = datetime.min  # noqa: DTZ901
_REMEDY = "write times like 2026-03-31 21:05:00"


def parse_times(texts: Sequence[str], source: object) -> list[datetime | None]:
    """Parse them all. Whether the day or the month comes first is settled by the column as a whole."""
    pairs = {text: (int(found[1]), int(found[2])) for text in texts if (found := _YEAR_LAST.match(text))}
    day_first = any(first > 12 for first, _ in pairs.values())
    month_first = any(second > 12 for _, second in pairs.values())
    unclear = next((text for text, (first, second) in pairs.items() if first != second), None)
    if unclear and day_first == month_first:
        raise WildsignError(f"In {source}, {unclear!r} could have its day or its month first: {_REMEDY}.")

    def parse(text: str) -> datetime | None:
        if _SPREADSHEET_DAYS.fullmatch(text):
            return _SPREADSHEET_EPOCH + timedelta(seconds=round(float(text.replace(",", ".")) * 86400))
        if not re.search(r"\d(:|T\d)", text):  # a date with no hour would make one burst of a whole day
            return None
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            time = parser.parse(
                _EXIF_DATE.sub(r"\1-\2-\3", text), default=_NO_DATE, dayfirst=day_first and text in pairs
            )
        if time.year == _NO_DATE.year:
            raise ValueError(text)
        return time

    times = []
    for text in texts:
        try:
            times.append(parse(text))
        except (ValueError, OverflowError):
            raise WildsignError(f"In {source}, {text!r} is not a date and time: {_REMEDY}.") from None
    return times
