"""Labels for visits that have none, from the site's list of species."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from rich.console import Console
from rich.progress import track

from calibration.encoding import Encoded
from calibration.names.namer import Namer, beliefs, likeliest
from wildsign.agreement import Floats
from wildsign.images import to_jpeg
from wildsign.messages import MAX_PICTURE_BYTES
from wildsign.model import Features, unit_length
from wildsign.species import CENTRING

NEIGHBOURS = 3
SURE = 0.3  # the least belief in a name, for its visit to become an example
LEAD = 1.5  # and over the belief in an animal that is not on the list, which would spoil that name's prototype
ROWS_AT_ONCE = 1000


@dataclass(frozen=True)
class Guess:
    visit: Encoded  # with its label, if that is sure
    names: list[str]  # the likeliest first
    fits: bool  # else an animal that is not on the list is likelier
    jpeg: bytes


def name_visits(namer: Namer, visits: Sequence[Encoded]) -> list[Guess]:
    """Each of the `visits` shows an animal."""
    rows, jpegs = [], []
    for visit in track(visits, "Naming visits", console=Console(stderr=True), refresh_per_second=2):
        pictures = visit.pictures()
        rows.append(np.mean([namer.cosines(picture) for picture in pictures], 0))
        jpegs.append(to_jpeg(pictures[0], MAX_PICTURE_BYTES))
    return guesses_from(namer.names, visits, np.array(rows), jpegs) if visits else []


def guesses_from(names: list[str], visits: Sequence[Encoded], cosines: Features, jpegs: list[bytes]) -> list[Guess]:
    features = np.stack([visit.example.seen.features for visit in visits if visit.example])
    guesses = []
    for visit, belief, jpeg in zip(visits, _smoothed(beliefs(cosines), features), jpegs, strict=True):
        ranked, fits = likeliest(names, belief[None].astype(np.float32)), belief.argmax() < len(names)
        sure = belief[:-1].max() >= max(SURE, LEAD * belief[-1])
        guesses.append(Guess(_labelled(visit, ranked[0]) if sure else visit, ranked, bool(fits), jpeg))
    return guesses


def _smoothed(belief: Floats, features: Features) -> Floats:
    """The encoder is better at which visits are alike than the namer is at what each is."""
    directions, smoothed = unit_length(features - CENTRING * features.mean(0)), belief.copy()
    count = min(NEIGHBOURS, len(features) - 1)
    for start in range(0, len(features), ROWS_AT_ONCE):
        cosines = directions[start : start + ROWS_AT_ONCE] @ directions.T
        np.fill_diagonal(cosines[:, start:], -1)
        nearest = np.argpartition(-cosines, count, axis=1)[:, :count]
        weights = 2 * np.take_along_axis(cosines, nearest, 1).clip(0) ** 2
        smoothed[start : start + ROWS_AT_ONCE] += (belief[nearest] * weights[..., None]).sum(1)
    return np.asarray(smoothed / smoothed.sum(1, keepdims=True))


def _labelled(visit: Encoded, label: str) -> Encoded:
    burst = tuple(replace(photo, label=label, model_labelled=True) for photo in visit.burst)
    return replace(visit, burst=burst, example=visit.example and replace(visit.example, label=label, source="model"))
