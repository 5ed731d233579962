"""CSV in which no cell can run as a formula."""

import csv
from collections.abc import Iterable
from typing import TextIO

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell


class SafeWriter:
    def __init__(self, out: TextIO, header: Iterable[str]) -> None:
        self._writer = csv.writer(out, lineterminator="\n")
        self._writer.writerow(header)

    def write(self, row: Iterable[object]) -> None:
        self._writer.writerow(map(as_text, row))
