from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from calibration.evaluation.rivals import Training, fit_rivals, stacked
from calibration.examples import Example, capped, pack, unpack
from calibration.fitting import fit_whitening
from calibration.threshold import NEVER, calibrate_species, conformal_threshold, estimate_catch_rate
from wildsign.appearance import Appearance, Crops
from wildsign.kinds import tell_apart

WIDTH = 48
CENTRES = dict(
    zip(
        ["a", "b", "c", "d", "person", "vehicle", "empty"],
        np.random.default_rng(0).normal(size=(7, WIDTH)),
        strict=True,
    )
)


def seen_in(crops, weights=1, cut_off=False, **more):
    ones = np.ones(len(crops), np.float32)
    return Appearance.of(Crops(np.float32(crops), ones * np.float32(weights), ones * cut_off > 0, **more))


def visits(random, labels, count, site="", shift=0.0, spread=0.7):
    made = []
    for label in labels:
        for _ in range(count):
            animal = CENTRES[label] + shift + random.normal(0, spread, WIDTH)
            made.append(Example(label, seen_in(animal + random.normal(0, 0.5, (3, WIDTH))), site))
    return made


def calibrated(examples, score="published", rate=0.1):
    model = SimpleNamespace(id="m", width=WIDTH, whitening=fit_whitening(examples, WIDTH))
    return calibrate_species(examples, ["a", "b", "c"], model, score, rate)


def share_unknown(calibration, examples):
    return np.mean([calibration.species.judge(one.seen).outcome == "unknown" for one in examples])


def test_the_threshold_is_the_finite_sample_quantile():
    scores = [(score / 100, 1) for score in range(1, 40)]
    thresholds = [conformal_threshold(scores, rate) for rate in (0.02, 0.025, 0.04, 0.05, 0.5)]
    assert thresholds == pytest.approx([NEVER, 0.01, 0.016, 0.02, 0.2])


@pytest.mark.parametrize("score", ["published", "whitened"])
def test_the_promise_holds_on_new_visits_and_strangers_are_caught(score):
    random = np.random.default_rng(1)
    runs = [calibrated(visits(random, "abc", 13), score) for _ in range(60)]
    # 10% is asked. The mean of 60 runs has a standard error of 0.7 points.
    assert 0.05 < np.mean([share_unknown(run, visits(random, "abc", 40)) for run in runs]) < 0.115
    assert np.mean([share_unknown(run, visits(random, "d", 40)) for run in runs]) > 0.8
    assert estimate_catch_rate(runs[0]) > 0.6


@pytest.mark.parametrize("count", [2, 8])
def test_from_two_sites_upward_the_promise_holds_for_a_new_site(count):
    random = np.random.default_rng(2)

    def sites(count):
        return [
            one for site in range(count) for one in visits(random, "abc", 4, str(site), random.normal(0, 0.9, WIDTH))
        ]

    runs = [calibrated(sites(count)) for _ in range(12)]
    assert runs[0].by_site
    assert np.mean([share_unknown(run, sites(10)) for run in runs]) < 0.14


def test_at_one_site_the_promise_holds_though_neighbouring_visits_are_near_copies():
    random = np.random.default_rng(2)

    def nights(count):
        return [one for _ in range(count) for one in visits(random, "abc", 4, "", random.normal(0, 0.7, WIDTH), 0.1)]

    assert np.mean([share_unknown(calibrated(nights(5)), nights(10)) for _ in range(20)]) < 0.14


def test_what_was_labelled_as_no_animal_is_not_an_unknown_next_time_and_hides_no_other():
    random, others = np.random.default_rng(3), ["person", "vehicle", "empty"]
    species = calibrated(visits(random, "abc", 30) + visits(random, others, 2, spread=0.1)).species
    assert species.rules.names == ["a", "b", "c"]
    assert [species.judge(one.seen).outcome for one in visits(random, [*others, "d"], 1, spread=0.1)] == [
        *others,
        "unknown",
    ]


def test_too_few_labels_or_a_models_own_promise_nothing_and_still_catch_strangers():
    random = np.random.default_rng(4)
    by_model = [replace(one, source="model") for one in visits(random, "abc", 20)]
    for examples, lacking in ((visits(random, "abc", 3), 10), (by_model + visits(random, "a", 1), 18)):
        calibration = calibrated(examples, rate=0.05)
        assert f"must label {lacking} more" in calibration.species.rules.not_promised
        assert share_unknown(calibration, visits(random, "d", 40)) > 0.6


def test_a_short_view_is_allowed_a_lower_score_and_a_long_one_needs_no_higher():
    rules = calibrated(visits(np.random.default_rng(4), "abc", 20)).species.rules
    allowances = [rules.allowance(seen_in([CENTRES["a"]] * crops, 0.75)) for crops in (1, 4, 8)]
    assert (allowances, rules.allowance(Appearance(CENTRES["a"]))) == ([2, 1, 1], 1)


def test_a_capped_teaching_set_still_stands_for_every_visit():
    random = np.random.default_rng(4)
    kept = unpack(pack(capped(visits(random, "a", 50) + visits(random, "b", 5), limit=10)))
    assert Counter((one.label, one.weight) for one in kept) == {("a", 5): 10, ("b", 1): 5}


def test_the_few_visits_with_a_colour_stay_in_a_capped_teaching_set():
    examples = visits(np.random.default_rng(4), "a", 50)
    examples[::20] = [replace(one, colour=np.ones(WIDTH, np.float32)) for one in examples[::20]]
    assert sum(one.colour is not None for one in unpack(pack(capped(examples, limit=5)))) == 3


@pytest.mark.parametrize("score", ["published", "whitened"])
def test_a_species_seen_only_by_day_stays_known_without_its_colour(score):
    random = np.random.default_rng(9)
    colour, by_day = np.float32(random.normal(0, 0.6, WIDTH)), visits(random, "abc", 40)

    def at_night(labels):
        examples = visits(random, labels, 60, shift=-colour)
        return [replace(one, seen=seen_in(one.seen.crops.features, infrared=True)) for one in examples]

    prepared = calibrated([replace(one, colour=colour) for one in by_day], score)
    assert share_unknown(prepared, at_night("abc")) < 0.15 < share_unknown(calibrated(by_day, score), at_night("abc"))
    assert share_unknown(prepared, at_night("d")) > 0.8


def test_a_species_that_varies_more_is_allowed_for():
    random = np.random.default_rng(5)
    species = calibrated(visits(random, "ab", 40) + visits(random, "c", 40, spread=1.3), "whitened").species
    steady, varied = visits(random, "a", 200), visits(random, "c", 200, spread=1.3)

    def gap(species):
        first, second = (np.median([species.judge(one.seen).score for one in group]) for group in (steady, varied))
        return first - second

    unallowed = replace(species, rules=species.rules.model_copy(update={"likeness": [1, 1, 1]}))
    assert abs(gap(species)) < gap(unallowed) / 2


@pytest.mark.parametrize(
    ("labels", "options", "kinds"),
    [
        ("aab", {}, [[0, 1], [2]]),
        ("adda", {"weights": [0.5, 1, 1, 0.5]}, [[1, 2], [0, 3]]),
        ("aaa", {}, [[0, 1, 2]]),
        ("aab", {"weights": [1, 1, 0.03]}, [[0, 1], [2]]),
        ("aad", {"weights": [1, 1, 0.03]}, [[0, 1, 2]]),
        ("aad", {"cut_off": [False, False, True], "weights": [1, 1, 0.05]}, [[0, 1, 2]]),
        ("aadd", {"cut_off": True}, [[0, 1], [2, 3]]),
        ("aadd", {"weights": [1, 1, 0.15, 0.15]}, [[0, 1], [2, 3]]),
        ("aadd", {"cut_off": [False, False, True, True]}, [[0, 1], [2, 3]]),
    ],
)
def test_a_known_species_is_told_apart_on_a_glimpse_and_an_unknown_on_more(labels, options, kinds):
    species = calibrated(visits(np.random.default_rng(6), "abc", 40)).species.with_rules(alike=0.2)
    assert [rows for rows, _ in tell_apart(species, seen_in([CENTRES[label] for label in labels], **options))] == kinds


@pytest.mark.parametrize(
    ("cosine", "weight", "passage", "count"),
    [
        *[(0.08, 1, 0, 2), (0.15, 1, 0, 1), (0.08, 0.3, 0, 1), (0.02, 0.3, 0, 2)],
        *[(0.15, 0.3, 1, 2), (0.25, 0.3, 1, 1), (0.02, 0.15, 1, 1)],
    ],
)
def test_a_stranger_that_is_cut_off_is_told_apart_if_it_is_plain_or_comes_by_itself(cosine, weight, passage, count):
    species = calibrated(visits(np.random.default_rng(6), "abc", 40)).species.with_rules(alike=0.2)
    strangers = np.float32(CENTRES["d"] + np.linspace(-1, 1, 400)[:, None] * CENTRES["a"])
    cosines = species.directions(strangers) @ species.directions(np.float32(CENTRES["a"]))
    stranger = strangers[abs(cosines - cosine).argmin()]
    crops, passages = [CENTRES["a"], CENTRES["a"], stranger], np.array([0, 0, passage])
    seen = seen_in(crops, [1, 1, weight], [False, False, True], passages=passages)
    (stored,) = unpack(pack([Example("a", seen)]))
    assert [len(tell_apart(species, one)) for one in (seen, stored.seen)] == [count, count]


def test_a_faint_box_beside_an_animal_is_no_unknown_however_sharp_the_photos():
    species = calibrated(visits(np.random.default_rng(6), "abc", 40)).species.with_rules(alike=0.45)
    assert len(tell_apart(species, seen_in([CENTRES[label] for label in "aad"], [1, 1, 0.18]))) == 1


@pytest.mark.parametrize("name", ["MaxSoftmax", "Temperature scaling", "OpenMax", "PostMax", "ViM", "GROOD", "NNGuide"])
def test_a_rival_scores_a_known_species_above_a_stranger(name):
    random = np.random.default_rng(8)
    calibration = calibrated(visits(random, "abc", 40))
    species = calibration.species
    score = fit_rivals(Training.of(species, calibration.examples))[name]
    others = visits(random, "a", 50, shift=species.prototypes.mean(0) - CENTRES["a"] + CENTRES["d"])
    own = visits(random, "a", 50)
    known, strange = (score(*stacked(species, [one.seen for one in some])) for some in (own, others))
    assert np.median(known) > np.median(strange)
