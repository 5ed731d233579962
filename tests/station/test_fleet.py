import time

import pytest

from station.fleet import survey
from tests.support.records import alert, health
from wildsign.messages import Status, utc


def problems(desk, later=0):
    return {unit.name: " ".join(unit.problems) for unit in survey(desk.database, time.time() + later, None)}


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"camera_fault": "The lens shows nothing."}, "Blind"),
        ({"disk_free_mb": 3}, "Disk full"),
        ({"temperature": 93}, "Hot"),
        ({"time": utc(60)}, "Wrong clock"),
        ({"has_gpu": True, "backend": "cpu int8"}, "On the CPU by mistake"),
        ({"faults": ["The engine was damaged, and was rebuilt."]}, "rebuilt"),
    ],
)
def test_a_unit_in_trouble_comes_first_with_the_reason(desk, fields, reason):
    desk.hear(health(species_set="new"), unit="a-fine")
    desk.hear(health(**{"species_set": "new", **fields}), unit="z-troubled")
    (first, text), second = problems(desk).items()
    assert (first, reason in text, second) == ("z-troubled", True, ("a-fine", ""))


def test_asleep_is_not_dead_until_the_wake_is_missed(desk):
    desk.hear(health(), unit="awake")
    desk.hear(health(), Status(state="sleeping", wake_in=6 * 3600), unit="asleep")
    assert [name for name, text in problems(desk, 5 * 3600).items() if "Silent" in text] == ["awake"]
    assert "Silent" in problems(desk, 7 * 3600)["asleep"]


def test_a_retained_status_is_no_sign_of_life(desk):
    desk.hear(health(), now=time.time() - 86400)
    desk.hear(Status(state="online"), retained=True)
    assert "Silent" in problems(desk)["ridge"]


def test_two_units_with_one_name_are_told_from_a_restart(desk):
    desk.hear(health(run="a"), health(run="b"), health(run="b"))
    assert problems(desk)["ridge"] == ""
    desk.hear(health(run="a"))
    assert "Two units" in problems(desk)["ridge"]


def test_two_low_power_units_with_one_name_are_told_from_one_that_wakes_often(desk):
    desk.hear(*(health(run=f"wake {n}", install="a") for n in range(3)), health(run="reinstalled", install="b"))
    assert problems(desk)["ridge"] == ""
    desk.hear(health(run="wake 4", install="a"))
    assert "Two units" in problems(desk)["ridge"]


def test_a_retired_unit_is_not_silent_until_it_speaks_again(desk):
    desk.hear(health(disk_free_mb=1))
    desk.web.post("/units/ridge/retire")
    assert (problems(desk, 10**7)["ridge"], "retired" in desk.page("/units")) == ("", True)
    desk.hear(health())
    assert "Silent" in problems(desk, 10**7)["ridge"]


def test_far_more_unknowns_than_promised_is_told_from_chance(desk):
    desk.hear(health(false_unknown_rate=0.05), *(alert(number, None if number < 3 else "fox") for number in range(20)))
    assert problems(desk)["ridge"] == ""
    desk.hear(*(alert(number, None) for number in range(20, 26)))
    assert "9 of its last 26" in problems(desk)["ridge"]
