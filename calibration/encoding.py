"""Labelled bursts through the unit's own pipeline. Results are cached, so a stopped run resumes."""

import hashlib
import heapq
import json
import os
import threading
import zlib
from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from rich.console import Console
from rich.progress import track

from calibration.examples import Example, pack, unpack
from edge.backends import BackendName
from edge.bursts import in_parallel, view_burst
from edge.crops import SCENE
from edge.recogniser import Recogniser
from wildsign.images import is_infrared, without_colour
from wildsign.labels import NOT_SPECIES
from wildsign.model import Model
from wildsign.photos import Box, Burst
from wildsign.storage import cache_folder, open_database

PIPELINE_VERSION = 2  # raise it when motion, crops or pooling change, so that cached features are not used
COLOUR_VISITS = 128  # each costs one more pass of the encoder
_SCHEMA = "CREATE TABLE visits (key BLOB PRIMARY KEY, example BLOB, notes TEXT)"


@dataclass(frozen=True, slots=True)
class Encoded:
    burst: Burst
    example: Example | None  # None if no photo could be used
    damaged: dict[str, str]
    best: int = 0  # the photo that shows the animal best, and where
    box: Box | None = None
    infrared: bool = False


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
    model, lock = recogniser.model, threading.Lock()
    pipeline = PIPELINE_VERSION, model.checksums["fp32"], model.crops, recogniser.backend.name
    with closing(open_database(cache_folder("features") / "visits.sqlite", _SCHEMA)) as cache:
        cache.execute("PRAGMA synchronous = NORMAL")

        def cached(burst: Burst) -> Encoded:
            files = [(photo.path.resolve(), photo.box, photo.time, *_fingerprint(photo.path)) for photo in burst]
            greyed = burst in in_grey
            key = hashlib.sha256(ascii((pipeline, burst[0].label in NOT_SPECIES, greyed, files)).encode()).digest()
            with lock:
                row = cache.execute("SELECT example, notes FROM visits WHERE key = ?", [key]).fetchone()
            if row is None:
                row = _encode(recogniser, burst, greyed)
                if row[0]:  # a failure may pass, as when a drive was not mounted
                    with lock, cache:
                        cache.execute("INSERT OR REPLACE INTO visits VALUES (?, ?, ?)", [key, *row])
            damaged, best, box, infrared = json.loads(row[1])
            example = replace(unpack(row[0])[0], label=burst[0].label or "", site=burst[0].site) if row[0] else None
            causes = {burst[index].name: cause for index, cause in damaged}
            return Encoded(burst, example, causes, best, box and Box(*box), infrared)

        console = Console(stderr=True)
        results = in_parallel(cached, bursts, recogniser.backend.workers)
        return list(track(results, "Looking at visits", len(bursts), console=console, refresh_per_second=2))


def _fingerprint(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_size, status.st_mtime_ns


def _encode(recogniser: Recogniser, burst: Burst, greyed: bool) -> tuple[bytes | None, str]:
    viewing = view_burst(recogniser, burst)
    damaged = [(index, viewing.damaged[one.name]) for index, one in enumerate(burst) if one.name in viewing.damaged]
    seen, frame = viewing.appearance, viewing.frame
    if seen is None or frame is None:
        return None, json.dumps([damaged, 0, None, False])

    needs_whole = seen.cropped and burst[0].label not in NOT_SPECIES
    infrared, best = is_infrared(frame), viewing.looks[0]
    grey = recogniser.encode(without_colour(frame), best.region) if greyed and not infrared else None
    example = Example(
        "",
        seen,
        backdrop=viewing.backdrop.without.features if viewing.backdrop and seen.cropped else None,
        whole=recogniser.appearance([recogniser.encode(frame, SCENE)]) if needs_whole else None,
        colour=best.features - grey.features if grey else None,
    )
    return pack([example]), json.dumps([damaged, burst.index(viewing.best), viewing.box, infrared])
