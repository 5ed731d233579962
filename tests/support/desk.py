"""A station in this process, fed without a broker."""

import time

from station.context import Station
from station.database import connect
from station.lessons import Lessons
from station.receiver import Incoming, Receiver
from station.settings import StationSettings
from station.web import create_app


class Desk:
    def __init__(self, state, bundle=None, **settings):
        state.mkdir(exist_ok=True)
        self.settings = StationSettings(broker="127.0.0.1:1", state=state, **settings)
        self.database, self.verdicts = connect(state, create=True), []
        self._receiver = Receiver(self.settings, self.database, self.verdicts.append)
        self.lessons = bundle and Lessons(bundle, self.database)
        self.web = create_app(Station(self.settings, self.lessons)).test_client()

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
