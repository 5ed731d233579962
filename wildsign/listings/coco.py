"""COCO Camera Traps JSON."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from wildsign.listings.table import locate
from wildsign.listings.times import parse_times
from wildsign.photos import Box, Photo


def read_coco(document: dict[str, Any], root: Path) -> list[Photo]:
    names = {str(category["id"]): str(category["name"] or "") for category in document.get("categories", [])}
    annotations = defaultdict(list)
    for annotation in document.get("annotations", []):
        annotations[str(annotation["image_id"])].append(annotation)

    images = [image for image in document["images"] if not image.get("corrupt")]
    times = parse_times([str(image.get("datetime") or "") for image in images], "the COCO listing")
    photos = []
    for image, time in zip(images, times, strict=True):
        boxes: dict[str | None, list[Box]] = {}
        for annotation in annotations[str(image["id"])]:
            boxes.setdefault(names[str(annotation["category_id"])], []).extend(_boxes(annotation, image))
        name = image["file_name"]
        site, sequence = ("" if image.get(key) is None else str(image[key]) for key in ("location", "seq_id"))
        for label, found in (boxes or {None: []}).items():
            largest = max(found, key=lambda box: box.area, default=None)
            photos.append(Photo(locate(root, name), name, label, site, sequence, time, largest))
    return photos


def _boxes(annotation: dict[str, Any], image: dict[str, Any]) -> list[Box]:
    if annotation.get("bbox_relative"):
        return [Box.listed(annotation["bbox_relative"])]
    if annotation.get("bbox") and image.get("width") and image.get("height"):
        sides = [float(image["width"]), float(image["height"])] * 2
        return [Box.listed(float(value) / side for value, side in zip(annotation["bbox"], sides, strict=True))]
    return []
