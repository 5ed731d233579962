"""`classify`'s results for people, spreadsheets and Timelapse."""

import json
from collections.abc import Iterable
from typing import Any, TextIO

from edge.visits import Visit
from wildsign.spreadsheet import SafeWriter

_CATEGORIES = {"known": "1", "unknown": "1", "person": "2", "vehicle": "3"}


def write_lines(visits: Iterable[Visit], out: TextIO) -> None:
    for visit in visits:
        verdict = visit.verdict
        text = verdict.species or verdict.outcome
        if verdict.outcome == "unknown":
            text += f", nearest to {verdict.nearest}"
        if verdict.outcome in ("known", "unknown"):
            text += f" (typicality {verdict.typicality:.0%})"
        where = visit.files[0] + (f" and {len(visit.files) - 1} more" if len(visit.files) > 1 else "")
        where += "" if visit.start is None else f" at {visit.start:.1f} s"
        causes = "".join(f"; {name}: {cause}" for name, cause in visit.damaged.items())
        print(f"{where}: {text}{causes}", file=out, flush=True)


def write_json_lines(visits: Iterable[Visit], out: TextIO) -> None:
    for visit in visits:
        print(json.dumps(visit.as_json()), file=out, flush=True)


def write_csv(visits: Iterable[Visit], out: TextIO) -> None:
    """A row for each file, with the verdict on its visit."""
    writer = SafeWriter(
        out, ["file", "visit", "start", "outcome", "species", "nearest", "score", "typicality", "cause"]
    )
    for number, visit in enumerate(visits, 1):
        verdict = visit.verdict
        for name in visit.files:
            start = visit.time.isoformat() if visit.time else visit.start
            result = [verdict.outcome, verdict.species, verdict.nearest, verdict.score, verdict.typicality]
            if name in visit.damaged:
                result = ["unusable", None, None, None, None]
            writer.write([name, number, start, *result, visit.damaged.get(name)])


def write_megadetector(visits: Iterable[Visit], out: TextIO) -> None:
    """Format 1.6. Confidences are 1, since a verdict is a decision and typicality is no probability."""
    names: dict[str, str] = {}
    images: dict[str, dict[str, Any]] = {}
    for visit in visits:
        for name in visit.files:
            if name in visit.damaged:
                images[name] = {"file": name, "failure": visit.damaged[name], "detections": None}
                continue
            detections = images.setdefault(name, {"file": name, "detections": []})["detections"]
            if category := _CATEGORIES.get(visit.verdict.outcome):
                box = visit.boxes.get(name, (0, 0, 1, 1))
                detections.append({"category": category, "conf": 1.0, "bbox": [round(side, 4) for side in box]})
            if category == "1":
                number = names.setdefault(visit.verdict.species or "unknown", str(len(names)))
                detections[-1]["classifications"] = [[number, 1.0]]
    document = {
        "info": {"format_version": "1.6", "detector": "wildsign"},
        "detection_categories": {"1": "animal", "2": "person", "3": "vehicle"},
        "classification_categories": {number: name for name, number in names.items()},
        "images": list(images.values()),
    }
    print(json.dumps(document, indent=1), file=out)
