"""Sightings as a Camtrap DP 1.0.2 package."""

import csv
import json
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from station.database import Database
from station.deployments import Deployment, deployments
from station.privacy import may_leave
from station.reports import sightings_of
from station.settings import Project
from station.sightings import boxes_in_picture, local_time, picture_of
from wildsign.errors import WildsignError
from wildsign.labels import label_key
from wildsign.photos import Box
from wildsign.spreadsheet import as_text

STANDARD = "https://raw.githubusercontent.com/tdwg/camtrap-dp/1.0.2"
COLUMNS = {
    "deployments": """deploymentID locationID locationName latitude longitude coordinateUncertainty deploymentStart
        deploymentEnd setupBy cameraID cameraModel cameraDelay cameraHeight cameraDepth cameraTilt cameraHeading
        detectionDistance timestampIssues baitUse featureType habitat deploymentGroups deploymentTags
        deploymentComments""",
    "media": """mediaID deploymentID captureMethod timestamp filePath filePublic fileName fileMediatype exifData
        favorite mediaComments""",
    "observations": """observationID deploymentID mediaID eventID eventStart eventEnd observationLevel observationType
        cameraSetupType scientificName count lifeStage sex behavior individualID individualPositionRadius
        individualPositionAngle individualSpeed bboxX bboxY bboxWidth bboxHeight classificationMethod classifiedBy
        classificationTimestamp classificationProbability observationTags observationComments""",
}
# The standard's `unknown` means that nobody can tell what was recorded, so an unfamiliar animal is an `animal`.
_NOT_ANIMALS = {"person": "human", "vehicle": "vehicle", "unusable": "unknown"}


def write_package(database: Database, folder: Path, project: Project) -> None:
    places = list(deployments(database))
    if not places:
        raise WildsignError("The station has stored nothing yet, and a Camtrap DP package cannot be empty.")
    if lost := sorted({place.unit for place in places if place.latitude is None}):
        raise WildsignError(f"Camtrap DP needs a position for {', '.join(lost)}: enter it on the station's Units page.")

    (folder / "media").mkdir(parents=True)
    scientific = {label_key(label): name for label, name in project.scientific_names.items()}
    taxa: set[str] = set()
    with ExitStack() as stack:
        tables = {}
        for name, columns in COLUMNS.items():
            file = stack.enter_context((folder / f"{name}.csv").open("w", encoding="utf-8", newline=""))
            tables[name] = csv.DictWriter(file, columns.split())
            tables[name].writeheader()
        for place in places:
            doubtful_times = False
            for row in sightings_of(database, place):
                observation = _observation(row, place, scientific)
                tables["observations"].writerow(observation)
                taxa.add(observation["scientificName"])
                doubtful_times |= row["clock"] in ("wrong", "file")
                if row["pictured"] and may_leave(database, row):
                    (folder / "media" / f"{row['id']}.jpg").write_bytes(picture_of(database, row["id"]) or b"")
                    tables["media"].writerow(_medium(row, place))
                    tables["observations"].writerows(_boxed(observation, boxes_in_picture(row)))
            tables["deployments"].writerow(_deployment(place, doubtful_times))
    (folder / "datapackage.json").write_text(json.dumps(_descriptor(project, places, taxa - {""}), indent=2))


def _deployment(place: Deployment, doubtful_times: bool) -> dict[str, Any]:
    return {
        "deploymentID": place.id,
        "latitude": place.latitude,
        "longitude": place.longitude,
        "deploymentStart": local_time(place.start, place.utc_offset).isoformat(),
        "deploymentEnd": local_time(place.end, place.utc_offset).isoformat(),
        "cameraID": f"{place.unit} {place.camera}".strip(),
        "timestampIssues": str(doubtful_times).lower(),
        "deploymentTags": f"hoursWatched:{place.watched / 3600:.2f}",
    }


def _medium(row: sqlite3.Row, place: Deployment) -> dict[str, Any]:
    return {
        "mediaID": row["id"],
        "deploymentID": place.id,
        "captureMethod": "activityDetection",
        "timestamp": local_time(row["at"], row["utc_offset"]).isoformat(),
        "filePath": f"media/{row['id']}.jpg",
        "filePublic": "false",
        "fileMediatype": "image/jpeg",
    }


def _observation(row: sqlite3.Row, place: Deployment, scientific: dict[str, str]) -> dict[str, Any]:
    label = row["label"]
    name = ""
    if label not in _NOT_ANIMALS and label != "unknown":
        name = scientific.get(label_key(label), label)
    return {
        "observationID": row["id"],
        "deploymentID": place.id,
        "eventID": row["id"],
        "eventStart": local_time(row["at"], row["utc_offset"]).isoformat(),
        "eventEnd": local_time(row["at"] + row["duration"], row["utc_offset"]).isoformat(),
        "observationLevel": "event",
        "observationType": _NOT_ANIMALS.get(label, "animal"),
        "scientificName": as_text(name),
        "count": row["count"],
        "classificationMethod": "human" if row["review"] else "machine",
        "classifiedBy": "" if row["review"] else f"Wildsign species set {row['species_set']}".strip(),
        "observationTags": "wildsign:unknown" if label == "unknown" else "",
    }


def _boxed(event: dict[str, Any], boxes: list[Box]) -> Iterator[dict[str, Any]]:
    """The standard ties a box to a picture, so each is an observation of its own, at the media level."""
    for number, box in enumerate(boxes, 1):
        sides = dict(zip(("bboxX", "bboxY", "bboxWidth", "bboxHeight"), box.rounded(4), strict=True))
        name = event["observationID"]
        own = {"observationID": f"{name}-{number}", "mediaID": name, "observationLevel": "media", "count": 1}
        if box.rounded(4).area:
            yield {**event, **own, **sides, "eventEnd": event["eventStart"]}


def _descriptor(project: Project, places: list[Deployment], taxa: set[str]) -> dict[str, Any]:
    table = {"profile": "tabular-data-resource", "format": "csv", "mediatype": "text/csv", "encoding": "utf-8"}
    return {
        "profile": f"{STANDARD}/camtrap-dp-profile.json",
        "created": local_time(time.time(), 0).isoformat(),
        "resources": [
            {"name": name, "path": f"{name}.csv", **table, "schema": f"{STANDARD}/{name}-table-schema.json"}
            for name in COLUMNS
        ],
        "contributors": [{"title": project.contact, "role": "contributor"}],
        "project": {
            "title": project.title,
            "samplingDesign": project.sampling_design,
            "captureMethod": ["activityDetection"],
            "individualAnimals": False,
            "observationLevel": ["event", "media"],
        },
        "spatial": {"type": "MultiPoint", "coordinates": sorted({(one.longitude, one.latitude) for one in places})},
        "temporal": {
            "start": min(local_time(place.start, place.utc_offset).date() for place in places).isoformat(),
            "end": max(local_time(place.end, place.utc_offset).date() for place in places).isoformat(),
        },
        "taxonomic": [{"scientificName": name} for name in sorted(taxa)],
    }
