"""Labelled bursts through the unit's own pipeline. Results are cached, so a stopped run resumes."""

import hashlib
import heapq
import logging
import os
import threading
import zlib
from collections.abc import Callable, Collection, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel
from rich.console import Console
from rich.progress import track

from calibration.examples import Example, Source, pack, unpack
from edge.backends import BackendName
from edge.sources.card import Reading, first_frame, in_parallel
from edge.vision.crops import picture, picture_region
from edge.vision.episode import Frame
from edge.vision.finding import Detection, find
from edge.vision.recogniser import Recogniser
from edge.vision.tracks import appearance_of, choose_crops
from wildsign.images import DamagedPhotoError, Pixels, is_infrared, without_colour
from wildsign.labels import NOT_SPECIES
from wildsign.listings.account import Account
from wildsign.model import Model
from wildsign.photos import Box, Burst, Photo
from wildsign.species import Verdict
from wildsign.storage import cache_folder, open_database

PIPELINE_VERSION = 15  # raise it when the pipeline's code changes what is seen; its settings are in the key anyway
COLOUR_VISITS = 128  # each costs one more pass of the encoder
_SCHEMA = "CREATE TABLE visits (key BLOB PRIMARY KEY, example BLOB, notes TEXT)"

log = logging.getLogger(__name__)


class View(NamedTuple):
    photo: int  # its place in the burst
    seconds: float  # into it, if it is a clip
    box: Box | None


class Notes(BaseModel, frozen=True):
    """What a burst showed, besides its animals' features. Photos go by their place in the burst."""

    damaged: dict[int, str] = {}
    usable: bool = False
    others: list[Literal["person", "vehicle"]] = []
    nobody: bool = False
    missed: bool = True  # a unit would find no animal, though the user's boxes may still give an example
    views: list[View] = []  # the animal's best two, or else the first frame
    infrared: bool = False


@dataclass(frozen=True, slots=True)
class Encoded:
    burst: Burst
    example: Example | None  # None if no animal was found
    notes: Notes

    @property
    def label(self) -> str:
        return self.burst[0].label or ""

    @property
    def damaged(self) -> dict[str, str]:
        return {self.burst[index].name: cause for index, cause in self.notes.damaged.items()}

    @property
    def best(self) -> Photo:
        return self.burst[self.notes.views[0].photo]

    def pictures(self) -> list[Pixels]:
        frames = [(first_frame(self.burst[photo], seconds), box) for photo, seconds, box in self.notes.views]
        return [picture(frame, picture_region(frame, box)) for frame, box in frames]

    def verdict(self, judge: Callable[[Example], Verdict]) -> Verdict:
        """The one by which this burst is measured."""
        others, animal = self.notes.others, judge(self.example) if self.example and not self.notes.missed else None
        if animal and animal.outcome != "empty" and self.label not in others:
            return animal
        if others:
            return Verdict(next((kind for kind in others if kind == self.label), others[0]))
        return Verdict("empty" if self.notes.usable else "unusable")


def colour_sample(bursts: Sequence[Burst]) -> set[Burst]:
    """The animal visits to show in grey too. Chosen by name, so that adding photos leaves most of them cached."""
    animals = (burst for burst in bursts if burst[0].label not in NOT_SPECIES)
    return set(heapq.nsmallest(COLOUR_VISITS, animals, key=lambda burst: zlib.crc32(os.fsencode(burst[0].path.name))))


def encode_bursts(
    model: Model, bursts: Sequence[Burst], backend: BackendName = "auto", in_grey: Collection[Burst] = ()
) -> list[Encoded]:
    with closing(Recogniser(model, None, backend, many_visits=True)) as recogniser:
        return encode_with(recogniser, bursts, in_grey)


def encode_with(recogniser: Recogniser, bursts: Sequence[Burst], in_grey: Collection[Burst] = ()) -> list[Encoded]:
    lock = threading.Lock()
    backends = [network.name for network in recogniser.networks]
    pipeline = hashlib.sha256(ascii((PIPELINE_VERSION, recogniser.model.pipeline_id, backends)).encode()).hexdigest()
    with closing(open_database(cache_folder("features") / "visits.sqlite", _SCHEMA)) as cache:
        cache.execute("PRAGMA synchronous = NORMAL")

        def cached(burst: Burst) -> Encoded:
            files = [(photo.path.resolve(), photo.box, *_fingerprint(photo.path)) for photo in burst]
            key = hashlib.sha256(ascii((pipeline, files)).encode()).digest()
            with lock:
                row = cache.execute("SELECT example, notes FROM visits WHERE key = ?", [key]).fetchone()
            # Labels decide what is shown in grey, so that is not in the key: correcting them costs no second look.
            greyed = burst in in_grey
            if row:
                visit = _restored(burst, row, greyed)
                if not greyed or visit.notes.infrared or not visit.example or visit.example.colour is not None:
                    return visit
            example, notes = _encode(recogniser, burst, greyed)
            row = pack([example]) if example else None, notes.model_dump_json()
            if not notes.damaged:  # a failure may pass, as when a drive was not mounted
                with lock, cache:
                    cache.execute("INSERT OR REPLACE INTO visits VALUES (?, ?, ?)", [key, *row])
            return _restored(burst, row, greyed)

        console = Console(stderr=True)
        results = in_parallel(cached, bursts, recogniser.encoder.workers)
        encoded = list(track(results, "Looking at visits", len(bursts), console=console, refresh_per_second=2))
    account = Account()
    for visit in encoded:
        account.add(visit.burst, visit.damaged)
    log.info("%s", account)
    return encoded


def _restored(burst: Burst, row: tuple[bytes | None, str], greyed: bool) -> Encoded:
    (packed, notes), example = row, None
    if packed:
        (stored,) = unpack(packed)
        source: Source = "model" if all(photo.model_labelled for photo in burst) else "person"
        colour = stored.colour if greyed else None
        example = replace(stored, label=burst[0].label or "", site=burst[0].site, source=source, colour=colour)
    return Encoded(burst, example, Notes.model_validate_json(notes))


def _fingerprint(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_size, status.st_mtime_ns


def _encode(recogniser: Recogniser, burst: Burst, greyed: bool) -> tuple[Example | None, Notes]:
    try:
        return _look_at(recogniser, burst, greyed)
    except DamagedPhotoError as error:  # it was readable a moment ago
        return None, Notes(damaged=dict.fromkeys(range(len(burst)), str(error)))


def _look_at(recogniser: Recogniser, burst: Burst, greyed: bool) -> tuple[Example | None, Notes]:
    reading, places = Reading(burst, recogniser.settings), {photo.name: index for index, photo in enumerate(burst)}
    first, found, others, nobody = None, list[Detection](), set(), True
    for episode in reading.episodes():
        findings = find(recogniser, episode)
        first, nobody = first or episode, nobody and findings.nobody
        others |= {one.kind for one in findings.detections if one.kind != "animal"}
        # As on a unit, the first episode that shows the animal decides.
        found = found or [one for one in findings.detections if one.kind == "animal"]
    damaged = {places[name]: cause for name, cause in reading.damaged.items()}
    if first is None:
        return None, Notes(damaged=damaged)

    boxes = ((frame, burst[places[frame.name]].box) for frame in first.frames)
    boxed = [Detection(frame, box, "animal", 1, False, "boxed") for frame, box in boxes if box]
    chosen = choose_crops(recogniser, found or boxed) if found or boxed else []
    views: list[tuple[Frame, Box | None]]
    views = [(one.frame, one.box) for one in chosen[:2]] or [(first.frames[0], None)]
    best, box = views[0]
    notes = Notes(
        damaged=damaged,
        usable=True,
        others=sorted(others),
        nobody=nobody,
        missed=not found,
        views=[View(places[frame.name], frame.time - reading.starts[frame.name], box) for frame, box in views],
        infrared=is_infrared(best.pixels()),
    )
    if not chosen:
        return None, notes
    colour = None
    if greyed and not notes.infrared:
        box = box if recogniser.settings.crops else None
        grey = recogniser.encode(without_colour(recogniser.crop(best, box)))
        colour = recogniser.embed(best, box).features - grey.features
    return Example("", appearance_of(recogniser, chosen), colour=colour), notes
