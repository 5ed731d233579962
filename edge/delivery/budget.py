"""A day's allowance of bytes. What matters less may use less of it, so that something is always left for an alert."""

import time
from collections import Counter

from edge.delivery.outbox import Priority
from wildsign.messages import Held

OVERHEAD_BYTES = 260  # TCP, TLS and MQTT, and a receipt in an acknowledgement
ANSWER_BYTES = 340  # the rest of an acknowledgement, which messages that travel together share
ALERT_SHARE, EXTRAS_SHARE = 0.9, 0.6  # people and vehicles may use all of it


class Budget:
    def __init__(self, kilobytes: float | None, counters: Counter[str]) -> None:
        self._kilobytes, self._counters = kilobytes, counters
        self._refused: set[Held] = set()

    @property
    def held(self) -> Held | None:
        """What has had to wait for tomorrow."""
        self._turn_day()
        return min(self._refused, default=None)

    def spend(self, size: int, priority: int, alone: bool = True) -> bool:
        """Count a message, if it fits within its share."""
        if self._kilobytes is None:
            return True
        self._turn_day()
        is_alert = priority <= Priority.ALERT
        share = 1 if priority == Priority.PEOPLE_ALERT else ALERT_SHARE if is_alert else EXTRAS_SHARE
        cost = size + OVERHEAD_BYTES + ANSWER_BYTES * alone
        if self._counters["budget spent"] + cost > share * self._kilobytes * 1000:
            self._refused.add("alerts" if is_alert else "extras")
            return False
        self._counters["budget spent"] += cost
        return True

    def refund(self, sizes: list[int], unsent: int) -> None:
        """For the last of these messages, whose `unsent` bytes never left before the link broke."""
        for size in reversed(sizes) if self._kilobytes else ():
            if (unsent := unsent - size) >= 0:
                self._counters["budget spent"] = max(self._counters["budget spent"] - size - OVERHEAD_BYTES, 0)
                self._refused.clear()

    def _turn_day(self) -> None:
        if self._kilobytes and self._counters["budget day"] != (today := int(time.time() // 86400)):
            self._counters["budget day"], self._counters["budget spent"] = today, 0
            self._refused.clear()
