"""Visits from files, without a broker."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from edge.backends import BackendName
from edge.sources.card import in_parallel, judge_burst
from edge.sources.video import video_visits
from edge.vision.recogniser import Recogniser
from edge.vision.visits import Visit
from wildsign.bundle import load_bundle
from wildsign.listings import is_listing, read_unlabelled
from wildsign.species import Verdict


def classify(bundle: str | Path, photos: str | Path, backend: BackendName = "auto") -> Iterator[Visit]:
    """One result for each visit in a folder, a listing, a photo or a video. Labels and boxes are ignored."""
    loaded, path = load_bundle(Path(bundle)), Path(photos)
    bursts = read_unlabelled(path) if is_listing(path) or not path.exists() else None
    with closing(Recogniser(loaded.model, loaded.species, backend, len(bursts or []) > 2)) as recogniser:
        if bursts:
            for visits in in_parallel(partial(judge_burst, recogniser), bursts, recogniser.encoder.workers):
                yield from visits
        else:
            revised = {visit.id: visit for visit in video_visits(recogniser, path)}
            for visit in revised.values() or [Visit(Verdict("empty"))]:
                yield replace(visit, files=[path.name])
