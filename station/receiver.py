"""Takes in what units send. A message is acknowledged only after its commit, and none is trusted."""

import io
import logging
import queue
import re
import sqlite3
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from PIL import Image
from pydantic import ValidationError

from station import fleet, sightings
from station.database import Database
from station.deployments import store_effort
from station.notices import queue_breakdowns, queue_sighting
from station.rollout import Rollout
from station.settings import StationSettings
from wildsign import messages
from wildsign.errors import NewerFormatError
from wildsign.link import Link
from wildsign.messages import Acks, Alert, BadMessageError, Effort, Health, Receipt, Status, decode, topic
from wildsign.service import notify_systemd

BATCH = 2000  # messages in one commit
MAX_WAITING = 20_000  # beyond this, messages are ignored, and their units send them again
RECEIPTS_PER_ACK = 100
MAX_REJECTS = 1000
MAX_PICTURE_SIDE = 2000

log = logging.getLogger(__name__)


class Incoming(NamedTuple):
    unit: str
    kind: str
    id: str  # from the topic, where it has one
    payload: bytes
    retained: bool
    received: float


class Receiver:
    def __init__(self, settings: StationSettings, database: Database, on_verdict: Callable[[Alert], None]) -> None:
        self._settings, self._database, self._on_verdict = settings, database, on_verdict
        self._waiting: queue.Queue[Incoming] = queue.Queue(MAX_WAITING)
        self._connected_anew = threading.Event()
        self.link = Link(
            settings, [topic("+", name) for name in messages.FROM_UNITS], self._enqueue, self._connected_anew.set
        )
        self._rollout = Rollout(self.link)

    def serve(self, stop: threading.Event) -> None:
        while not stop.is_set():
            batch = []
            with suppress(queue.Empty):
                batch.append(self._waiting.get(timeout=0.25))
                while len(batch) < BATCH:
                    batch.append(self._waiting.get_nowait())
            try:
                self.take(batch)
                if self._connected_anew.is_set():
                    self._connected_anew.clear()
                    self._call_units()
            except sqlite3.OperationalError as error:
                log.error("The database cannot be written (%s). The units keep their messages.", error)
                stop.wait(1)
            notify_systemd("WATCHDOG=1")

    def _enqueue(self, name: str, payload: bytes, retained: bool) -> None:
        _, unit, kind, *rest = name.split("/")
        if re.fullmatch(messages.UNIT_PATTERN, unit) and payload:
            # One byte over the limit is enough to refuse it by.
            kept = payload[: messages.MAX_MESSAGE_BYTES + 1]
            with suppress(queue.Full):
                self._waiting.put_nowait(Incoming(unit, kind, "".join(rest)[:40], kept, retained, time.time()))

    def _call_units(self) -> None:
        """Tell them that the station is back, so that none waits out a long back-off."""
        for (unit,) in self._database.execute("SELECT unit FROM units").fetchall():
            self.link.publish(topic(unit, "acks"), Acks().encode(), qos=0)

    def take(self, batch: list[Incoming]) -> None:
        answers: dict[tuple[str, str], list[Receipt]] = defaultdict(list)
        verdicts: list[Alert] = []
        with self._database:
            for message in batch:
                try:
                    receipt, answer = self._store(message, verdicts), "stored"
                except NewerFormatError as error:  # unanswered, so that the unit keeps it
                    log.warning("From %s: %s", message.unit, error)
                    fleet.note_heard(self._database, message.unit, message.received)
                    self._database.execute("UPDATE units SET newer_seen = heard WHERE unit = ?", [message.unit])
                    continue
                except BadMessageError as error:
                    receipt, answer = self._reject(message, str(error)), "rejected"
                if receipt:
                    answers[message.unit, answer].append(receipt)
            for unit in {unit for unit, _ in answers}:
                fleet.note_heard(self._database, unit, batch[-1].received)
        # Updates go first, because a unit in the low-power mode sleeps as soon as it is answered.
        self._rollout.send_due(self._database, {message.unit for message in batch if message.kind == "health"})
        for (unit, answer), receipts in answers.items():
            for start in range(0, len(receipts), RECEIPTS_PER_ACK):
                acks = Acks.model_validate({answer: receipts[start : start + RECEIPTS_PER_ACK]})
                self.link.publish(topic(unit, "acks"), acks.encode())
        for alert in verdicts:
            self._on_verdict(alert)

    def _store(self, message: Incoming, verdicts: list[Alert]) -> Receipt | None:
        database, (unit, kind, _, payload, retained, now) = self._database, message
        if kind == "alerts":
            alert = decode(Alert, payload).model_copy(update={"unit": unit})
            if not alert.test and sightings.store_alert(database, alert, now):
                queue_sighting(database, self._settings.notify, alert)
                verdicts.append(alert)
            return Receipt(kind="alerts", id=alert.id, revision=alert.revision)
        if kind == "effort":
            effort = decode(Effort, payload)
            store_effort(database, unit, effort, now)
            return Receipt(kind="effort", id=effort.id, revision=effort.revision)
        if kind == "status":
            fleet.store_status(database, unit, decode(Status, payload), now, retained)
            self._rollout.forget(unit)
        elif kind == "health" and not retained:
            health = decode(Health, payload)
            queue_breakdowns(database, self._settings.notify, unit, health, now)
            fleet.store_health(database, unit, health, now)
        elif kind in ("pictures", "features"):
            if not (receipt := _receipt_of(message)):
                raise BadMessageError("its topic does not end in an alert's id")
            if kind == "pictures":
                _check_picture(payload)
                sightings.store_picture(database, receipt.id, unit, payload)
            else:
                messages.decode_features(payload)
                database.execute("INSERT OR REPLACE INTO features VALUES (?, ?, ?)", (receipt.id, unit, payload))
            return receipt
        return None

    def _reject(self, message: Incoming, reason: str) -> Receipt | None:
        log.warning("A message on %s's %s was rejected: %r", message.unit, message.kind, reason)
        number = self._database.execute(
            "INSERT INTO rejects VALUES (NULL, ?, ?, ?, ?, ?)",
            (message.received, message.unit, message.kind, reason, message.payload),
        ).lastrowid
        self._database.execute("DELETE FROM rejects WHERE number <= ? - ?", (number, MAX_REJECTS))
        return _receipt_of(message)


def _receipt_of(message: Incoming) -> Receipt | None:
    fields = {"id": message.id} if message.id else messages.loose_fields(message.payload)
    try:
        return Receipt.model_validate({**fields, "kind": message.kind})
    except ValidationError:
        return None


def _check_picture(payload: bytes) -> None:
    if len(payload) > messages.MAX_PICTURE_BYTES:
        raise BadMessageError(f"it is over the limit of {messages.MAX_PICTURE_BYTES} bytes")
    try:
        size = Image.open(io.BytesIO(payload), formats=["JPEG"]).size
    except (OSError, ValueError, Image.DecompressionBombError):
        raise BadMessageError("it is not a JPEG") from None
    if max(size) > MAX_PICTURE_SIDE:
        raise BadMessageError(f"it is over the limit of {MAX_PICTURE_SIDE} pixels a side")
