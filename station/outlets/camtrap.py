"""Sightings as a Camtrap DP 1.0.2 package."""

import csv
import json
import time
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from station.clocks import camera_time, local_time
from station.deployments import Deployment, deployments
from station.outlets.privacy import may_leave
from station.outlets.reports import boxes_in_picture
from station.settings import Project
from station.store.database import Database, Row
from station.store.sightings import of_deployment, picture_of
from wildsign.errors import WildsignError
from wildsign.labels import UNIDENTIFIED, label_key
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


def write_package(database: Database, folder: Path, project: Project, note: str) -> None:
    places = [place for place in deployments(database) if place.span]
    if not places:
        raise WildsignError("The station has stored nothing yet, and a Camtrap DP package cannot be empty.")
    if lost := sorted({" ".join(place.camera).strip() for place in places if not place.position}):
        raise WildsignError(
            f"Camtrap DP needs a position for {', '.join(lost)}: enter it on the station's Deployments page."
        )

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
            for row in of_deployment(database, place.number):
                observation = _observation(row, place, scientific)
                tables["observations"].writerow(observation)
                taxa.add(observation["scientificName"])
                doubtful_times |= row["clock"] in ("wrong", "file")
                if row["pictured"] and may_leave(database, row):
                    (folder / "media" / f"{row['id']}.jpg").write_bytes(picture_of(database, row["id"]) or b"")
                    tables["media"].writerow(_medium(row, place))
                    tables["observations"].writerows(_boxed(observation, boxes_in_picture(row)))
            tables["deployments"].writerow(_deployment(place, doubtful_times))
    descriptor = _descriptor(project, places, taxa - {""}) | ({"description": note} if note else {})
    (folder / "datapackage.json").write_text(json.dumps(descriptor, indent=2))


def _deployment(place: Deployment, doubtful_times: bool) -> dict[str, Any]:
    (latitude, longitude), (start, end) = place.position or (None, None), place.dates()
    return {
        "deploymentID": place.id,
        "locationName": as_text(place.record["place"]),
        "latitude": latitude,
        "longitude": longitude,
        "deploymentStart": start,
        "deploymentEnd": end,
        "cameraID": " ".join(place.camera).strip(),
        "timestampIssues": str(doubtful_times).lower(),
        "deploymentTags": f"hoursWatched:{24 * place.nights:.2f}",
    }


def _time_of(row: Row) -> datetime:
    """A wrong clock still tells the order and the intervals, which the time of arrival does not."""
    return camera_time(row) if row["clock"] == "wrong" else local_time(row["at"], row["utc_offset"])


def _medium(row: Row, place: Deployment) -> dict[str, Any]:
    return {
        "mediaID": row["id"],
        "deploymentID": place.id,
        "captureMethod": "activityDetection",
        "timestamp": _time_of(row).isoformat(),
        "filePath": f"media/{row['id']}.jpg",
        "filePublic": "false",
        "fileMediatype": "image/jpeg",
    }


def _observation(row: Row, place: Deployment, scientific: dict[str, str]) -> dict[str, Any]:
    label = row["label"]
    name = ""
    if label not in _NOT_ANIMALS and label not in ("unknown", UNIDENTIFIED):
        name = scientific.get(label_key(label), label)
    return {
        "observationID": row["id"],
        "deploymentID": place.id,
        "eventID": row["id"],
        "eventStart": _time_of(row).isoformat(),
        "eventEnd": (_time_of(row) + timedelta(seconds=int(row["duration"]))).isoformat(),
        "observationLevel": "event",
        "observationType": _NOT_ANIMALS.get(label, "animal"),
        "scientificName": as_text(name),
        "count": row["best_count"],
        "classificationMethod": "human" if row["review"] else "machine",
        "classifiedBy": "" if row["review"] else f"Wildsign species set {row['species_set']}".strip(),
        "observationTags": f"wildsign:{label}" if label in ("unknown", UNIDENTIFIED) else "",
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
        "spatial": {
            "type": "MultiPoint",
            "coordinates": sorted({one.position[::-1] for one in places if one.position}),
        },
        "temporal": {
            "start": min(place.dates()[0][:10] for place in places),
            "end": max(place.dates()[1][:10] for place in places),
        },
        "taxonomic": [{"scientificName": name} for name in sorted(taxa)],
    }
