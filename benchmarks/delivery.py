"""Delivery on real Mosquitto on loopback.

python -m benchmarks.delivery faults     10,000 alerts under 320 faults
python -m benchmarks.delivery backlog    200 units drain 100,000 alerts, then one unit does
python -m benchmarks.delivery latency    from a decision to its row at the station
"""

import multiprocessing
import sqlite3
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from edge.delivery.courier import Courier
from edge.delivery.outbox import Outbox
from tests.support.faults import run_faults
from tests.support.processes import Mosquitto, Processes, eventually
from tests.support.records import alert, envelope, health, unit_settings

ALERTS = 100_000
UNITS_PER_PROCESS = 100  # paho uses select(), which ends at 1,024 open files


def start_courier(folder, name, broker, numbers):
    outbox = Outbox(folder / f"{name}.sqlite")
    for start in range(0, len(numbers), 500):
        outbox.put([envelope(alert(number)) for number in numbers[start : start + 500]])
    return outbox, Courier(unit_settings(folder, broker, unit=name), outbox, health, print)


def be_units(folder, broker, units, each, ready):
    started = [start_courier(folder, f"unit{unit}", broker, range(unit * each, (unit + 1) * each)) for unit in units]
    ready.wait()
    for _, courier in started:
        courier.start()
    while any(outbox.first(1) for outbox, _ in started):
        time.sleep(0.5)


def with_station(folder, processes):
    broker = Mosquitto(processes, "max_queued_messages 20000").start()  # as `wildsign provision` sets it
    station = processes.station("--broker", broker.url, "--state", folder / "station")
    return broker, station, sqlite3.connect(folder / "station" / "station.sqlite")


def backlog(folder, units):
    folder.mkdir()
    with Processes(folder) as processes:
        broker, station, database = with_station(folder, processes)
        parts = [range(start, min(start + UNITS_PER_PROCESS, units)) for start in range(0, units, UNITS_PER_PROCESS)]
        ready = multiprocessing.Barrier(len(parts) + 1)
        senders = [
            multiprocessing.Process(target=be_units, args=(folder, broker.url, part, ALERTS // units, ready))
            for part in parts
        ]
        for sender in senders:
            sender.start()
        ready.wait()
        began, memory = time.perf_counter(), []
        while any(sender.is_alive() for sender in senders) and time.perf_counter() - began < 600:
            memory.append(
                [
                    psutil.Process(one.pid).memory_info().rss / 1e6
                    for one in (senders[0], station)
                    if senders[0].is_alive()
                ]
            )
            time.sleep(0.25)
        seconds, (stored,) = time.perf_counter() - began, database.execute("SELECT count(*) FROM sightings").fetchone()
        memory = np.array([row for row in memory if len(row) == 2 and all(row)])
        early, late = (memory[len(memory) * tenths // 10] for tenths in (2, 9))
        print(
            f"{units} units: {stored / seconds:.0f} alerts a second, {ALERTS - stored} lost. At 20% and 90%, "
            f"memory goes {early[0]:.0f} to {late[0]:.0f} MB (sender) and {early[1]:.0f} to {late[1]:.0f} MB (station)."
        )


def latency(folder):
    with Processes(folder) as processes:
        broker, _, database = with_station(folder, processes)
        outbox, courier = start_courier(folder, "ridge", broker.url, [])
        courier.start()
        eventually(courier.link.connected.is_set)
        times = []
        for number in range(300):
            time.sleep(0.03)
            began = time.perf_counter()
            outbox.put([envelope(alert(number))])
            courier.wake()
            while not database.execute("SELECT 1 FROM sightings WHERE number > ?", [number]).fetchone():
                time.sleep(0.0005)
            times.append(1000 * (time.perf_counter() - began))
        print("Decision to row: median {:.1f} ms, 95th percentile {:.1f} ms.".format(*np.percentile(times, (50, 95))))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        match sys.argv[1:]:
            case ["faults"]:
                print(run_faults(Path(scratch), alerts=10_000, faults=320, seed=0))
            case ["backlog"]:
                backlog(Path(scratch, "fleet"), 200)
                backlog(Path(scratch, "one"), 1)
            case ["latency"]:
                latency(Path(scratch))
            case _:
                sys.exit(__doc__)
