"""Sends the outbox from a thread of its own, and resends until each message is acknowledged."""

import logging
import queue
import threading
import time
import uuid
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from edge.delivery.budget import Budget
from edge.delivery.outbox import Envelope, Outbox, Priority
from edge.settings import UnitSettings
from wildsign.errors import WildsignError
from wildsign.link import Link, back_off
from wildsign.messages import (
    FRAME_SUFFIX,
    FROM_STATION,
    HELD_WORDS,
    MAX_UPDATE_BYTES,
    Acks,
    Health,
    Held,
    Order,
    Receipt,
    Status,
    decode,
    topic,
)

WINDOW = 50  # text messages awaiting acknowledgement
FIRST_WINDOW = 8  # after a break, so that a slow link answers before it breaks again; each answer adds one
PATIENCE_SECONDS = 10.0  # for an acknowledgement, plus the time that the message takes on a slow link
SLOW_BYTES_PER_SECOND = 1000
LONGEST_PAUSE_SECONDS = 900.0
MAX_RESTING = 200
TEST_ID = str(uuid.UUID(int=0))

log = logging.getLogger(__name__)


class Courier:
    """All state here belongs to the courier's thread. Others only queue work for it."""

    def __init__(
        self,
        settings: UnitSettings,
        outbox: Outbox,
        health: Callable[[], Health],
        on_update: Callable[[bytes], None],
        on_order: Callable[[Order], None] = lambda _: None,
    ) -> None:
        self._settings, self._outbox, self._health, self._on_update = settings, outbox, health, on_update
        self._on_order = on_order
        self._work: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._in_flight: dict[Receipt, tuple[float, int]] = {}  # with its deadline and size
        self._budget = Budget(settings.daily_budget_kb, outbox.counters)
        self._told_held: Held | None = None
        self.out_of_budget = False  # nothing more can be sent today
        self._by_mqtt_id: dict[int, Receipt] = {}
        self._resting: dict[Receipt, tuple[int, float]] = {}  # after so many failures, until then
        self._settled: dict[Receipt, int | None] = {}
        self._silences, self._paused_until, self._health_due = 0, 0.0, 0.0
        self._running, self._greeted, self._window = True, False, WINDOW
        self._thread = threading.Thread(target=self._serve, name="courier", daemon=True)
        self.beat = time.monotonic()
        self.link = Link(
            settings,
            [self._topic(name) for name in FROM_STATION],
            lambda name, payload, _: self._work.put(partial(self._receive, name, payload)),
            lambda: self._work.put(self._greet),
            lambda mqtt_id: self._work.put(partial(self._delivered, mqtt_id)),
            lambda unsent: self._work.put(partial(self._refund, unsent)),
            will=(self._topic("status"), Status(state="offline").encode()),
        )

    def start(self) -> None:
        self.link.start()
        self._thread.start()

    def wake(self) -> None:
        """Something new is in the outbox. It is worth one try, however silent the station has been."""
        self.out_of_budget = False
        self._work.put(partial(setattr, self, "_paused_until", 0.0))

    def send_health(self) -> None:
        self._work.put(partial(setattr, self, "_health_due", 0.0))

    def close(self, farewell: Status) -> None:
        self.send_health()
        self._work.put(partial(setattr, self, "_running", False))
        self._thread.join(10)
        self.link.close((self._topic("status"), farewell.model_copy(update={"held": self._budget.held}).encode()))

    def _topic(self, *levels: str) -> str:
        return topic(self._settings.unit, *levels)

    def _serve(self) -> None:
        while self._running:
            with suppress(queue.Empty):
                self._work.get(timeout=1)()
                while True:
                    self._work.get_nowait()()
            if self._settled:
                self._outbox.settle(self._settled)
                self._settled.clear()
            now = self.beat = time.monotonic()
            self._expire(now)
            if self.link.connected.is_set() and self._greeted:
                self._send(now)
                if self._budget.held != self._told_held:
                    self._say_online()

    def _greet(self) -> None:
        for receipt in self._in_flight:
            if receipt.kind == "pictures":  # it may be too large for the broker, and what broke the link
                self._rest(receipt, time.monotonic())
        self._in_flight.clear()
        self._by_mqtt_id.clear()
        self._silences, self._paused_until, self._health_due = 0, 0.0, 0.0
        self._resting = {receipt: rest for receipt, rest in self._resting.items() if receipt.kind == "pictures"}
        self._say_online()
        self._greeted = True

    def _say_online(self) -> None:
        """It is not charged, so that a spent budget can always be told."""
        if self._budget.held and self._budget.held != self._told_held:
            log.warning("Today's budget is spent: %s wait for tomorrow.", HELD_WORDS[self._budget.held])
        self._told_held = self._budget.held
        self.link.publish(self._topic("status"), Status(state="online", held=self._told_held).encode(), retain=True)

    def _refund(self, unsent: int) -> None:
        self._budget.refund([size for _, size in self._in_flight.values()], unsent)
        self._greeted, self._window = False, FIRST_WINDOW

    def _receive(self, name: str, payload: bytes) -> None:
        if name == self._topic("updates"):
            if len(payload) <= MAX_UPDATE_BYTES:
                self._on_update(payload)
            return
        try:
            acks = decode(Acks, payload)
        except WildsignError as error:
            log.warning("An acknowledgement was ignored: %s", error)
            return
        self._notice_a_restore(acks)
        if not (acks.stored or acks.rejected or acks.orders):
            self._greet()
        for receipt in acks.rejected:
            log.warning("The station rejected %s %s.", receipt.kind, receipt.id)
            self._outbox.counters["dropped by the station"] += 1
            self._settle(receipt)
        for receipt in acks.stored:
            self._settle(receipt, None if receipt.id == TEST_ID else acks.serial)
        for order in acks.orders or ():
            self._on_order(order)  # it replaces the part that was answered, so the outbox never looks empty
            self._settled = {one: n for one, n in self._settled.items() if (one.kind, one.id) != ("frames", order.id)}

    def _notice_a_restore(self, acks: Acks) -> None:
        counters, run = self._outbox.counters, zlib.crc32((acks.run or "").encode())
        if acks.run and acks.since is not None and run != counters["station's run"]:
            self._outbox.settle(self._settled)
            counters["station's run"] = run
            self._outbox.rewind(acks.since)
            self._settled.clear()

    def _delivered(self, mqtt_id: int) -> None:
        if receipt := self._by_mqtt_id.pop(mqtt_id, None):
            self._settle(receipt)

    def _settle(self, receipt: Receipt, serial: int | None = None) -> None:
        self._settled[receipt] = serial
        self._window = min(self._window + 1, WINDOW)
        self._in_flight.pop(receipt, None)
        self._resting.pop(receipt, None)
        self._silences, self._paused_until = 0, 0.0

    def _rest(self, receipt: Receipt, now: float) -> None:
        failures = self._resting.pop(receipt, (0, 0.0))[0]
        self._resting[receipt] = (failures + 1, now + back_off(failures, PATIENCE_SECONDS / 4, LONGEST_PAUSE_SECONDS))
        if len(self._resting) > MAX_RESTING:
            del self._resting[next(iter(self._resting))]

    def _expire(self, now: float) -> None:
        overdue = [receipt for receipt, (deadline, _) in self._in_flight.items() if now > deadline]
        for receipt in overdue:
            del self._in_flight[receipt]
            self._rest(receipt, now)
        if overdue and not self._in_flight:
            self._paused_until = now + back_off(self._silences, PATIENCE_SECONDS / 10, LONGEST_PAUSE_SECONDS)
            self._silences += 1

    def _send(self, now: float) -> None:
        if now >= self._health_due:
            self._health_due = now + 60 * self._settings.health_minutes
            self._send_health()
        # While the station is silent, one message at a time asks whether it is back.
        window = 1 if self._silences else self._window
        if now < self._paused_until or len(self._in_flight) > window // 2:
            return
        bytes_ahead, held = 0, set()
        for envelope in self._outbox.first(window + 3 * len(self._resting)):
            receipt = envelope.receipt
            # What belongs to an alert waits for it, so that no picture arrives beside an outdated verdict.
            if receipt in self._in_flight or envelope.id in held:
                continue
            if now < self._resting.get(receipt, (0, 0.0))[1]:
                held.add(envelope.id)
                continue
            # A picture travels alone, so that it can neither delay text nor take the link down with it.
            is_picture = envelope.priority >= Priority.UNKNOWN_PICTURE
            if len(self._in_flight) >= (1 if is_picture else window):
                return
            if not self._budget.spend(len(envelope.payload), envelope.priority, alone=not self._in_flight):
                self.out_of_budget = not self._in_flight
                return
            bytes_ahead += len(envelope.payload)
            self._publish(envelope, now + PATIENCE_SECONDS + bytes_ahead / SLOW_BYTES_PER_SECOND)

    def _send_health(self) -> None:
        """A new fault, or its end, is as urgent as an alert."""
        health, counters = self._health(), self._outbox.counters
        faults = zlib.crc32(ascii(sorted(health.breakdowns)).encode()) if health.breakdowns else 0
        priority = Priority.EFFORT if faults == counters["faults told"] else Priority.ALERT
        if self._budget.spend(len(payload := health.encode()), priority):
            self.link.publish(self._topic("health"), payload)
            counters["faults told"] = faults

    def _publish(self, envelope: Envelope, deadline: float) -> None:
        levels: tuple[str, ...] = (
            (envelope.kind, envelope.id) if envelope.kind in ("pictures", "features") else (envelope.kind,)
        )
        if envelope.kind == "frames":
            levels = "pictures", envelope.id + FRAME_SUFFIX
        mqtt_id = self.link.publish(self._topic(*levels), envelope.payload)
        self._in_flight[envelope.receipt], self.out_of_budget = (deadline, len(envelope.payload)), False
        if mqtt_id and self._settings.acknowledged_by == "broker":
            self._by_mqtt_id[mqtt_id] = envelope.receipt
