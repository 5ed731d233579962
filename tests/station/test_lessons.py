import json
from dataclasses import replace

import numpy as np
import pytest

from calibration.threshold import TYPICALITY_STEPS
from tests.support.desk import Desk
from tests.support.records import alert, health, id_of
from wildsign.messages import encode_features
from wildsign.species import MAX_LOOKALIKES, as_update


@pytest.fixture
def desk(tmp_path, bundle):
    desk, random = Desk(tmp_path, bundle), np.random.default_rng(0)
    kinds = random.normal(0, 2, (2, bundle.model.width))
    for number in range(9):
        model_id = bundle.model.id if number < 8 else "0" * 12
        features = encode_features(model_id, kinds[number % 2] + random.normal(0, 1, bundle.model.width))
        state = health(model=bundle.model.id, species_set=bundle.species.id)
        desk.hear(state, alert(number, None), (f"features/{id_of(number)}", features), unit=f"unit{number % 3}")
    return desk


def lesson(desk, label, *numbers):
    return desk.web.post("/unknowns", data={"label": label, "visit": [id_of(number) for number in numbers]})


def wanted(desk):
    return [row[0] for row in desk.database.execute("SELECT wanted_set FROM units ORDER BY unit")]


def taught_species(desk):
    return [
        effect["species"]
        for effect in json.loads(desk.lessons.sets(desk.database)[0]["effects"])
        if effect["visits"] < 8
    ]


def test_unknowns_group_across_units_and_never_across_models(desk):
    groups, others = desk.lessons.inbox(desk.database)
    assert sorted(sorted(row["sequence"] for row in group.visits) for group in groups) == [[0, 2, 4, 6], [1, 3, 5, 7]]
    assert (others, "4 visits, 3 units" in desk.page("/unknowns")) == (1, True)
    assert "A new species needs 3 visits, and lynx has 2" in lesson(desk, "lynx", 0, 2, 8).text


def test_nothing_is_sent_or_labelled_before_the_roll_out(desk):
    preview = lesson(desk, "lynx", 0, 2, 4).location
    assert "What changes" in desk.page(preview)
    assert (wanted(desk), desk.sightings("label=lynx")) == ([None] * 3, [])
    desk.web.post(f"{preview}/roll-out", data={"unit": ["unit1"]})
    assert (wanted(desk), len(desk.sightings("label=lynx"))) == ([None, preview.split("/")[-1], None], 3)


def test_lessons_build_on_each_other_and_a_rolled_back_one_is_forgotten(desk, bundle):
    everyone = {"unit": ["unit0", "unit1", "unit2"]}
    first, stale = lesson(desk, "lynx", 0, 2, 4).location, lesson(desk, "otter", 1, 3, 5).location
    desk.web.post(f"{first}/roll-out", data=everyone)
    assert desk.web.post(f"{stale}/roll-out", data=everyone).status_code == 400
    second = lesson(desk, "otter", 1, 3, 5).location
    desk.web.post(f"{second}/roll-out", data=everyone)
    assert taught_species(desk) == ["lynx", "otter"]
    desk.web.post(f"{second}/roll-back")
    assert wanted(desk) == [first.split("/")[-1]] * 3
    desk.web.post(f"{first}/roll-back")
    assert wanted(desk) == [bundle.species.id] * 3
    desk.web.post(f"{lesson(desk, 'otter', 1, 3, 5).location}/roll-out", data=everyone)
    assert taught_species(desk) == ["otter"]


def test_a_group_can_be_named_nothing(desk):
    desk.web.post(f"{lesson(desk, 'Nothing', 0, 2).location}/roll-out")
    assert (len(desk.sightings()), len(desk.sightings("label=empty"))) == (7, 2)


def test_twenty_species_of_the_default_encoder_fit_100_kb(bundle):
    rules = {"names": ["x" * 64] * 20, "likeness": [1.234] * 20, "typical_scores": [1e-6 / 3] * TYPICALITY_STEPS}
    arrays = {
        "prototypes": np.ones((20, 768)),
        "head": np.ones((20, 769)),
        "lookalikes": np.ones((MAX_LOOKALIKES, 768)),
    }
    largest = replace(bundle.species, rules=bundle.species.rules.model_copy(update=rules), **arrays)
    assert len(as_update(largest.content)) < 100_000
