import time
from datetime import datetime

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from station.web.forms import position
from tests.support.desk import Desk
from tests.support.records import alert, effort, health, id_of
from wildsign.errors import WildsignError
from wildsign.messages import utc

HOUR, DAY = 3600, 86400
HERE, THERE = {"latitude": 51.0, "longitude": 4.0}, {"latitude": 51.01, "longitude": 4.0}


def at(text):
    return datetime.fromisoformat(f"{text}+00:00").timestamp()


JUNE, RESET = at("2025-06-01 00:00"), at("2000-01-01 03:00")


def survey(desk, *columns, label="fox"):
    rows = [row for row in desk.table("events") if row["label"] in (label, "")]
    return [tuple(row[name][:10] for name in columns or ("trap_nights", "events")) for row in rows]


def foxes(desk, start, days, first=1, **fields):
    """A card with a fox each night."""
    visits = (alert(first + day, at=start + day * DAY, **fields) for day in range(days + 1))
    desk.hear(*visits, effort(first, start, 24 * days, **fields))


def test_a_move_has_its_date_and_the_units_late_word_of_it_adds_nothing(desk):
    desk.hear(effort(1, JUNE, 240, boot="b", **HERE), *(alert(day, at=JUNE + day * DAY) for day in range(10)))
    desk.change("move", starts="2025-06-04T12:00", latitude="51.01 N", longitude="4,0")
    desk.hear(effort(2, JUNE + 10 * DAY, 24, boot="c", **THERE))
    assert survey(desk, "latitude", "trap_nights", "events") == [("51.0", "3.5", "4"), ("51.01", "7.5", "6")]
    desk.change("join 2")
    assert survey(desk) == [("11.0", "10")]
    desk.change("part 2")
    assert len(survey(desk)) == 2


def test_a_mistyped_position_is_corrected_in_place_however_little_and_cleared_again(desk):
    desk.hear(effort(1, JUNE, 24, **HERE))
    for longitude in ("120.9", "-120.9", "-120.9001", ""):
        desk.change("edit 1", latitude=longitude and "37.9", longitude=longitude)
        assert survey(desk, "longitude") == [(longitude or "4.0",)]


def test_a_new_position_in_a_folder_units_settings_leaves_its_history_and_a_placed_camera_where_they_were(desk):
    for number, camera in enumerate(("north", "south")):
        desk.hear(effort(number, JUNE, 240, camera=camera, **HERE), alert(number, at=JUNE + 10 * DAY, camera=camera))
    desk.change("edit 2", camera="south", latitude="52", longitude="5")
    for number, camera in enumerate(("north", "south")):  # the card is read again, with two more days on it
        desk.hear(effort(number, JUNE, 288, revision=1, camera=camera, **THERE))
    assert survey(desk, "camera", "latitude", "trap_nights", "events") == [
        ("north", "51.0", "10.0", "1"),
        ("north", "51.01", "2.0", "0"),
        ("south", "52.0", "12.0", "1"),
    ]


@pytest.mark.parametrize("order", [1, -1])
def test_one_photo_with_the_factory_date_is_flagged_and_adds_no_night(desk, order):
    stray = at("2020-01-01 00:02")
    desk.hear(*[alert(0, at=stray), alert(1, at=JUNE), effort(0, stray, 0), effort(1, JUNE, 240)][::order])
    assert survey(desk, "start", "trap_nights", "events") == [("2025-06-01", "10.0", "2")]
    assert "gave 1 sighting a wrong time" in desk.text("/units")
    desk.web.post(f"/sightings/{id_of(0)}/time", data={"time": "2020-01-01T00:02"})  # it was right after all
    assert survey(desk, "start", "events") == [("2020-01-01", "1"), ("2025-06-01", "1")]


def test_a_wake_400_days_ahead_is_flagged_and_later_wakes_still_count(desk):
    start = time.time() - 10 * DAY
    desk.hear(effort(1, start, 24 * 409, revision=409 * DAY), now=start + 9 * DAY)
    desk.hear(effort(1, start, 24 * 10, revision=10 * DAY))
    assert float(survey(desk)[0][0]) == pytest.approx(10, abs=0.01)
    assert "clock once ran ahead" in desk.text("/deployments/camera?unit=ridge")


def test_a_reset_camera_keeps_its_events_and_one_true_time_shifts_all_until_it_is_undone(desk):
    foxes(desk, RESET, 4)
    before = desk.table("csv")
    assert (survey(desk), before[0]["camera_time"]) == ([("4.0", "5")], "2000-01-01T03:00:00+00:00")
    assert (
        desk.web.post(f"/sightings/{id_of(2)}/time", data={"time": "2025-06-02T21:00", "ongoing": ""}).status_code
        == 303
    )
    foxes(desk, RESET + 5 * DAY, 1, first=10)  # its clock is still wrong
    assert [one["time"][:13] for one in desk.sightings()] == [f"2025-06-0{day}T21" for day in range(7, 0, -1)]
    assert survey(desk, "start", "end", "trap_nights", "events") == [("2025-06-01", "2025-06-07", "5.0", "7")]
    foxes(desk, RESET, 0, first=20)  # and has been reset again
    assert desk.sightings()[0]["clock"] == "wrong"
    desk.change("undo-correction 1")
    assert [row for row in desk.table("csv") if row["id"] <= id_of(5)] == before


def test_a_clock_that_was_an_hour_fast_is_corrected_for_its_deployment(desk):
    foxes(desk, JUNE, 2)
    assert "future" in desk.web.post(f"/sightings/{id_of(1)}/time", data={"time": "2900-01-01T00:00"}).text
    desk.web.post(f"/sightings/{id_of(1)}/time", data={"time": "2025-05-31T23:00"})
    assert {one["time"][11:16] for one in desk.sightings()} == {"23:00"}
    assert survey(desk, "start", "trap_nights", "events") == [("2025-05-31", "2.0", "3")]


def test_an_old_card_read_by_a_unit_that_goes_on_waking_is_a_deployment_of_its_own(desk):
    foxes(desk, at("2020-05-01 21:00"), 4)
    desk.hear(effort(9, time.time() - HOUR, 1, by_wakes=True))
    assert survey(desk, "start", "end", "trap_nights")[0] == ("2020-05-01", "2020-05-05", "4.0")


def test_a_season_across_the_change_to_winter_time_has_whole_nights_and_local_times(desk):
    desk.hear(health(timezone="Europe/Brussels"), effort(1, at("2025-07-01 19:00"), 150 * 24 + 1))
    (row,) = desk.table("events")
    assert (row["trap_nights"], row["start"], row["end"]) == (
        "150.0",
        "2025-07-01T21:00:00+02:00",
        "2025-11-28T21:00:00+01:00",
    )


def test_entered_dates_and_spells_out_of_action_set_effort_and_what_counts(desk, tmp_path):
    foxes(desk, JUNE, 9)
    desk.change("edit 1", starts="2025-05-30T00:00", ends="2025-06-08", place="=Ford", **HERE)
    desk.change("outage", starts="2025-06-02T12:00", ends="2025-06-04T12:00")
    assert survey(desk, "place", "trap_nights", "events") == [("'=Ford", "8.0", "7")]
    assert [row["deployment"] for row in desk.table("csv")].count("") == 3
    assert "3 sightings fall outside" in desk.text("/deployments/camera?unit=ridge")
    desk.change("remove-outage 1")
    desk.change("edit 1")
    assert survey(desk) == [("9.0", "10")]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"latitude": "37.9 E", "longitude": "4"}, "is no latitude"),
        ({"starts": "2025-06-05T00:00", "ends": "2025-06-01T00:00"}, "not after the start"),
        ({"ends": "2999-01-01T00:00"}, "has not come yet"),
    ],
)
def test_a_refused_entry_stays_in_its_form_with_the_cause(desk, fields, cause):
    foxes(desk, JUNE, 1)
    page = desk.change("edit 1", status=400, **fields)
    assert cause in page
    assert all(f'value="{value}"' in page for value in fields.values())


@pytest.mark.parametrize(
    "typed",
    [("37.9 N", "120.9 W"), ("N37,9", "\u2212120.9"), ("37°54'0\"n", "120° 54.0' w"), (" +37.9° ", "-120.9 W")],
)
def test_positions_as_people_type_them(typed):
    assert position(*typed) == (37.9, -120.9)


@pytest.mark.parametrize("latitude", ["", "91", "-37.9 N", "N 37.9 S", "37 61", "nan", "1e1", "37.9, -120.9"])
def test_an_unclear_position_is_refused(latitude):
    with pytest.raises(WildsignError, match="latitude"):
        position(latitude, "4")


@pytest.mark.parametrize("boot", ["b", "a later one"])
def test_a_station_that_restarts_slow_rewrites_no_time_and_says_so(desk, boot):
    now = time.time()
    desk.hear(health(boot="b", uptime=1000), alert(1, boot="b", uptime=1000))
    later = {"time": utc(now + 600), "boot": boot, "uptime": 1600}
    desk.hear(health(**later), alert(2, **later), now=now - 3 * DAY)
    assert [(one["clock"], one["time"] == one["camera_time"]) for one in desk.sightings()] == [("right", True)] * 2
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "time", lambda: now - 3 * DAY)
        assert "station's own clock has gone back" in desk.text("/")


def test_times_mended_by_a_slow_station_come_right_when_it_is_set(desk):
    now, stamp = time.time(), {"boot": "b", "uptime": 1000}
    desk.hear(health(**stamp), alert(1, **stamp), now=now - 3 * DAY)
    desk.hear(health(**stamp))
    assert [(one["clock"], one["time"] == one["camera_time"]) for one in desk.sightings()] == [("right", True)]


STEPS = st.tuples(
    st.sampled_from(["hear", "hear", "hear", "label", "delete", "outage", "move", "shift", "rename"]),
    st.integers(0, 9),
    st.integers(0, 12),
    st.sampled_from(["fox", "deer", "person"]),
)


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(STEPS, min_size=8, max_size=25))
def test_the_kept_counts_always_equal_a_recount(tmp_path_factory, steps):
    desk = Desk(tmp_path_factory.mktemp("station"))
    desk.database.execute("PRAGMA synchronous = OFF")
    desk.hear(effort(1, JUNE - DAY, 72))
    for revision, (action, number, slot, label) in enumerate(steps):
        moment, exists = JUNE + 1000 * slot, id_of(number) in {one["id"] for one in desk.sightings()}
        typed = {name: f"{utc(moment + more):%Y-%m-%dT%H:%M}" for name, more in (("starts", 0), ("ends", 2000))}
        if action == "hear":
            desk.hear(
                alert(number, label.replace("person", "fox"), moment, revision=revision, duration=slot % 3 * 1500)
            )
        elif action in ("outage", "move"):
            desk.web.post("/deployments/camera?unit=ridge", data={"do": action, **typed, **HERE})
        elif action == "rename":
            desk.web.post("/species/rename", data={"old": "deer", "new": label})
        elif exists and action == "label":
            desk.label(label, number)
        elif exists:
            desk.web.post(
                f"/sightings/{id_of(number)}/{action.replace('shift', 'time')}", data={"time": typed["starts"]}
            )

    rows, events, left = desk.database.execute("SELECT * FROM sightings ORDER BY at, number").fetchall(), {}, {}
    for row in (row for row in rows if row["deployment"]):
        key = row["label"], row["deployment"]
        events[key] = events.get(key, 0) + (row["at"] - left.get(key, 0) > 1800)
        left[key] = max(left.get(key, 0), row["at"] + row["duration"])
    kept = desk.database.execute("SELECT label, deployment, sum(events) AS n FROM events GROUP BY 1, 2 HAVING n")
    assert {(label, deployment): count for label, deployment, count in kept} == events
    totals = desk.database.execute("SELECT total(listed), total(visits) FROM tallies WHERE unit = ''").fetchone()
    assert tuple(totals) == (len(rows), sum(bool(row["deployment"]) for row in rows))


def test_nights_under_a_reset_clock_are_counted_once(desk):
    foxes(desk, RESET, 4)
    desk.hear(effort(9, time.time() - 4 * DAY, 96, by_wakes=True))
    assert survey(desk) == [("4.0", "5")]


@pytest.mark.parametrize(
    ("do", "fields", "expected"),
    [
        ("edit 2", {"starts": "2025-06-03T12:00"}, [("10.0", "11"), ("7.5", "8")]),
        ("edit 1", {"ends": "2025-04-29"}, [("110.0", "11"), ("10.0", "11")]),
        ("move", {"starts": "2025-03-01T00:00", **THERE}, [("10.0", "11"), ("102.0", "11")]),
    ],
)
def test_dates_entered_around_a_long_pause_win(desk, do, fields, expected):
    foxes(desk, at("2025-01-10 00:00"), 10)
    foxes(desk, JUNE, 10, first=20)
    desk.change(do, **fields)
    assert survey(desk) == expected


def test_both_dates_fill_the_gap_between_cards_but_not_a_fault_that_wakes_found(desk):
    for unit, by_wakes in (("cards", False), ("wakes", True)):
        desk.hear(*(effort(day, JUNE + day * DAY, 120, by_wakes=by_wakes) for day in (0, 25)), unit=unit)
        desk.change(f"edit {1 + by_wakes}", unit=unit, starts="2025-06-01T00:00", ends="2025-07-01T00:00")
    assert survey(desk, "trap_nights") == [("30.0",), ("10.0",)]


def test_a_correction_moves_a_cards_effort_and_all_its_sightings_together_and_no_mended_one(desk):
    foxes(desk, JUNE, 20)
    desk.change("move", starts="2025-06-10T12:00", **THERE)
    desk.hear(health(boot="b", uptime=100), alert(50, "deer", at=60, boot="b", uptime=60))
    desk.web.post(f"/sightings/{id_of(1)}/time", data={"time": "2025-05-01T00:00"})
    assert survey(desk)[0] == ("20.0", "21")
    assert [one["clock"] for one in desk.sightings("label=deer")] == ["mended"]


def test_a_card_from_just_before_the_station_went_slow_keeps_its_times(desk):
    now = time.time()
    desk.hear(health())
    desk.hear(alert(1, at=now - HOUR), effort(1, now - 10 * DAY - HOUR, 240), now=now - 3 * DAY)
    assert (survey(desk), desk.sightings()[0]["clock"]) == ([("10.0", "1")], "right")


def test_a_joined_mistake_never_overwrites_the_first_position(desk):
    for number, latitude in enumerate((51, 15, 15.0001)):
        desk.hear(effort(number, JUNE + number * DAY, 23, latitude=latitude, longitude=4))
        desk.change("join 2")
    assert survey(desk, "latitude") == [("51.0",)]
