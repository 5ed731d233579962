"""Each kind of report, written whole or not at all."""

from contextlib import closing
from pathlib import Path

from station.outlets.camtrap import write_package
from station.outlets.reports import write_events, write_history, write_sightings
from station.settings import Project
from station.store.database import connect, hold_snapshot
from station.store.deployments import outside_by_camera
from wildsign.errors import WildsignError
from wildsign.storage import require_vacant, staged

FILE_NAMES = {"csv": "sightings.csv", "events": "events.csv", "history": "history.csv", "camtrap-dp": "camtrap-dp"}


def write_report(state: Path, kind: str, out: Path, project: Project, species: str = "", occasion_days: int = 7) -> str:
    """Returns what it had to leave out, if anything."""
    if kind == "camtrap-dp":
        require_vacant(out)
    elif out.is_dir() or (out.exists() and out.suffix.lower() != ".csv"):
        raise WildsignError(f"{out} exists and is not a CSV file: choose another --out.")
    with closing(connect(state)) as database, staged(out) as scratch:
        hold_snapshot(database)  # while alerts go on arriving
        outside = sum(outside_by_camera(database).values()) if kind != "csv" else 0
        note = f"Left out: {outside} sightings outside every deployment, or while one was out of action." * bool(
            outside
        )
        if kind == "camtrap-dp":
            write_package(database, scratch, project, note)
            return note
        with scratch.open("w", encoding="utf-8", newline="") as file:
            if kind == "history":
                write_history(database, file, species, occasion_days)
            else:
                (write_sightings if kind == "csv" else write_events)(database, file)
    return note
