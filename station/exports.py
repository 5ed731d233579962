"""Each kind of report, written whole or not at all."""

from contextlib import closing
from pathlib import Path

from station.camtrap import write_package
from station.database import connect
from station.reports import write_events, write_sightings
from station.settings import Project
from wildsign.errors import WildsignError
from wildsign.storage import require_vacant, staged

FILE_NAMES = {"csv": "sightings.csv", "events": "events.csv", "camtrap-dp": "camtrap-dp"}


def write_report(state: Path, kind: str, out: Path, project: Project) -> None:
    if kind == "camtrap-dp":
        require_vacant(out)
    elif out.is_dir() or (out.exists() and out.suffix.lower() != ".csv"):
        raise WildsignError(f"{out} exists and is not a CSV file: choose another --out.")
    with closing(connect(state)) as database, staged(out) as scratch:
        database.execute("BEGIN")  # one snapshot, while alerts go on arriving
        if kind == "camtrap-dp":
            write_package(database, scratch, project)
            return
        with scratch.open("w", encoding="utf-8", newline="") as file:
            (write_sightings if kind == "csv" else write_events)(database, file)
