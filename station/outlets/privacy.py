"""The one rule for which pictures may leave the station."""

from station.store.database import Database, Row
from station.store.sightings import picture_was_reviewed
from wildsign.labels import PERSON, UNIDENTIFIED, VEHICLE

PRIVATE = (PERSON, VEHICLE, "unusable")


def may_leave(database: Database, sighting: Row) -> bool:
    """Only once a person has seen an animal or nothing in it, or a detector has found nobody in its episode."""
    if sighting["label"] in PRIVATE:
        return False
    return bool(sighting["nobody"] or (sighting["label"] != UNIDENTIFIED and picture_was_reviewed(database, sighting)))
