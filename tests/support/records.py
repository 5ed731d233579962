"""Messages and settings with everything filled in."""

import time
import uuid

from edge.delivery.outbox import Envelope, Priority
from edge.settings import UnitSettings
from wildsign.messages import Alert, Effort, Health, utc


def id_of(number):
    return str(uuid.UUID(int=number))


def alert(number=1, species="fox", at=None, **fields):
    defaults = {
        "id": id_of(number),
        "revision": 0,
        "unit": "ridge",
        "time": utc(time.time() if at is None else at),
        "outcome": "known" if species else "unknown",
        "species": species,
        "nearest": species or "fox",
        "score": 0.5,
        "typicality": 0.4,
        "sequence": number,
    }
    return Alert(**{**defaults, **fields})


def health(**fields):
    return Health(**{"time": utc(time.time()), "run": "a", "backend": "tensorrt fp16", **fields})


def effort(number, at, hours, **fields):
    return Effort(**{"id": id_of(number), "revision": 0, "time": utc(at), "duration": hours * 3600, **fields})


def envelope(message):
    priority = Priority.UNKNOWN_ALERT if message.outcome == "unknown" else Priority.ALERT
    return Envelope("alerts", message.id, message.revision, priority, message.encode())


def picture_envelope(number, size=10_000, priority=Priority.PICTURE):
    return Envelope("pictures", id_of(number), 0, priority, bytes(size))


def unit_settings(state, broker="mqtt://127.0.0.1:1", **fields):
    return UnitSettings(**{"broker": broker, "unit": "ridge", "bundle": "", "source": "", "state": state, **fields})
