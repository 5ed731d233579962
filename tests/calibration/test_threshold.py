from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

from calibration.examples import Example, capped, pack, unpack
from calibration.fitting import fit_whitening
from calibration.threshold import calibrate_species, conformal_threshold, estimate_catch_rate, require_enough
from wildsign.errors import WildsignError
from wildsign.species import Appearance

WIDTH = 48
CENTRES = dict(
    zip(
        ["a", "b", "c", "d", "person", "vehicle", "empty"],
        np.random.default_rng(0).normal(size=(7, WIDTH)),
        strict=True,
    )
)


def visits(random, labels, count, site="", shift=0.0):
    made = []
    for label in labels:
        for _ in range(count):
            looks = (CENTRES[label] + shift + random.normal(0, 0.7, WIDTH) + random.normal(0, 0.5, (3, WIDTH))).astype(
                np.float32
            )
            made.append(
                Example(label, Appearance(looks.mean(0)), site, looks=looks, look_weights=np.full(3, 1 / 3, np.float32))
            )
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
