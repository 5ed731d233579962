"""A site's list of species, as people type or save it."""

import os
import re
from pathlib import Path

from wildsign.errors import WildsignError
from wildsign.labels import NOT_SPECIES, checked_name, spellings
from wildsign.listings.table import read_rows
from wildsign.model import HEAD_CAPACITY

MAX_BYTES = 1_000_000
_HEADINGS = ("commonname", "species", "name", "label")
_SEPARATORS = r"[,;|\t]"


def read_names(given: str) -> list[str]:
    """From names with commas between them, or from a file: a name on each line, or a table with a `species` column."""
    if os.path.isfile(given):  # noqa: PTH113 - pathlib fails on a list that is too long for a file's name
        typed = _in_file(Path(given))
    elif re.search(r"\.(txt|csv|tsv|xlsx?|ods)$", given, re.IGNORECASE):
        raise WildsignError(f"There is no file {given}: check the path.")
    else:
        typed = re.split(rf"{_SEPARATORS}|\n", given)
    spelling = spellings(name.strip(' "*•-') for name in typed if any(map(str.isalpha, name)))
    names = [checked_name(name) for name in dict.fromkeys(spelling.values()) if name and name not in NOT_SPECIES]
    if not 1 <= len(names) <= HEAD_CAPACITY:
        raise WildsignError(f"--species has {len(names)} names: give 1 to {HEAD_CAPACITY}, with commas between them.")
    return names


def _in_file(path: Path) -> list[str]:
    if path.stat().st_size > MAX_BYTES:
        raise WildsignError(f"{path} is over the limit of 1 MB for a list of species: check the path.")
    try:
        return [next((row[name] for name in _HEADINGS if name in row), "") for _, row in read_rows(path, _HEADINGS)]
    except WildsignError as error:
        if "column" not in str(error):
            raise
    lines = [line.strip(" ,;\t") for line in path.read_text("utf-8-sig").splitlines() if line.strip(" ,;\t")]
    if len(lines) > 1 and any(re.search(_SEPARATORS, line) for line in lines):
        raise WildsignError(f"{path} has several columns: put the heading `species` over the one with the names.")
    return [name for line in lines for name in re.split(_SEPARATORS, line)]
