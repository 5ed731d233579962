"""What the station does in the background. Each chore has a thread, so that a slow service holds up no other."""

import logging
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from station.store import orders
from station.store.database import Database, connect, wipe_log, writing
from wildsign.errors import WildsignError

EXPIRED_AT_ONCE = 200

log = logging.getLogger(__name__)


def start_chore(
    name: str,
    chore: Callable[[Database], None],
    seconds: float,
    state: Path,
    stop: threading.Event,
    first_in: float = 1,
) -> None:
    def repeat() -> None:
        stop.wait(first_in)
        with closing(connect(state)) as database:
            while not stop.is_set():
                try:
                    chore(database)
                except (sqlite3.OperationalError, OSError, WildsignError) as error:
                    log.error("%s are held up: %s", name, error)
                stop.wait(seconds)

    threading.Thread(target=repeat, name=name, daemon=True).start()


def expire_pictures(database: Database, days: float) -> None:
    while rows := orders.expired(database, time.time() - 86400 * days, EXPIRED_AT_ONCE):
        with writing(database):
            for row in rows:
                orders.erase(database, row, "expire")
        wipe_log(database)
