"""Getting each unit the lesson that it should run."""

import time
from collections.abc import Collection

from station.store import lessons
from station.store.database import Database
from wildsign.link import Link
from wildsign.messages import topic
from wildsign.species import as_update

RESEND_SECONDS = 3600


class Rollout:
    """A set is sent when a unit that lacks it is there. Retained, it would be downloaded at every reconnection."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._sent: dict[str, tuple[list[object], float]] = {}  # which order each unit was last sent, and when
        self._looked_at = 0.0

    def forget(self, unit: str) -> None:
        """The unit has come or gone, so what was sent may not have arrived."""
        self._sent.pop(unit, None)

    def send_due(self, database: Database, present: Collection[str], just_heard: Collection[str]) -> None:
        """Only to those `present`, whose health has said which bundle they now have."""
        now = time.monotonic()
        if not just_heard and now - self._looked_at < 1:
            return
        self._looked_at = now
        for unit, number, ordered, refused in lessons.due(database) if present else ():
            last_order, sent_at = self._sent.get(unit, (None, 0.0))
            went_astray = unit in just_heard and now - sent_at > RESEND_SECONDS
            is_due = unit in present and not refused and ([number, ordered] != last_order or went_astray)
            if is_due and self._link.publish(topic(unit, "updates"), as_update(lessons.content_of(database, number))):
                self._sent[unit] = [number, ordered], now
