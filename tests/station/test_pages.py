import re

import pytest

from tests.support.desk import Desk
from tests.support.processes import ROOT, wildsign
from tests.support.records import alert, health, id_of


def test_any_other_address_needs_a_password(tmp_path):
    flags = "--state", tmp_path, "--broker", "127.0.0.1:1", "--listen", "0.0.0.0:8750"
    assert "set `password`" in wildsign("station", *flags, fails=True).stderr


def test_a_password_guards_everything_and_guessing_is_slowed(tmp_path):
    web = Desk(tmp_path, password="correct horse battery").web
    assert {web.get(path).status_code for path in ("/", "/api/sightings", "/reports/csv", "/pictures/x")} == {401}
    assert web.get("/", auth=("", "correct horse battery")).status_code == 200
    assert [web.get("/", auth=("", "old")).status_code for _ in range(20)] == [401] * 20  # a tab left open
    assert web.get("/", auth=("", "correct horse battery")).status_code == 200
    assert [web.get("/", auth=("", f"guess {n}")).status_code for n in range(10)] == [401] * 9 + [429]


def test_the_manuals_example_passwords_are_refused(tmp_path):
    example = re.search(r'password = "(.*?)"', (ROOT / "docs" / "station.md").read_text())[1]
    for password in (example, "At least twelve characters"):
        with pytest.raises(ValueError, match="password"):
            Desk(tmp_path, password=password)


def test_all_sql_is_in_the_store():
    outside = [path for path in (ROOT / "station").rglob("*.py") if path.parent.name != "store"]
    assert len(outside) > 20
    assert [path.name for path in outside if re.search(r"\.execute|SELECT ", path.read_text())] == []


@pytest.mark.parametrize(
    "headers",
    [{"Host": "evil.example"}, {"Origin": "http://evil.example"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}],
)
def test_other_sites_can_neither_read_nor_post(desk, headers):
    desk.hear(alert(1))
    assert desk.web.get("/api/sightings", headers=headers).status_code == 403
    assert desk.web.post("/review", data={"label": "fox", "visit": desk.stamps(1)}, headers=headers).status_code == 403
    assert desk.sightings()[0]["review"] is None


def test_names_stay_text(desk):
    name = "<script>'\";--"
    desk.hear(alert(1, name, camera=name), health(backend=name, faults=[name], dropped={name: 1}))
    for path in ("/", "/units", "/charts", "/map", "/deployments", "/species", f"/sightings/{id_of(1)}"):
        assert "<script>'" not in desk.page(path)
        assert "&lt;script&gt;" in desk.page(path)
    assert len(desk.web.get("/api/sightings", query_string={"label": name}).json["sightings"]) == 1


def test_filters_use_local_days_and_paging_misses_nothing(desk):
    desk.hear(*(alert(number, time="2026-06-01T23:30:00-07:00") for number in range(100)), alert(100, "deer"))
    counts = [
        len(desk.sightings(query))
        for query in ("from=2026-06-01&to=2026-06-01", "to=2026-05-31", "label=deer", "unit=x")
    ]
    assert counts == [100, 0, 1, 0]
    first = desk.sightings("limit=60")
    assert [one["sequence"] for one in first + desk.sightings(f"before={first[-1]['number']}")] == [*range(100, -1, -1)]


@pytest.mark.parametrize("query", ["limit=-1", "limit=x", "limit=10001", "from=yesterday", "before=x"])
def test_a_bad_query_gets_a_reason(desk, query):
    response = desk.web.get(f"/api/sightings?{query}")
    assert (response.status_code, list(response.json)) == (400, ["error"])


def test_charts_follow_a_correction_and_use_the_local_hour(desk):
    desk.hear(*(alert(number, time="2026-06-01T23:30:00-07:00") for number in range(3)))
    desk.label("deer", 0)
    page = desk.page("/charts")
    assert all(title in page for title in ("<title>23: 2<", "<title>23: 1<", "<title>2026-06-01: 2<"))
