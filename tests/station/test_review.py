import time

import pytest

from station.chores import expire_pictures
from station.outlets.privacy import may_leave
from station.store import sightings
from tests.station.test_notices import pictured
from tests.station.test_receiver import JPEG
from tests.support.records import alert, health, id_of
from wildsign.messages import Acks, FramePart, decode


def labels(desk):
    return [one["label"] for one in desk.sightings()][::-1]


def test_an_answer_to_a_stale_page_overwrites_nothing(desk):
    desk.hear(alert(1), alert(2), alert(3))
    seen = desk.stamps(1, 2, 3)
    desk.label("lynx", 1)
    desk.hear(alert(2, "deer", revision=1))
    answer = desk.web.post("/review", data={"confirm": "", "visit": seen}, follow_redirects=True)
    assert "2 sightings had changed" in answer.text
    assert [(one["label"], one["review"]) for one in desk.sightings()] == [
        ("fox", "fox"),
        ("deer", None),
        ("lynx", "lynx"),
    ]


def test_undo_restores_labels_counts_and_privacy_but_no_later_edit(desk):
    desk.hear(*pictured(1, count=1), *pictured(2, count=1))
    edit = desk.label("deer", 1, 2, count="3")
    assert ([one["count"] for one in desk.sightings()], desk.table("csv")[0]["count"]) == ([3, 3], "3")
    desk.label("person", 2)
    desk.web.post(f"/undo/{edit}")
    assert [(one["label"], one["count"]) for one in desk.sightings()] == [("person", 3), ("fox", 1)]
    assert not may_leave(desk.database, sightings.find(desk.database, id_of(1)))


def test_a_new_word_is_asked_about_and_a_typo_leaves_no_trace(desk):
    desk.hear(alert(1), alert(2, "red_deer"))
    question = desk.web.post("/review", data={"typed": "foxx", "visit": desk.stamps(1)})
    assert ("I meant fox" in question.text, labels(desk)) == (True, ["fox", "red_deer"])
    desk.label("foxx", 1)
    assert desk.web.post("/review", data={"typed": "Red Deer", "visit": desk.stamps(1)}).status_code == 303
    assert (labels(desk), "foxx" in desk.page("/"), "_" in desk.text("/")) == (["red_deer"] * 2, False, False)


@pytest.mark.parametrize(
    ("query", "total"), [("", 4), ("label=fox", 3), ("unit=far", 1), ("label=fox&to=2025-06-01", 1)]
)
def test_a_list_shows_its_count(desk, query, total):
    desk.hear(alert(1, time="2025-06-01T23:30:00-07:00"), alert(2), alert(3, "deer"), alert(5))
    desk.hear(alert(4), unit="far")
    desk.label("nothing", 5)
    assert f" {total} sighting" in desk.text(f"/?{query}")


def test_a_form_never_leads_to_another_site(desk):
    desk.hear(alert(1))
    for back in ("//evil.example", "/\\evil.example", "https://evil.example", "/\t/evil.example"):
        answer = desk.web.post("/review", data={"confirm": "", "visit": desk.stamps(1), "back": back})
        assert answer.location.startswith("/?")


def orders_sent(desk):
    acks = [decode(Acks, payload) for topic, payload in desk.published if topic.endswith("acks")]
    desk.published.clear()
    return [(order.action, order.id) for one in acks for order in one.orders or ()]


def test_people_are_deleted_for_good_with_their_episodes_pictures_and_never_come_back(desk):
    secret, now = JPEG + b"a face", time.time()
    people = alert(1, None, now, outcome="person", count=2), (f"pictures/{id_of(1)}", secret)
    desk.hear(*people, *pictured(2, "dog", now, count=1), *pictured(3, "fox", now, count=1, nobody=True))
    assert "Only a sighting of people" in desk.web.post(f"/sightings/{id_of(3)}/delete").text
    desk.web.post(f"/sightings/{id_of(1)}/delete")
    assert b"a face" not in b"".join(path.read_bytes() for path in desk.settings.state.iterdir())
    desk.hear(health(bundle="b"), people[0].model_copy(update={"revision": 9}), people[1])
    assert [(one["label"], bool(one["picture"])) for one in desk.sightings()] == [("fox", True), ("dog", False)]
    assert sorted(orders_sent(desk)) == [("erase", id_of(1)), ("erase", id_of(2))]
    desk.hear(*((f"pictures/{id_of(n)}.frame", FramePart(0, 0, 0, b"").encode()) for n in (1, 2)), health(bundle="b"))
    assert orders_sent(desk) == []


def test_peoples_pictures_expire_and_their_sightings_stay(desk):
    for number, days in ((1, 31), (2, 29)):
        then = time.time() - days * 86400
        desk.hear(
            *pictured(number, None, then, outcome="person"), *pictured(10 + number, "fox", then, nobody=True), now=then
        )
    expire_pictures(desk.database, 30)
    assert {one["sequence"]: bool(one["picture"]) for one in desk.sightings()} == {
        1: False,
        2: True,
        11: True,
        12: True,
    }


def test_a_unit_that_takes_no_orders_is_sent_none(desk):
    desk.hear(alert(1))
    desk.web.post(f"/sightings/{id_of(1)}/frame")
    desk.hear(health())
    assert orders_sent(desk) == []


def test_a_picture_that_came_after_the_page_is_not_freed_by_an_answer_to_it(desk):
    desk.hear(*pictured(1), alert(2))
    seen = desk.stamps(1, 2)
    desk.hear((f"pictures/{id_of(1)}", JPEG + b"another"), pictured(2)[1])
    assert "labelled=0" in desk.web.post("/review", data={"confirm": "", "visit": seen}).location


def test_deleting_people_reaches_all_that_may_show_them_and_nothing_else(desk):
    reset = 946_700_000  # so that every `at` is the time of arrival
    desk.hear(*pictured(1, None, reset, outcome="person"), *pictured(2, "dog", reset - 400, duration=500))
    desk.hear(*pictured(3, "dog", reset), *pictured(4, None, reset), *pictured(5, "fox", reset + 86400))
    desk.label("dog", 3)
    desk.label("unidentified", 4)
    desk.web.post(f"/sightings/{id_of(1)}/delete")
    desk.hear(*pictured(6, "horse", reset + 5), health(bundle="b"))
    assert sorted(one["sequence"] for one in desk.sightings() if one["picture"]) == [3, 5]
    assert sorted(orders_sent(desk)) == [("erase", id_of(number)) for number in (1, 2, 3, 4, 6)]


def test_undoing_a_merge_restores_a_renamed_species_and_what_was_confirmed_meanwhile(desk):
    desk.hear(alert(1, "pecary"), alert(2, "pecary"), alert(3))
    for old, new in (("pecary", "peccary"), ("peccary", "fox")):
        desk.web.post("/species/rename", data={"old": old, "new": new})
    desk.label("", 2, confirm="")
    assert labels(desk) == ["fox"] * 3
    desk.web.post("/species/rename", data={"old": "peccary", "undo": ""})
    assert labels(desk) == ["peccary", "peccary", "fox"]
    desk.web.post("/species/rename", data={"old": "peccary", "new": "pecary"})
    assert labels(desk) == ["pecary", "pecary", "fox"]
