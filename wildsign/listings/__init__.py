"""Read PHOTOS: a folder, one photo or clip, a CSV, COCO Camera Traps JSON or a Camtrap DP package."""

import json
import logging
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from wildsign.errors import WildsignError
from wildsign.labels import EMPTY, checked_name, label_key, spellings
from wildsign.listings.bursts import group_bursts
from wildsign.listings.camtrap import read_camtrap
from wildsign.listings.coco import read_coco
from wildsign.listings.folder import read_folder
from wildsign.listings.megadetector import with_boxes
from wildsign.listings.table import read_table, within_limit
from wildsign.photos import CLIP_SUFFIXES, PHOTO_SUFFIXES, Burst, Photo

TABLE_SUFFIXES = {".csv", ".tsv", ".txt"}
_SPREADSHEETS = {".xls", ".xlsx", ".ods", ".numbers"}

log = logging.getLogger(__name__)


def read_unlabelled(source: Path) -> Iterator[Burst]:
    """Bursts as a unit would meet them: without labels or boxes, and each file once."""
    if is_card(source):
        bursts = group_bursts((replace(photo, label=None) for photo in read_folder(source)), by_time=True)
        if (first := next(bursts, None)) is None:
            raise WildsignError(f"{source} holds no photos or clips: check the path.")
        return chain([first], bursts)
    return group_bursts({photo.name: replace(photo, label=None, box=None) for photo in _read(source)}.values())


def is_card(source: Path) -> bool:
    return os.path.isdir(source) and not os.path.isfile(source / "datapackage.json")  # noqa: PTH112, PTH113


def read_labelled(source: Path, boxes: Path | None = None, known: Iterable[str] = ()) -> list[Burst]:
    """Bursts with one label each, spelt as in `known` where they match it."""
    if bursts := _labelled(_read(source), boxes, known):
        return bursts
    raise WildsignError(
        f"No photo in {source} has a label: give each species a sub-folder, add a `label` column, or use --species."
    )


def read_for_naming(source: Path, boxes: Path | None, known: Iterable[str]) -> list[Burst]:
    """A listing's labelled bursts, and those whose label is blank. A folder's names are cameras, not labels."""
    if is_card(source):
        return [tuple(replace(photo, site=photo.camera) for photo in burst) for burst in read_unlabelled(source)]
    photos = _read(source)
    labelled = [photo for photo in photos if photo.label]
    taken = {photo.path for photo in labelled}
    blank = {photo.path: replace(photo, label=None) for photo in photos if photo.path not in taken}
    return [*_labelled(labelled, boxes, known), *group_bursts(blank.values())]


def _labelled(listed: list[Photo], boxes: Path | None, known: Iterable[str]) -> list[Burst]:
    photos = _parsed(boxes, lambda document: with_boxes(listed, document)) if boxes and listed else listed
    spelling = spellings((photo.label or "" for photo in photos), known)
    by_path: dict[Path, dict[str, Photo]] = defaultdict(dict)
    for photo in photos:
        if label := spelling[photo.label or ""]:
            by_path[photo.path].setdefault(label, replace(photo, label=checked_name(label)))
    if not by_path:
        return []
    usable = [photo for labels in by_path.values() if len(labels) == 1 for photo in labels.values()]
    if left_out := {photo.path for photo in photos} - {photo.path for photo in usable}:
        log.warning("%d files have no label or several, and are left out, such as %s.", len(left_out), min(left_out))
    return [part for burst in group_bursts(usable) for part in _by_label(burst)]


def _by_label(burst: Burst) -> list[Burst]:
    labels = Counter(photo.label for photo in burst if photo.label != EMPTY)
    if len(labels) == 1:
        # The unit cannot know which frames the animal had left, so they stay in its visit.
        (label,) = labels
        return [tuple(replace(photo, label=label) for photo in burst)]
    return [tuple(photo for photo in burst if photo.label == label) for label in labels or [EMPTY]]


def _read(source: Path) -> list[Photo]:
    if not source.exists():
        raise WildsignError(f"There is no file or folder {source}: check the path.")
    if source.is_dir() and not is_card(source):
        source /= "datapackage.json"
    if source.is_dir():
        photos = sorted(read_folder(source), key=lambda photo: photo.name.split("/"))
    elif source.suffix.lower() in PHOTO_SUFFIXES:
        photos = [Photo(source, source.name)]
    elif source.suffix.lower() == ".json":
        photos = _parsed(
            source, lambda document: (read_camtrap if "resources" in document else read_coco)(document, source.parent)
        )
    elif source.suffix.lower() in TABLE_SUFFIXES:
        photos = read_table(source)
    elif source.suffix.lower() in _SPREADSHEETS:
        raise WildsignError(f"{source} is a spreadsheet: save it as CSV.")
    else:  # FFmpeg reads more kinds of video than have a suffix here
        return [Photo(source, source.name, is_clip=True)]
    if not photos:
        raise WildsignError(f"{source} holds no photos: check the path.")
    if not any(photo.path.is_file() for photo in photos):
        raise WildsignError(
            f"None of the photos in {source} exists, such as {photos[0].path}: paths are relative to the listing."
        )
    return photos if source.is_dir() else _with_one_spelling_for_each_place(photos)


def _with_one_spelling_for_each_place(photos: list[Photo]) -> list[Photo]:
    first: dict[str, str] = {}
    places = Counter(place for photo in photos for place in (photo.site, *photo.camera.split("/")))
    spelt = {place: first.setdefault(label_key(place), place.strip()) for place, _ in places.most_common()}
    return [
        replace(
            photo,
            site=spelt[photo.site],
            camera="/".join(spelt[part] for part in photo.camera.split("/")) or spelt[photo.site],
            is_clip=photo.path.suffix.lower() in CLIP_SUFFIXES,
        )
        for photo in photos
    ]


def _parsed(path: Path, reader: Callable[[Any], list[Photo]]) -> list[Photo]:
    try:
        return reader(json.loads(within_limit(path).read_bytes()))
    except KeyError as error:
        raise WildsignError(f"{path} lacks the entry {error}: check which format it is in.") from None
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise WildsignError(f"{path} is not a listing that Wildsign can read ({error}): export it again.") from None
