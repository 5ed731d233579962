"""Boxes from a MegaDetector results file."""

from dataclasses import replace
from typing import Any

from wildsign.errors import WildsignError
from wildsign.photos import Box, Photo

MIN_CONFIDENCE = 0.2  # MegaDetector v5's usual threshold


def with_boxes(photos: list[Photo], document: dict[str, Any]) -> list[Photo]:
    """Give each photo its surest detection. The file's paths may start at any folder above the photo."""
    boxes: dict[tuple[str, ...], Box | None] = {}
    for image in document["images"]:
        surest = max(image.get("detections") or [], key=lambda found: found["conf"], default=None)
        parts = tuple(part for part in image["file"].replace("\\", "/").split("/") if part not in ("", "."))
        boxes[parts] = Box.listed(surest["bbox"]) if surest and surest["conf"] >= MIN_CONFIDENCE else None

    def key_of(photo: Photo) -> tuple[str, ...] | None:
        parts = photo.path.absolute().parts
        return next((parts[start:] for start in range(len(parts)) if parts[start:] in boxes), None)

    keys = [key_of(photo) for photo in photos]
    if not any(keys):
        raise WildsignError(
            f"The MegaDetector file names none of the photos, such as {photos[0].name}: "
            "make its paths relative to their folder."
        )
    return [replace(photo, box=boxes[key]) if key else photo for photo, key in zip(photos, keys, strict=True)]
