import time
from dataclasses import replace

import numpy as np
import pytest

from calibration.threshold import TYPICALITY_STEPS, calibrate_species
from edge.delivery.updates import Updates
from station.teaching import checks
from station.teaching.lessons import rules_of
from tests.station.test_receiver import JPEG
from tests.support.desk import Desk
from tests.support.records import alert, health, id_of
from wildsign.appearance import Appearance
from wildsign.messages import Status, encode_features
from wildsign.model import Whitening
from wildsign.species import MAX_LOOKALIKES, as_update, opened_update

UNITS = ["unit0", "unit1", "unit2"]
KNOWN = ["badger", "deer", "fox"]


class Fleet(Desk):
    """Three units, which take each update that they are sent. Even visits are of one stranger, and odd of another."""

    def __init__(self, state, bundle):
        super().__init__(state, bundle)
        self.bundle, self.runs = bundle, dict.fromkeys(UNITS, bundle.species)
        self.random = np.random.default_rng(0)
        self.kinds = self.random.normal(0, 2, (2, bundle.model.width))

    def look(self, number, spread=1):
        return np.float32(self.kinds[number % 2] + self.random.normal(0, spread, self.bundle.model.width))

    def visit(self, number, model=None, features=None, **fields):
        payload = encode_features(model or self.bundle.model.id, self.look(number) if features is None else features)
        unit = UNITS[number % 3]
        said = alert(number, **{"species": None, "species_set": self.runs[unit].id, **fields})
        self.hear(said, (f"features/{said.id}", payload), (f"pictures/{said.id}", JPEG), unit=unit)

    def knows(self):
        """Each unit's species, once all have been heard from."""
        model = self.bundle.model
        for unit in UNITS * 2:
            ids = {"bundle": self.bundle.species.id, "model": model.id, "encoder": model.encoder_id}
            self.hear(health(**ids, species_set=self.runs[unit].id), unit=unit)
            for topic, payload in self.published:
                if topic.endswith("updates"):
                    self.runs[topic.split("/")[1]] = opened_update(payload, model, self.bundle.species.id)
            self.published.clear()
        return [[name for name in self.runs[unit].rules.names if name not in KNOWN] for unit in UNITS]

    def preview(self):
        return self.web.post("/lessons").location

    def teach(self, units=UNITS):
        self.knows()
        lesson = self.preview()
        assert self.web.post(f"{lesson}/roll-out", data={"unit": units}).status_code == 303
        return lesson


@pytest.fixture
def desk(tmp_path, bundle):
    fleet = Fleet(tmp_path, bundle)
    for number in range(9):
        fleet.visit(number, model="0" * 12 if number == 8 else None)
    fleet.knows()
    return fleet


def test_unknowns_group_across_units_and_never_across_encoders(desk):
    groups, others = desk.station.inbox.groups(desk.database)
    assert sorted(sorted(row["sequence"] for row in group.visits) for group in groups) == [[0, 2, 4, 6], [1, 3, 5, 7]]
    assert ([row["sequence"] for row in others], "4 visits, 3 units" in desk.text("/unknowns")) == ([8], True)
    desk.label("unidentified", *range(9))
    assert "No unknowns are waiting" in desk.text("/unknowns")
    desk.teach()
    assert desk.knows() == [[]] * 3


def test_labels_given_apart_add_up_and_nothing_is_sent_before_the_roll_out(desk):
    assert "something new" not in desk.text("/species")
    desk.label("lynx", 0)
    assert "lynx has 1 of the 3 visits" in desk.text("/species")
    desk.label("Lynx", 2, 4)
    assert "something new to learn: 3 labels" in desk.text("/unknowns")
    lesson = desk.preview()
    assert ("lynx new" in desk.text(lesson), desk.page(lesson).count("/pictures/"), desk.knows()) == (True, 3, [[]] * 3)
    assert "No unit is ticked" in desk.web.post(f"{lesson}/roll-out").text
    desk.label("otter", 4)
    desk.web.post(f"{lesson}/roll-out", data={"unit": "unit1"})
    assert (desk.knows(), len(desk.sightings("label=otter"))) == ([[], ["lynx"], []], 1)
    assert "None needs attention" in desk.text("/units")
    assert "unit1 lesson 2: badger, deer, fox, lynx" in desk.text("/species")
    assert "something new" in desk.text("/species")


def test_the_set_depends_on_the_labels_as_they_stand_and_not_on_their_history(desk, tmp_path_factory, bundle):
    desk.label("pecary", 0, 2, 4, 7)
    desk.teach()
    desk.label("coyote", 1, 3, 5, 7)
    desk.teach()
    for old, new in (("pecary", "peccary"), ("peccary", "Peccary")):
        desk.web.post("/species/rename", data={"old": old, "new": new})
    assert "a change of name" in desk.text("/species")
    desk.teach()
    direct = Fleet(tmp_path_factory.mktemp("direct"), bundle)
    for number in range(8):
        direct.visit(number)
    direct.label("Peccary", 0, 2, 4)
    direct.label("coyote", 1, 3, 5, 7)
    direct.teach()
    assert desk.knows() == direct.knows() == [["Peccary", "coyote"]] * 3
    assert desk.runs["unit0"].id == direct.runs["unit0"].id


def test_a_merge_holds_for_past_and_late_sightings_and_the_bundles_own_and_can_be_undone(desk):
    desk.hear(alert(20, "deer"), alert(21, "fox"))
    desk.web.post("/species/rename", data={"old": "deer", "new": "FOX"})
    desk.hear(alert(22, "deer"))
    desk.teach()
    assert (desk.knows() and desk.runs["unit0"].rules.names, len(desk.sightings("label=fox"))) == (["badger", "fox"], 3)
    desk.web.post("/species/rename", data={"old": "deer", "undo": ""})
    assert len(desk.sightings("label=deer")) == 2


def test_an_older_set_on_one_unit_drops_no_lesson_and_two_roll_backs_undo_one(desk):
    desk.label("lynx", 0, 2, 4)
    stale, first = desk.preview(), desk.teach()
    desk.label("otter", 1, 3, 5)
    second = desk.teach()
    assert desk.web.post(f"{stale}/roll-out", data={"unit": UNITS}).status_code == 400
    desk.web.post(f"{first}/roll-out", data={"unit": "unit0"})
    assert desk.knows() == [["lynx"], ["lynx", "otter"], ["lynx", "otter"]]
    for _ in range(2):
        desk.web.post(f"{second}/roll-back")
    assert (desk.knows(), len(desk.sightings("label=otter"))) == ([["lynx"]] * 3, 3)
    desk.teach()
    assert desk.knows() == [["lynx", "otter"]] * 3


def test_a_roll_back_returns_each_unit_to_its_own_and_a_retired_one_catches_up(desk):
    desk.label("lynx", 0, 2, 4)
    desk.teach(["unit0"])
    desk.label("otter", 1, 3, 5)
    desk.web.post(f"{desk.teach()}/roll-back")
    assert desk.knows() == [["lynx"], [], []]
    desk.web.post("/units/unit2/retire")
    desk.web.post(f"{desk.preview()}/roll-out", data={"unit": "unit0"})
    assert desk.knows() == [["lynx", "otter"], [], ["lynx", "otter"]]


def test_deleting_what_a_lesson_learnt_from_is_something_new(desk):
    desk.label("lynx", 0, 2, 4)
    desk.teach()
    desk.label("person", 4)
    desk.web.post(f"/sightings/{id_of(4)}/delete")
    assert "something new" in desk.text("/species")


def test_a_scene_taught_as_nothing_stops_alerting_and_has_its_row(desk):
    stump = desk.look(0, spread=3)
    desk.visit(20, features=stump)
    desk.label("nothing", 20)
    assert "nothing new 1 of 1" in desk.text(desk.preview())
    desk.teach()
    desk.knows()
    outcomes = [desk.runs["unit0"].judge(Appearance(one)).outcome for one in (stump + 0.1, desk.look(1))]
    assert outcomes == ["empty", "unknown"]


def recalibrated(bundle, **changes):
    model = replace(bundle.model, whitening=Whitening.none(bundle.model.width), **changes)
    return replace(bundle, model=model, species=bundle.species.with_rules(model=model.id))


def test_a_waiting_lesson_spares_a_newly_copied_bundle(desk, bundle, tmp_path):
    desk.label("lynx", 0, 2, 4)
    desk.hear(Status(state="sleeping"), unit="unit0")
    desk.web.post(f"{desk.preview()}/roll-out", data={"unit": "unit0"})
    copied = replace(bundle, species=bundle.species.with_rules(threshold=0.5))
    desk.hear(Status(state="online"), unit="unit0")
    desk.hear(health(bundle=copied.species.id, model=bundle.model.id, species_set=copied.species.id), unit="unit0")
    assert [topic for topic, _ in desk.published if topic.endswith("updates")] == []
    assert "Another bundle" in desk.text("/units")
    for other in (copied, recalibrated(bundle)):
        updates = Updates(other, tmp_path)
        updates.receive(as_update(bundle.species.with_rules(taught_on=bundle.species.id).content))
        assert (updates.species, updates.fault) == (other.species, None)


def test_labels_carry_over_to_a_new_calibration_with_the_same_encoder_and_else_the_loss_is_told(desk, bundle, tmp_path):
    desk.label("lynx", 0, 2, 4)
    desk.teach()
    same = Fleet(tmp_path, recalibrated(bundle))
    assert "something new to learn: 3 labels" in same.text("/species")
    assert "4 visits, 3 units" in same.text("/unknowns")
    same.teach()
    assert same.knows() == [["lynx"]] * 3
    other = Fleet(
        tmp_path,
        recalibrated(replace(bundle, species=bundle.species.with_rules(alike=0.3)), name="another", detector=None),
    )
    assert "3 labelled visits cannot teach" in other.text("/species")
    assert "6 other visits" in other.text("/unknowns")


@pytest.fixture
def untaught(bundle, monkeypatch):
    model = replace(bundle.model, whitening=Whitening.none(bundle.model.width))
    monkeypatch.setattr("calibration.teaching.unpack", lambda _: [])
    return replace(bundle, model=model, species=calibrate_species([], [], model, "published", 0.05).species)


def test_from_no_species_to_one_and_two_and_every_page_says_what_is_not_promised(untaught, tmp_path):
    desk = Fleet(tmp_path, untaught)
    for number in range(24):
        desk.visit(number)
    assert "No species is known yet" in desk.text("/charts")
    desk.label("lynx", *range(0, 20, 2))
    desk.teach()
    assert (desk.knows()[0], "people must label 9 more" in desk.text("/")) == (["lynx"], True)
    assert [desk.runs["unit0"].judge(Appearance(desk.look(n, 0.5))).species for n in (0, 1)] == ["lynx", None]
    desk.label("otter", *range(1, 20, 2))
    desk.teach()
    assert (desk.knows()[0], "promised" in desk.text("/")) == (["lynx", "otter"], False)


def test_random_checks_measure_each_unit_and_set_the_next_threshold(untaught, tmp_path):
    desk = Fleet(tmp_path, untaught)
    for number in range(24):
        desk.hear(
            alert(number, None),
            (f"features/{id_of(number)}", encode_features(untaught.model.id, desk.look(number, 0.5))),
        )
        desk.label("otter" if number % 2 else "lynx", number)
    desk.teach()
    desk.knows()

    def false_unknowns():
        return np.mean([not desk.runs["unit0"].judge(Appearance(desk.look(n, 1.5))).species for n in range(200)])

    before = false_unknowns()
    for number in range(100, 140):  # the field is harder, and every fourth is called unknown
        desk.visit(number, features=desk.look(number, 1.5), species="otter" if number % 4 else None)
    first = checks.offer(desk.database, time.time())
    assert (len(first), desk.web.post("/checks").status_code) == (checks.A_DAY, 400)
    while rows := [row for row in checks.offer(desk.database, time.time(), more=True) if not row["review"]]:
        for row in rows:
            desk.label("otter" if row["sequence"] % 2 else "lynx", row["id"])
    assert "All 40 25% (14% to 40%) too many 25% (14% to 40%)" in desk.text("/checks")
    assert sum(unknown.visits for unit, (unknown, _) in checks.rates(desk.database).items() if unit) == 40
    desk.teach()
    desk.knows()
    assert false_unknowns() < 0.12 < 0.5 < before
    assert not rules_of(desk.teacher.current(desk.database)).lacking


def test_twenty_species_of_the_default_encoder_fit_100_kb(bundle):
    rules = {"names": ["x" * 64] * 20, "likeness": [1.234] * 20, "typical_scores": [1e-6 / 3] * TYPICALITY_STEPS}
    arrays = {
        "prototypes": np.ones((20, 768)),
        "head": np.ones((20, 769)),
        "lookalikes": np.ones((MAX_LOOKALIKES, 768)),
    }
    largest = replace(bundle.species, rules=bundle.species.rules.model_copy(update=rules), **arrays)
    assert len(as_update(largest.content)) < 100_000
