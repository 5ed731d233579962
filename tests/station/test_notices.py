import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from station.outlets import notices
from station.outlets.privacy import may_leave
from station.store import sightings
from tests.station.test_receiver import JPEG
from tests.support.desk import Desk
from tests.support.processes import eventually
from tests.support.records import alert, effort, health, id_of
from wildsign.errors import WildsignError


@pytest.fixture
def webhook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            taken = server.working and not (server.refuses_pictures and body["attachments"])
            if taken:
                server.received.append((body["title"], bool(body["attachments"])))
            self.send_response(200 if taken else 500)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.working, server.url = [], True, f"json://127.0.0.1:{server.server_port}/secret"
        server.refuses_pictures = False
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def notifying(tmp_path, webhook):
    def start(**rule):
        desk = Desk(tmp_path / "state", notify=[{"urls": [webhook.url], "cooldown_minutes": 0, **rule}])

        def sent(later=60):
            webhook.received.clear()
            notices.send_due(desk.database, desk.settings.notify, time.time() + later)
            return webhook.received

        desk.sent = sent
        return desk

    return start


def pictured(number, *arguments, **fields):
    return alert(number, *arguments, **fields), (f"pictures/{id_of(number)}", JPEG)


def test_only_a_new_verdict_notifies_and_without_its_picture(notifying):
    desk = notifying()
    desk.hear(*pictured(1), alert(1), alert(1), alert(1, revision=1, duration=9), alert(1, None, revision=2))
    assert desk.sent() == [("fox at ridge", False), ("unknown, nearest to fox at ridge", False)]


def test_a_rule_with_only_urls_notifies_of_people_and_vehicles_with_their_count(notifying):
    desk = notifying()
    desk.hear(alert(1, None, outcome="person", count=3), alert(2, None, outcome="vehicle", count=1))
    assert desk.sent() == [("3 x person at ridge", False), ("vehicle at ridge", False)]


def test_an_early_word_waits_for_the_picture_and_the_verdict_on_who_else_was_there(notifying):
    desk = notifying(pictures=True)
    desk.hear(alert(1))
    assert desk.sent(later=0) == []
    desk.hear(*pictured(1, revision=1, nobody=True))
    assert desk.sent(later=0) == [("fox at ridge", True)]


def test_rules_choose_by_species_and_unit_and_cool_down(notifying):
    desk, now = notifying(species=["Red Fox"], units=["ridge"], cooldown_minutes=30), time.time()
    desk.hear(alert(1, "red_fox"), unit="valley")
    desk.hear(alert(2, "deer"), alert(3, None), *(alert(4 + n, "red_fox", at=now - 60 * n) for n in (45, 40, 1)))
    assert [title for title, _ in desk.sent()] == ["red_fox at ridge"] * 2


def test_a_failed_notification_survives_a_restart_and_holds_no_secret(notifying, webhook, tmp_path):
    desk, webhook.working = notifying(), False
    desk.hear(alert(1))
    assert desk.sent() == []
    assert b"secret" not in b"".join(path.read_bytes() for path in (tmp_path / "state").iterdir())
    desk, webhook.working = notifying(), True
    assert (len(desk.sent(60)), len(desk.sent(100)), len(desk.sent(9999))) == (0, 1, 0)


def test_a_picture_leaves_only_if_a_detector_found_nobody_or_a_person_saw_an_animal(notifying):
    desk = notifying(pictures=True, outcomes=["known", "unknown", "person"])
    desk.hear(*pictured(1, nobody=True), *pictured(2), *pictured(3, None), *pictured(4, None, outcome="person"))
    desk.hear(*pictured(5, None))
    assert [attached for _, attached in desk.sent()] == [True, False, False, False, False]
    for number, label in ((1, "fox"), (2, "Human"), (3, "lynx"), (4, "person"), (5, "vehicle")):
        desk.label(label, number)
    assert desk.sent() == [("lynx at ridge", True)]


def test_a_review_frees_only_the_picture_that_was_there_to_see(notifying):
    desk = notifying(pictures=True)
    desk.hear(alert(1), *pictured(2), *pictured(3))
    for number in (1, 2, 3):
        desk.label("fox", number)
    desk.hear(pictured(1)[1], (f"pictures/{id_of(2)}", JPEG + b"another"), pictured(3)[1])
    leaving = [may_leave(desk.database, sightings.find(desk.database, id_of(number))) for number in (1, 2, 3)]
    assert leaving == [False, False, True]


def test_silence_is_notified_once(notifying):
    desk = notifying()
    desk.hear(health())
    for later in (600, 9000, 9100):
        notices.queue_silences(desk.database, desk.settings.notify, time.time() + later)
    assert desk.sent() == [("ridge is silent", False)]


def test_a_wrong_url_is_refused_without_being_shown(notifying):
    with pytest.raises(WildsignError, match=r"^Notification rule 1 has a URL that Apprise does not know: correct it.$"):
        notices.check_rules(notifying(urls=["nope://secret"]).settings.notify)


def test_a_running_station_notifies(processes, broker, webhook, tmp_path):
    (tmp_path / "station.toml").write_text(f'state = "state"\n[[notify]]\nurls = ["{webhook.url}"]')
    processes.station("--broker", broker.url, "--config", tmp_path / "station.toml")
    processes.start(
        "mosquitto_pub",
        "-h",
        "127.0.0.1",
        "-p",
        broker.port,
        "-t",
        "wildsign/ridge/alerts",
        "-m",
        alert().encode().decode(),
    )
    assert eventually(lambda: webhook.received) == [("fox at ridge", False)]


def test_a_service_that_refuses_attachments_still_gets_the_text(notifying, webhook):
    desk, webhook.refuses_pictures = notifying(pictures=True), True
    desk.hear(*pictured(1, nobody=True))
    assert desk.sent() == [("fox at ridge", False)]
    assert desk.sent(9999) == []


@contextmanager
def serving(answer):
    """`answer` takes the method, the path, the headers and the body, and gives a status and what to send as JSON."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            status, body = answer(
                self.command, self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"]))
            )
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        do_PATCH = do_POST

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_one_failing_recipient_is_retried_alone_and_shown(notifying):
    heard, closed = [], {"north"}

    def ntfy(_, __, ___, body):
        topic = json.loads(body)["topic"]
        heard.extend({topic} - closed)
        return 403 if topic in closed else 200, {}

    with serving(ntfy) as address:
        desk = notifying(urls=[f"ntfy://{address}/north/south?mode=private"])
        notices.check_rules(desk.settings.notify)
        desk.hear(alert(1))
        for turn in range(1, 5):
            desk.sent(9999 * turn)
        assert (heard, "Notifications keep failing" in desk.page("/")) == (["south"], True)
        closed.clear()
        desk.sent(99_999), desk.sent(999_999)
        assert (heard, "keep failing" in desk.page("/")) == (["south", "north"], False)


def test_earthranger_gets_one_event_with_its_position_and_only_a_picture_that_may_leave(notifying):
    events, files, broken = {}, [], {"files"}

    def site(method, path, headers, body):
        *_, kind, last = path.strip("/").split("/")
        if headers["Authorization"] != "Bearer secret" or not path.startswith("/api/v1.0/activity/event"):
            return 401, {"status": {"detail": "Authentication credentials were not provided."}}
        if last in broken:
            return 500, {}
        if last == "files":
            files.append((kind, b'name="filecontent.file"' in body and JPEG in body))
        elif method == "PATCH":
            events[last] |= json.loads(body)
        else:
            events[last := f"event{len(events)}"] = json.loads(body)
        return 201, {"data": {"id": last}, "status": {"code": 201, "message": "Created"}}

    with serving(site) as address:
        desk = notifying(urls=[], pictures=True, earthranger={"site": f"http://{address}", "token": "secret"})
        desk.hear(effort(1, time.time() - 7200, 2, latitude=-1.5, longitude=36.8))
        desk.hear(*pictured(1, nobody=True), *pictured(2, None), *pictured(3, None, outcome="person"))
        desk.sent()
        broken.clear()
        desk.sent(9999)
        assert files == [("event0", True)]
        desk.label("lynx", 2)
        desk.sent(99_999)
    assert sorted(event["title"] for event in events.values()) == ["fox at ridge", "lynx at ridge", "person at ridge"]
    assert [(events[event]["title"], whole) for event, whole in files] == [
        ("fox at ridge", True),
        ("lynx at ridge", True),
    ]
    assert events["event0"] == {
        "event_type": "wildlife_sighting_rep",
        "title": "fox at ridge",
        "time": desk.sightings("label=fox")[0]["time"],
        "location": {"latitude": -1.5, "longitude": 36.8},
    }
