"""`classify`'s results for people, spreadsheets and Timelapse."""

import json
from collections.abc import Iterable
from typing import Any, TextIO

from edge.vision.visits import Visit
from wildsign.errors import printable
from wildsign.spreadsheet import SafeWriter

_CATEGORIES = {"known": "1", "unknown": "1", "person": "2", "vehicle": "3"}


def _failed(visit: Visit, name: str) -> bool:
    """A clip that breaks off may still have shown something."""
    return name in visit.damaged and name not in visit.boxes_by_file


def write_lines(visits: Iterable[Visit], out: TextIO) -> None:
    for visit in visits:
        verdict = visit.verdict
        text = verdict.species or verdict.outcome
        if visit.count > 1:
            text = f"{visit.count} x {text}"
        if verdict.outcome == "unknown" and verdict.nearest:
            text += f", nearest to {verdict.nearest}"
        if verdict.typicality is not None:
            text += f" (typicality {verdict.typicality:.0%})"
        where = visit.files[0] + (f" and {len(visit.files) - 1} more" if len(visit.files) > 1 else "")
        where += "" if visit.start is None else f" at {visit.start:.1f} s"
        causes = "".join(f"; {name}: {cause}" for name, cause in visit.damaged.items())
        print(printable(f"{where}: {text}{causes}"), file=out, flush=True)


def write_json_lines(visits: Iterable[Visit], out: TextIO) -> None:
    for visit in visits:
        print(json.dumps(visit.as_json()), file=out, flush=True)


def write_csv(visits: Iterable[Visit], out: TextIO) -> None:
    """A row for each file of each visit."""
    writer = SafeWriter(
        out,
        ["file", "visit", "start", "outcome", "species", "nearest", "score", "typicality", "cause", "count", "boxes"],
    )
    for number, visit in enumerate(visits, 1):
        verdict = visit.verdict
        for name in visit.files:
            start = (
                visit.time.isoformat()
                if visit.time and (visit.start is None or not visit.timed_by_file)
                else visit.start
            )
            result = [verdict.outcome, verdict.species, verdict.nearest, verdict.score, verdict.typicality]
            if _failed(visit, name):
                result = ["unusable", None, None, None, None]
            boxes = json.dumps([box.rounded(4) for box in visit.boxes_by_file.get(name, {})])
            count = 0 if _failed(visit, name) else visit.count
            writer.write([name, number, start, *result, visit.damaged.get(name), count, boxes])


def write_megadetector(visits: Iterable[Visit], out: TextIO) -> None:
    """Format 1.6. A species' confidence is 1, since a verdict is a decision and typicality is no probability."""
    names: dict[str, str] = {}
    images: dict[str, dict[str, Any]] = {}
    for visit in visits:
        category = _CATEGORIES.get(visit.verdict.outcome)
        for name in visit.files:
            if _failed(visit, name):
                images[name] = {"file": name, "failure": visit.damaged[name], "detections": None}
                continue
            detections = images.setdefault(name, {"file": name, "detections": []})["detections"]
            for box, confidence in visit.boxes_by_file.get(name, {}).items():
                detections.append({"category": category, "conf": round(confidence, 4), "bbox": box.rounded(4)})
                if category == "1":
                    number = names.setdefault(visit.verdict.species or "unknown", str(len(names)))
                    detections[-1]["classifications"] = [[number, 1.0]]
    # Each detector has its own scale, and every box that is listed has been believed.
    least = min((one["conf"] for image in images.values() for one in image["detections"] or ()), default=0.2)
    thresholds = {"typical_detection_threshold": least, "conservative_detection_threshold": least}
    document = {
        "info": {"format_version": "1.6", "detector": "wildsign", "detector_metadata": thresholds},
        "detection_categories": {"1": "animal", "2": "person", "3": "vehicle"},
        "classification_categories": {number: name for name, number in names.items()},
        "images": list(images.values()),
    }
    print(json.dumps(document, indent=1), file=out)
