import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from station import notices, sightings
from station.privacy import may_leave
from tests.station.test_receiver import JPEG
from tests.support.desk import Desk
from tests.support.processes import eventually
from tests.support.records import alert, health, id_of
from wildsign.errors import WildsignError


@pytest.fixture
def webhook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if server.working:
                server.received.append((body["title"], bool(body["attachments"])))
            self.send_response(200 if server.working else 500)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.working, server.url = [], True, f"json://127.0.0.1:{server.server_port}/secret"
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
        desk.web.post(f"/sightings/{id_of(number)}/review", data={"label": label})
    assert desk.sent() == [("lynx at ridge", True)]


def test_a_review_frees_only_the_picture_that_was_there_to_see(notifying):
    desk = notifying(pictures=True)
    desk.hear(alert(1), *pictured(2), *pictured(3))
    for number in (1, 2, 3):
        desk.web.post(f"/sightings/{id_of(number)}/review", data={"label": "fox"})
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
