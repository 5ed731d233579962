from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from calibration.examples import Example, capped, pack, unpack
from calibration.fitting import fit_whitening
from calibration.rivals import Training, fit_rivals, stacked
from calibration.threshold import calibrate_species, conformal_threshold, estimate_catch_rate, require_enough
from wildsign.appearance import Appearance, Looks
from wildsign.errors import WildsignError

WIDTH = 48
CENTRES = dict(
    zip(
        ["a", "b", "c", "d", "person", "vehicle", "empty"],
        np.random.default_rng(0).normal(size=(7, WIDTH)),
        strict=True,
    )
)


def visits(random, labels, count, site="", shift=0.0, spread=0.7):
    made = []
    for label in labels:
        for _ in range(count):
            animal = CENTRES[label] + shift + random.normal(0, spread, WIDTH)
            looks = np.float32(animal + random.normal(0, 0.5, (3, WIDTH)))
            made.append(Example(label, Appearance.of(Looks(looks, np.ones(3, np.float32)), None, False), site))
    return made


def calibrated(examples, score="whitened", rate=0.1):
    model = SimpleNamespace(id="m", crops=False, whitening=fit_whitening(examples))
    return calibrate_species(examples, ["a", "b", "c"], model, score, rate)


def share_unknown(calibration, examples):
    return np.mean([calibration.species.judge(one.seen).outcome == "unknown" for one in examples])


def test_the_threshold_is_the_finite_sample_quantile():
    scores = [(score / 100, 1) for score in range(1, 40)]
    assert [conformal_threshold(scores, rate) for rate in (0.025, 0.049, 0.05, 0.5)] == [0.01, 0.01, 0.02, 0.2]


@pytest.mark.parametrize("score", ["published", "whitened"])
def test_the_promise_holds_on_new_visits_and_strangers_are_caught(score):
    random = np.random.default_rng(1)
    runs = [calibrated(visits(random, "abc", 13), score) for _ in range(60)]
    # 10% is asked. The mean of 60 runs has a standard error of 0.7 points.
    assert 0.02 < np.mean([share_unknown(run, visits(random, "abc", 40)) for run in runs]) < 0.115
    assert np.mean([share_unknown(run, visits(random, "d", 40)) for run in runs]) > 0.8
    assert estimate_catch_rate(runs[0]) > 0.6


def test_with_enough_sites_the_promise_holds_for_a_new_site():
    random = np.random.default_rng(2)

    def sites(count):
        return [
            one for site in range(count) for one in visits(random, "abc", 4, str(site), random.normal(0, 0.9, WIDTH))
        ]

    runs = [calibrated(sites(8)) for _ in range(12)]
    assert runs[0].by_site
    assert np.mean([share_unknown(run, sites(10)) for run in runs]) < 0.14


def test_people_vehicles_and_empties_are_outcomes_and_never_species():
    random, others = np.random.default_rng(3), ["person", "vehicle", "empty"]
    species = calibrated(visits(random, ["a", "b", "c", *others], 30)).species
    assert species.rules.names == ["a", "b", "c"]
    for label in others:
        assert Counter(species.judge(one.seen).outcome for one in visits(random, [label], 20))[label] >= 17


def test_too_few_visits_name_the_lowest_rate_that_they_allow():
    with pytest.raises(WildsignError, match=r"needs 19 visits.*rate 0\.053"):
        require_enough(Counter(a=9, b=9), 0.05)
    require_enough(Counter(a=9, b=9), 0.053)


def test_a_capped_teaching_set_still_stands_for_every_visit():
    random = np.random.default_rng(4)
    kept = unpack(pack(capped(visits(random, "a", 50) + visits(random, "b", 5), limit=10)))
    assert Counter((one.label, one.weight) for one in kept) == {("a", 5): 10, ("b", 1): 5}


def test_the_few_visits_with_a_colour_stay_in_a_capped_teaching_set():
    examples = visits(np.random.default_rng(4), "a", 50)
    examples[::20] = [replace(one, colour=np.ones(WIDTH, np.float32)) for one in examples[::20]]
    assert sum(one.colour is not None for one in unpack(pack(capped(examples, limit=5)))) == 3


def test_a_species_seen_only_by_day_stays_known_without_its_colour():
    random = np.random.default_rng(9)
    colour = np.float32(random.normal(0, 1, WIDTH))
    by_day, at_night = visits(random, "abc", 40), visits(random, "abc", 40, shift=-colour)
    prepared = calibrated([replace(one, colour=colour) for one in by_day])
    assert share_unknown(prepared, at_night) < share_unknown(calibrated(by_day), at_night) / 2
    assert share_unknown(prepared, visits(random, "d", 40, shift=-colour)) > 0.8


def test_a_species_that_varies_more_is_allowed_for():
    random = np.random.default_rng(5)
    species = calibrated(visits(random, "ab", 40) + visits(random, "c", 40, spread=1.3)).species
    steady, varied = visits(random, "a", 200), visits(random, "c", 200, spread=1.3)

    def gap(species):
        first, second = (np.median([species.judge(one.seen).score for one in group]) for group in (steady, varied))
        return first - second

    unallowed = replace(species, rules=species.rules.model_copy(update={"likeness": []}))
    assert abs(gap(species)) < gap(unallowed) / 2


def test_looks_that_missed_the_animal_do_not_make_it_unknown():
    random = np.random.default_rng(6)
    calibration = calibrated(visits(random, ["a", "b", "c", "empty"], 40))
    half_missed = []
    for animal, ground in zip(visits(random, "a", 50), visits(random, ["empty"], 50), strict=True):
        looks = Looks(np.stack([animal.seen.features, ground.seen.features]), np.ones(2, np.float32))
        half_missed.append(Example("a", Appearance.of(looks, change=1, cropped=True)))
    plain_means = [replace(one, seen=replace(one.seen, looks=None)) for one in half_missed]
    assert share_unknown(calibration, half_missed) < share_unknown(calibration, plain_means) / 2


def test_the_logits_of_ones_own_head_are_focused_too():
    species = calibrated(visits(np.random.default_rng(7), ["a", "b", "c", "empty"], 40)).species
    features, logits = np.float32([CENTRES["a"], CENTRES["empty"]]), np.float32([[1, 0, 0], [0, 2, 0]])
    seen = Appearance.of(Looks(features, np.ones(2, np.float32), logits), change=1, cropped=True)
    assert (seen.logits.argmax(), species.judge(seen).nearest) == (1, "a")


@pytest.mark.parametrize("name", ["MaxSoftmax", "Temperature scaling", "PostMax", "ViM", "GROOD", "NNGuide"])
def test_a_rival_scores_a_known_species_above_a_stranger(name):
    random = np.random.default_rng(8)
    calibration = calibrated(visits(random, "abc", 40))
    species = calibration.species
    score = fit_rivals(Training.of(species, calibration.examples))[name]
    others = visits(random, "a", 50, shift=species.prototypes.mean(0) - CENTRES["a"] + CENTRES["d"])
    own = visits(random, "a", 50)
    known, strange = (score(*stacked(species, [one.seen for one in some])) for some in (own, others))
    assert np.median(known) > np.median(strange)
