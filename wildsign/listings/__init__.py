"""Read PHOTOS: a folder, one photo, a CSV, COCO Camera Traps JSON or a Camtrap DP package."""

import json
import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from wildsign.errors import WildsignError
from wildsign.images import SUFFIXES
from wildsign.labels import EMPTY, checked_name, label_key, spellings
from wildsign.listings.camtrap import read_camtrap
from wildsign.listings.coco import read_coco
from wildsign.listings.folder import read_folder
from wildsign.listings.megadetector import with_boxes
from wildsign.listings.table import read_table
from wildsign.photos import Burst, Photo, group_bursts

TABLE_SUFFIXES = {".csv", ".tsv", ".txt"}
MAX_LISTING_BYTES = 1_000_000_000  # about five million photos

log = logging.getLogger(__name__)


def is_listing(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in {*SUFFIXES, *TABLE_SUFFIXES, ".json"}


def read_unlabelled(source: Path) -> list[Burst]:
    """Bursts as a unit would meet them: without labels or boxes, and each photo once."""
    photos = {photo.name: replace(photo, label=None, box=None) for photo in _read(source)}
    return group_bursts(photos.values())


def read_labelled(source: Path, boxes: Path | None = None, known: Iterable[str] = ()) -> list[Burst]:
    """Bursts with one label each, spelt as in `known` where they match it."""
    photos = _read(source)
    if boxes:
        photos = _parsed(boxes, lambda document: with_boxes(photos, document))
    spelling = spellings((photo.label or "" for photo in photos), known)
    by_path: dict[Path, dict[str, Photo]] = defaultdict(dict)
    for photo in photos:
        if label := spelling[photo.label or ""]:
            by_path[photo.path].setdefault(label, replace(photo, label=checked_name(label)))
    if not by_path:
        raise WildsignError(
            f"No photo in {source} has a label: give each species a sub-folder, or add a `label` column."
        )
    usable = [photo for labels in by_path.values() if len(labels) == 1 for photo in labels.values()]
    if left_out := len({photo.path for photo in photos}) - len(usable):
        log.warning("%d photos have no label or several, and are left out.", left_out)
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
    if (source / "datapackage.json").is_file():
        source /= "datapackage.json"
    if source.is_dir():
        photos = read_folder(source)
    elif source.suffix.lower() in SUFFIXES:
        photos = [Photo(source, source.name)]
    elif source.suffix.lower() == ".json":
        photos = _parsed(
            source, lambda document: (read_camtrap if "resources" in document else read_coco)(document, source.parent)
        )
    elif source.suffix.lower() in TABLE_SUFFIXES:
        photos = read_table(_within_limit(source))
    else:
        raise WildsignError(f"{source} is not a folder, a photo, a CSV or JSON: save a spreadsheet as CSV.")
    if not photos:
        raise WildsignError(f"{source} holds no photos: check the path.")
    if not any(photo.path.is_file() for photo in photos):
        raise WildsignError(
            f"None of the photos in {source} exists, such as {photos[0].path}: paths are relative to the listing."
        )
    return _with_one_spelling_for_each_site(photos)


def _with_one_spelling_for_each_site(photos: list[Photo]) -> list[Photo]:
    first: dict[str, str] = {}
    sites = {
        site: first.setdefault(label_key(site), site.strip())
        for site, _ in Counter(p.site for p in photos).most_common()
    }
    return [photo if photo.site == sites[photo.site] else replace(photo, site=sites[photo.site]) for photo in photos]


def _within_limit(path: Path) -> Path:
    if path.stat().st_size > MAX_LISTING_BYTES:
        raise WildsignError(f"{path} is over the limit of 1 GB for a listing: split it.")
    return path


def _parsed(path: Path, reader: Callable[[Any], list[Photo]]) -> list[Photo]:
    try:
        return reader(json.loads(_within_limit(path).read_bytes()))
    except KeyError as error:
        raise WildsignError(f"{path} lacks the entry {error}: check which format it is in.") from None
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise WildsignError(f"{path} is not a listing that Wildsign can read ({error}): export it again.") from None
