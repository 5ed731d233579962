"""The one rule for which pictures may leave the station."""

import sqlite3

from station.database import Database
from wildsign.labels import PERSON, VEHICLE

PRIVATE = (PERSON, VEHICLE, "unusable")


def may_leave(database: Database, sighting: sqlite3.Row) -> bool:
    """Only once a person has seen an animal or nothing in it, or a detector has found nobody in its episode."""
    if sighting["label"] in PRIVATE:
        return False
    query = "SELECT 1 FROM pictures WHERE id = ? AND unit = ? AND reviewed"
    return bool(sighting["nobody"] or database.execute(query, (sighting["id"], sighting["unit"])).fetchone())
