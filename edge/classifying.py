"""Visits from files, without a broker."""

import logging
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path

from edge.backends import BackendName
from edge.sources.card import in_parallel, judge_burst
from edge.vision.recogniser import Recogniser
from edge.vision.visits import Visit
from wildsign.bundle import load_bundle
from wildsign.errors import WildsignError
from wildsign.listings import read_unlabelled
from wildsign.listings.account import BLIND, Account

log = logging.getLogger(__name__)


def classify(bundle: str | Path, photos: str | Path, backend: BackendName = "auto") -> Iterator[Visit]:
    """One result for each visit in a folder, a listing, a photo or a video. Labels and boxes are ignored."""
    loaded, source, account = load_bundle(Path(bundle)), Path(photos), Account()
    bursts = read_unlabelled(source)
    first = list(islice(bursts, 3))
    is_one_clip = first[0][0].is_clip and first[0][0].path == source
    with closing(Recogniser(loaded.model, loaded.species, backend, many_visits=len(first) > 2)) as recogniser:
        results = in_parallel(
            lambda burst: (burst, judge_burst(recogniser, burst)), chain(first, bursts), recogniser.encoder.workers
        )
        for burst, visits in results:
            if (
                is_one_clip
                and visits[0].verdict.outcome == "unusable"
                and (cause := visits[0].damaged[source.name]) != BLIND
            ):
                raise WildsignError(f"{source} is {cause}: check the file.")
            account.add(burst, visits[0].damaged)
            yield from visits
    log.info("%s", account)
