"""Measure a bundle, and its rivals, on labelled photos that it was not calibrated on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, get_args

import numpy as np
from scipy.stats import binomtest

from calibration.encoding import Encoded, encode_bursts
from calibration.evaluation.metrics import Results, decisions, separation, with_intervals
from calibration.evaluation.rivals import Scorer, Training, fit_rivals, stacked
from calibration.examples import unpack
from calibration.threshold import gravest
from edge.backends import BackendName
from wildsign.agreement import Floats, ScoreName
from wildsign.bundle import Bundle
from wildsign.errors import WildsignError
from wildsign.photos import Burst
from wildsign.species import SpeciesSet


@dataclass(frozen=True)
class Evaluation:
    figures: dict[str, Any]
    visits: Sequence[Encoded]
    results: Results  # a row for each visit
    species: SpeciesSet


def evaluate_bundle(bundle: Bundle, bursts: Sequence[Burst], backend: BackendName = "auto") -> Evaluation:
    if len(bundle.species.rules.names) < 2:
        raise WildsignError("Scores can be compared only from two species upward: teach the bundle, or use `classify`.")
    species, training = bundle.species, Training.of(bundle.species, unpack(bundle.teaching_content()))
    visits = encode_bursts(bundle.model, without_boxes(bursts), backend)
    if not any(visit.notes.usable for visit in visits):
        raise WildsignError("None of the photos can be read: check that they are whole JPEG or PNG files.")
    scorers = {**our_scorers(species), **fit_rivals(training)}
    ours = next(iter(scorers))
    by_visit, by_photo = (judge_all(species, visits, scorers, each_crop) for each_crop in (False, True))
    night = np.array([visit.notes.infrared for visit in visits])
    everything = np.ones(len(visits), bool)

    def overall(results: Results, chosen: Any) -> dict[str, Any]:
        def measure(weights: Floats) -> dict[str, float | None]:
            return {**separation(results, ours, weights), **decisions(results, weights)}

        return {"count": int(chosen.sum()), **with_intervals(measure, results.visit, chosen)}

    figures = {
        "promised_false_unknown_rate": species.rules.false_unknown_rate,
        "per_visit": overall(by_visit, everything),
        "per_photo": overall(by_photo, np.ones(len(by_photo.visit), bool)),
        "day": overall(by_visit, ~night),
        "night": overall(by_visit, night),
        "scores": {
            name: with_intervals(partial(separation, by_visit, name), by_visit.visit, everything) for name in scorers
        },
        "labels": {str(label): _of_label(by_visit, label) for label in np.unique(by_visit.label)},
    }
    return Evaluation(figures, visits, by_visit, species)


def without_boxes(bursts: Sequence[Burst]) -> list[Burst]:
    """A unit has no boxes, so neither has a test."""
    return [tuple(replace(photo, box=None) for photo in burst) for burst in bursts]


def our_scorers(species: SpeciesSet) -> dict[str, Scorer]:
    """The bundle's own score comes first."""
    names = sorted(get_args(ScoreName), key=lambda name: name != species.rules.score_in_use)
    return {f"Wildsign {name}": partial(species.scores, name=name) for name in names}


def judge_all(
    species: SpeciesSet, visits: Sequence[Encoded], scorers: dict[str, Scorer], each_crop: bool = False
) -> Results:
    rows = [(number, one) for number, visit in enumerate(visits) for one in (_by_crop(visit) if each_crop else [visit])]
    verdicts = [visit.verdict(lambda example: gravest(species, example.seen)) for _, visit in rows]
    scored = [row for row, verdict in enumerate(verdicts) if verdict.score is not None]
    scores = {name: np.full(len(rows), np.nan) for name in scorers}
    if scored:
        seen = [example.seen for row in scored if (example := rows[row][1].example)]
        for name, scorer in scorers.items():
            scores[name][scored] = scorer(*stacked(species, seen))
        scores[next(iter(scorers))][scored] *= [species.rules.allowance(one) for one in seen]
    return Results.of(
        [number for number, _ in rows],
        [visit.label for _, visit in rows],
        verdicts,
        species.rules.names,
        scores,
    )


def _by_crop(visit: Encoded) -> list[Encoded]:
    example = visit.example
    return (
        [replace(visit, example=replace(example, seen=seen)) for seen in example.seen.photos()] if example else [visit]
    )


def _of_label(results: Results, label: str) -> dict[str, Any]:
    rows = results.label == label
    right, count = int((results.called[rows] == results.truth[rows]).sum()), int(rows.sum())
    interval = binomtest(right, count).proportion_ci(method="wilson")
    return {
        "count": count,
        "should_be": str(results.truth[rows][0]),
        "right": {"value": right / count, "low": float(interval.low), "high": float(interval.high)},
        "called": dict(Counter(results.called[rows].tolist()).most_common()),
    }
