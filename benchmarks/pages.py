"""Every page and report of a station that holds a season from 200 units.

python -m benchmarks.pages BUNDLE [SIGHTINGS]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.measuring import peak_and_seconds
from tests.support.desk import Desk
from tests.support.processes import WILDSIGN, Mosquitto, Processes, fetch
from tests.support.records import alert, effort, health, id_of
from wildsign.bundle import load_bundle
from wildsign.messages import encode_features

UNITS, DAYS = 200, 180
PAGES = [
    *("", "?unit=unit7", "?label=species19", "?unit=unit7&label=species19", "?label=none", "?before=5000"),
    *("?to={middle}", "api/sightings?limit=100", "units", "unknowns", "species", "reports"),
    *("charts", "charts?from=2020-01-01", "charts?from=2020-01-01&unit=unit7", "charts?from=2020-01-01&label=species1"),
    *("map", "map?label=species1&from=2020-01-01", "deployments", "deployments/camera?unit=unit7", "checks"),
    *(f"sightings/{id_of(7)}", "cards?shown=1+2+3&last=5000", "lessons/1"),
]


def fill(state, bundle, sightings):
    desk, random, now = Desk(state, bundle), np.random.default_rng(0), time.time()
    desk.database.execute("PRAGMA synchronous = OFF")
    ids = {"bundle": bundle.species.id, "model": bundle.model.id, "encoder": bundle.model.encoder_id}
    each = sightings // UNITS
    for unit in range(UNITS):
        messages = [
            health(**ids, species_set=bundle.species.id, false_unknown_rate=0.05, timezone="Europe/Brussels"),
            effort(unit, now - DAYS * 86400, DAYS * 24, latitude=unit / 100, longitude=4),
        ]
        for number, ago in enumerate(np.sort(random.uniform(0, DAYS * 86400, each))[::-1], unit * each):
            kind = int(random.geometric(0.15) % 20)
            messages.append(
                alert(number, f"species{kind}" if kind != 8 else None, now - ago, species_set=bundle.species.id)
            )
            if kind == 8:
                messages.append(
                    (
                        f"features/{id_of(number)}",
                        encode_features(bundle.model.id, random.normal(size=bundle.model.width)),
                    )
                )
        desk.hear(*messages, unit=f"unit{unit}")
        desk.verdicts.clear()
    desk.label("lynx", *(row["id"] for row in desk.sightings("label=unknown&limit=1000")))
    desk.database.close()


def main(bundle, sightings=1_000_000):
    with tempfile.TemporaryDirectory() as scratch, Processes(scratch) as processes:
        state = Path(scratch, "state")
        fill(state, load_bundle(Path(bundle)), int(sightings))
        station = processes.station("--broker", Mosquitto(processes).start().url, "--state", state, "--bundle", bundle)
        middle = time.strftime("%Y-%m-%d", time.gmtime(time.time() - DAYS * 43200))
        for page in PAGES:
            times = []
            for _ in range(5):
                began = time.perf_counter()
                fetch(station.url + page.format(middle=middle))
                times.append(1000 * (time.perf_counter() - began))
            print(f"/{page:32} median {np.median(times):4.0f} ms, slowest {max(times):4.0f} ms")
        for kind in ("csv", "events", "history", "camtrap-dp"):
            peak, seconds = peak_and_seconds(
                *WILDSIGN,
                "report",
                "--state",
                state,
                "--format",
                kind,
                "--species",
                "species1",
                "--out",
                Path(scratch, kind),
            )
            print(f"report {kind:26} {seconds:.1f} s, {peak:.0f} MB")


if __name__ == "__main__":
    main(*sys.argv[1:])
