"""A unit's loop on 1,000,000 frames with an animal every 2,000, reporting to a real station.

python -m benchmarks.soak BUNDLE [FRAMES]
"""

import itertools
import sys
import tempfile
import threading
from pathlib import Path
from types import SimpleNamespace

import cv2
import psutil

from edge.clock import uptime
from edge.run import started_unit, watch_camera
from tests.support.films import RATE, Film
from tests.support.processes import Mosquitto, Processes
from tests.support.records import unit_settings


def main(bundle, frames=1_000_000):
    film, stop, frames, began = Film(), threading.Event(), int(frames), uptime()

    def small(reel):
        return [cv2.resize(frame, (320, 240), interpolation=cv2.INTER_AREA) for frame, _ in reel]

    quiet, visit = small(film.still(4)), small(film.walk("deer", 4))
    reel = enumerate(itertools.cycle(quiet * 99 + visit), 1)

    def next_frame(timeout):
        number, frame = next(reel)
        if number % (frames // 10) == 0:
            me = psutil.Process()
            print(
                f"{number}: {me.memory_info().rss / 1e6:.1f} MB, {me.num_threads()} threads, {me.num_fds()} files",
                flush=True,
            )
        if number == frames:
            stop.set()
        return began + number / RATE, frame

    with tempfile.TemporaryDirectory() as scratch, Processes(scratch) as processes:
        broker = Mosquitto(processes).start()
        station = processes.station("--broker", broker.url, "--state", Path(scratch, "station"))
        with started_unit(unit_settings(Path(scratch, "unit"), broker.url, bundle=bundle, disk_quota_mb=2)) as unit:
            watch_camera(unit, SimpleNamespace(next_frame=next_frame, fault=None, frame_age=0.0), stop)
        print(f"{len(station.sightings())} sightings of {frames // 2000} visits.")


if __name__ == "__main__":
    main(*sys.argv[1:])
