"""A unit's real outbox and courier, a real station and Mosquitto, under overlapping faults.

Run as a module, this is the unit: it puts numbered alerts in its outbox, and ends when all are acknowledged.
"""

import random
import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path

from edge.delivery.courier import Courier
from edge.delivery.outbox import Outbox
from tests.support.processes import WILDSIGN, Mosquitto, Processes, Radio
from tests.support.records import alert, envelope, health, unit_settings

STORE = "persistence true\nautosave_interval 1\npersistence_location {}/"


def be_the_unit(state, broker, acknowledged_by, alerts, per_second):
    outbox = Outbox(state / "outbox.sqlite")
    settings = unit_settings(state, broker, acknowledged_by=acknowledged_by, keepalive=2)
    courier = Courier(settings, outbox, health, print)
    courier.start()
    while outbox.counters["sequence"] < alerts:
        outbox.counters["sequence"] += 1  # saved in the same commit as its alert
        outbox.put([envelope(alert(outbox.counters["sequence"]))])
        courier.wake()
        time.sleep(1 / per_second)
    while len(outbox):
        time.sleep(0.1)


def run_faults(folder, alerts, faults, seed, acknowledged_by="station"):
    """Counts of what happened. Faults follow each other faster than they heal, so they overlap."""
    chance, state = random.Random(seed), folder / "station"
    with Processes(folder) as processes:
        broker = Mosquitto(processes, STORE.format(folder)).start()
        with closing(Radio(broker.port)) as radio:
            # The pace makes the alerts last about as long as the faults.
            unit = sys.executable, "-m", __name__, folder, radio.url, acknowledged_by, alerts, 1.5 * alerts / faults
            station = *WILDSIGN, "station", "--broker", broker.url, "--state", state, "--listen", "127.0.0.1:0"
            commands = {"unit": unit, "station": station}
            running = {"station": processes.station(*station[4:]), "unit": processes.start(*unit)}
            heals, overlapping = {}, 0

            def heal(part):
                del heals[part]
                if part == "link":
                    radio.reset()
                elif part == "broker":
                    broker.start()
                else:
                    running[part] = processes.start(*commands[part])

            time.sleep(1.5)
            for number in range(faults):
                healthy = [part for part in ("station", "unit", "broker", "link") if part not in heals]
                part = chance.choice(healthy) if number else "station"
                overlapping += bool(heals)
                heals[part] = number + chance.choice((0, 1, 1)) + (not number)
                if part == "link":
                    radio.swallowing = True
                elif part == "broker":
                    broker.kill()
                    if chance.random() < 0.5:
                        (folder / "mosquitto.db").unlink(missing_ok=True)
                else:
                    running[part].kill()
                    running[part].wait()
                time.sleep(chance.uniform(0.2, 1.0))
                for due in [part for part, last in heals.items() if last <= number]:
                    heal(due)
                time.sleep(0 if heals else 2.5)  # so that traffic flows again, and the next faults hit it
            for part in list(heals):
                heal(part)
            assert running["unit"].wait(300) == 0, running["unit"].output()
            time.sleep(1)

    with closing(sqlite3.connect(state / "station.sqlite")) as database:
        rows, distinct = database.execute("SELECT count(*), count(DISTINCT sequence) FROM sightings").fetchone()
        (tallied,) = database.execute("SELECT total(visits) FROM tallies WHERE unit = ''").fetchone()
    return {"lost": alerts - distinct, "twice": int(max(rows, tallied)) - distinct, "overlapping": overlapping}


if __name__ == "__main__":
    be_the_unit(Path(sys.argv[1]), sys.argv[2], sys.argv[3], int(sys.argv[4]), float(sys.argv[5]))
