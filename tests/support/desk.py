"""A station in this process, fed without a broker."""

import csv
import html
import io
import re
import time

from station.receiver import Incoming, Receiver
from station.settings import StationSettings
from station.store import sightings
from station.store.database import connect
from station.teaching.lessons import Teacher
from station.web import create_app
from station.web.context import Station
from station.web.reviewing import stamp_of
from tests.support.records import id_of


class Desk:
    def __init__(self, state, bundle=None, **settings):
        state.mkdir(exist_ok=True)
        self.settings = StationSettings(broker="127.0.0.1:1", state=state, **settings)
        self.database, self.verdicts = connect(state, create=True), []
        self._receiver = Receiver(self.settings, self.database, self.verdicts.append)
        self.published = []
        self._receiver.link.publish = lambda topic, payload, *_: self.published.append((topic, payload)) or 1
        self.teacher = bundle and Teacher(bundle, self.database)
        self.station = Station(self.settings, self._receiver, self.teacher)
        self.web = create_app(self.station).test_client()

    def hear(self, *messages, unit="ridge", now=None, retained=False):
        """Each is a message, or a topic's last levels with a payload."""
        batch = []
        for message in messages:
            name, payload = message if isinstance(message, tuple) else (type(message).__name__, message.encode())
            kind, _, message_id = name.lower().removesuffix("alert").partition("/")
            batch.append(Incoming(unit, kind or "alerts", message_id, payload, retained, now or time.time()))
        self._receiver.take(batch)

    def sightings(self, query=""):
        return self.web.get(f"/api/sightings?{query}").json["sightings"]

    def page(self, path):
        response = self.web.get(path)
        assert response.status_code == 200, response.text
        return response.text

    def text(self, path):
        return " ".join(html.unescape(re.sub("<[^>]+>", " ", self.page(path))).split())

    def table(self, kind):
        return list(csv.DictReader(io.StringIO(self.page(f"/reports/{kind}"))))

    def stamps(self, *numbers):
        return [stamp_of(sightings.find(self.database, one if isinstance(one, str) else id_of(one))) for one in numbers]

    def label(self, label, *numbers, **more):
        """As someone who has just looked, and adds the species if asked. Returns the edit's number."""
        response = self.web.post("/review", data={"typed": label, "visit": self.stamps(*numbers), "add": "", **more})
        assert response.status_code == 303, response.text
        return int(re.search(r"edit=(\d+)", response.location)[1])

    def change(self, do, unit="ridge", camera="", status=303, **fields):
        """Post one of a camera's forms."""
        query = {"unit": unit, "camera": camera}
        response = self.web.post("/deployments/camera", query_string=query, data={"do": do, **fields})
        assert response.status_code == status, response.text
        return response.text
