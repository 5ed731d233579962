"""CSV listings, as spreadsheets save them."""

import csv
import io
import itertools
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from wildsign.errors import WildsignError
from wildsign.listings.times import parse_times
from wildsign.photos import Photo

HEADER_WITHIN_ROWS = 30
MAX_LISTING_BYTES = 1_000_000_000  # about five million photos
MISSING = {"NA", "NaN", "nan", "<NA>"}  # as R and pandas write it
_COLUMN_NAMES = {
    "file": ("file", "filename", "filepath", "path", "image", "photo"),
    "label": ("label", "species", "class"),
    "site": ("site", "location", "station"),
    "camera": ("camera", "cameraid", "cam"),
    "sequence": ("sequence", "seqid", "sequenceid"),
    "time": ("time", "datetime", "timestamp"),
    "date": ("date",),
    "labelled_by": ("labelledby", "labeledby"),
}


def _plain(heading: str) -> str:
    return "".join(filter(str.isalnum, heading.casefold()))


def within_limit(path: Path) -> Path:
    if path.stat().st_size > MAX_LISTING_BYTES:
        raise WildsignError(f"{path} is over the limit of 1 GB for a listing: split it.")
    return path


def read_rows(path: Path, key_names: tuple[str, ...]) -> Iterator[tuple[int, dict[str, str]]]:
    """Rows below the first line that names a key column, by lower-case heading, each with its line's number."""
    try:
        text = within_limit(path).read_text("utf-8-sig")
        for delimiter in ",;\t|":
            rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            for row in itertools.islice(rows, HEADER_WITHIN_ROWS):
                header = [_plain(cell) for cell in row]
                if set(header) & set(key_names):
                    break
            else:
                continue
            for row in rows:
                if any(cell.strip() for cell in row[len(header) :]):
                    raise WildsignError(
                        f"Line {rows.line_num} of {path} has more cells than the header: "
                        f"put quotes around text that holds {delimiter!r}."
                    )
                if any(map(str.strip, row)) and [_plain(cell) for cell in row] != header:
                    cells = ("" if cell.strip() in MISSING else cell.strip() for cell in row)
                    yield rows.line_num, dict(zip(header, cells, strict=False))
            return
    except (UnicodeDecodeError, csv.Error):
        raise WildsignError(f"{path} is not a CSV in UTF-8: save it again as 'CSV UTF-8'.") from None
    raise WildsignError(f"{path} has no `{key_names[0]}` column: add a header row that names it.")


def locate(root: Path, name: str) -> Path:
    """The file that a listing names, though Windows spelt its slashes or a Mac its accents."""
    name = name.replace("\\", "/")
    if name.isascii():
        return root / name
    forms = [root / name, root / unicodedata.normalize("NFC", name), root / unicodedata.normalize("NFD", name)]
    return next((path for path in forms if path.exists()), forms[0])


def read_table(path: Path) -> list[Photo]:
    rows = [
        {column: next((row[name] for name in names if name in row), "") for column, names in _COLUMN_NAMES.items()}
        for _, row in read_rows(path, _COLUMN_NAMES["file"])
    ]
    rows = [row for row in rows if row["file"]]
    times = parse_times([row["time"] and f"{row['date']} {row['time']}".strip() for row in rows], path)
    return [
        Photo(
            locate(path.parent, row["file"]),
            row["file"],
            row["label"],
            row["site"] or row["camera"],
            row["sequence"],
            time,
            camera="/".join(filter(None, (row["site"], row["camera"]))),
            model_labelled=row["labelled_by"].casefold() == "model",
        )
        for row, time in zip(rows, times, strict=True)
    ]
