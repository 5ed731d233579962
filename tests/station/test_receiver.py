import itertools
import json
import time

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.processes import eventually, fetch
from tests.support.records import alert, health, id_of
from wildsign.images import to_jpeg

JPEG = to_jpeg(np.zeros((9, 9, 3), np.uint8))
NOW = 1_790_000_000


def test_the_highest_revision_wins_in_any_order(desk):
    for number, order in enumerate(itertools.permutations([(0, "fox"), (1, None), (2, "deer")])):
        desk.hear(*(alert(number, species, revision=revision) for revision, species in order * 2))
    assert [(one["revision"], one["species"]) for one in desk.sightings()] == [(2, "deer")] * 6


def test_a_withdrawn_alert_and_a_doctors_test_are_not_counted(desk):
    desk.hear(alert(1), alert(1, None, outcome="empty", revision=1), alert(2, test=True))
    assert desk.sightings() == []
    assert "Nothing to chart" in desk.page("/charts")


def test_the_unit_comes_from_the_topic_and_cannot_touch_anothers_sighting(desk):
    desk.hear((f"pictures/{id_of(1)}", JPEG), alert(1, unit="someone-else"))
    desk.hear(alert(1, "deer", revision=9), (f"pictures/{id_of(1)}", JPEG + b"forged"), unit="thief")
    (only,) = desk.sightings()
    assert (only["unit"], only["species"], desk.web.get(only["picture"]).data) == ("ridge", "fox", JPEG)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(
        [
            "alerts",
            "effort",
            "health",
            "status",
            f"pictures/{id_of(0)}",
            f"features/{id_of(0)}",
            "pictures/x",
            f"pictures/{id_of(0)}.frame",
        ]
    ),
    st.binary(min_size=1, max_size=40) | st.integers(0, 200).map(lambda cut: JPEG[: cut + 1]),
    st.integers(1, 10**9),
)
def test_one_bad_message_harms_nothing_beside_it(desk, name, payload, number):
    desk.hear((name, payload), alert(number))
    assert id_of(number) in {one["id"] for one in desk.sightings()}


@pytest.mark.parametrize("time_text", ["1901-01-01T00:00:00+23:59", "2999-12-31T23:59:59-23:59"])
def test_extreme_but_valid_values_break_no_page(desk, time_text):
    extreme = {"time": time_text, "boot": "b", "uptime": 1e9}
    desk.hear(health(**extreme, temperature=1e300, latency_ms=1e9), alert(1, **extreme, duration=1e9, score=1e308))
    for path in (
        "/",
        "/units",
        "/charts",
        "/map",
        "/deployments",
        "/charts?from=0001-01-01&to=9999-12-31&label=fox",
        f"/sightings/{id_of(1)}",
        "/reports/csv",
        "/reports/events",
        "/?from=0001-01-01&to=9999-12-31",
    ):
        assert desk.page(path)


def test_a_boot_in_1970_keeps_its_order_and_is_mended_when_the_unit_is_heard(desk):
    def at_uptime(number, uptime, clock_began=0, boot="b"):
        return alert(number, at=clock_began + uptime, boot=boot, uptime=uptime)

    desk.hear(at_uptime(4, 500, NOW - 3600), now=NOW)  # after the clock had jumped to the truth
    desk.hear(at_uptime(3, 200), at_uptime(1, 900, boot="never heard"), at_uptime(2, 100), now=NOW + 1)
    assert [(one["sequence"], one["clock"]) for one in desk.sightings()] == [
        (4, "right"),
        *((n, "wrong") for n in (3, 2, 1)),
    ]
    desk.hear(health(boot="b", uptime=3600), now=NOW)
    times = {one["sequence"]: (one["clock"], one["time"], one["late"]) for one in desk.sightings()}
    assert times[2] == ("mended", alert(at=NOW - 3500).time.isoformat(), True)
    assert list(times) == [4, 3, 2, 1]
    assert "Time not known" in desk.page("/")


def test_what_is_answered_on_the_wire(processes, broker, tmp_path):
    station = processes.station("--broker", broker.url, "--state", tmp_path / "state")
    where = "-h", "127.0.0.1", "-p", broker.port, "-t"
    acks = processes.start("mosquitto_sub", *where, "wildsign/ridge/acks")
    time.sleep(0.5)
    invalid = alert(3).encode().replace(b'"known"', b'"dragon"')
    for name, payload in [
        *[("alerts", alert(1).encode())] * 3,
        ("alerts", alert(2, v=2).encode()),
        ("alerts", invalid),
        (f"pictures/{id_of(4)}", JPEG + bytes(1_000_000)),
    ]:
        (tmp_path / "payload").write_bytes(payload)
        processes.start("mosquitto_pub", *where, f"wildsign/ridge/{name}", "-f", tmp_path / "payload").wait()
    eventually(lambda: id_of(4) in acks.output())
    answers = [
        (key, one["id"])
        for line in acks.output().splitlines()
        for key in ("stored", "rejected")
        for one in json.loads(line)[key]
    ]
    assert answers == [*[("stored", id_of(1))] * 3, ("rejected", id_of(3)), ("rejected", id_of(4))]
    assert len(station.sightings()) == station.output().count("ridge  fox") == 1
    assert b"upgrade this station" in fetch(station.url + "units")
