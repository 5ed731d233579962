"""Calibrate with some species held out, then replay unseen visits through a unit, a broker and a station."""

import logging
import queue
import random
import tempfile
import threading
import uuid
from collections import Counter, defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from calibration.calibrate import make_bundle
from calibration.summary import print_calibration
from edge.run import started_unit
from edge.settings import UnitSettings
from edge.sources.card import judge_burst
from edge.unit import Unit
from station.outlets.notices import verdict_text
from station.run import run_station
from station.settings import StationSettings
from wildsign.demo.broker import start_broker
from wildsign.demo.scenes import draw_photos
from wildsign.errors import WildsignError
from wildsign.labels import EMPTY, NOT_SPECIES, label_key
from wildsign.listings import read_labelled
from wildsign.messages import Alert
from wildsign.photos import Burst
from wildsign.service import stop_on_signals
from wildsign.settings import load_settings

DRAWN_VISITS = {"fox": 13, "deer": 13, "badger": 13, "heron": 13, "tortoise": 7, EMPTY: 6}
MAX_TRAINING_VISITS, MAX_REPLAYED_VISITS = 110, 45  # so that it ends within minutes on any set
SAVED_FOR_LATER = 2  # visits of each stranger, replayed once someone has taught the unit
ANSWER_SECONDS = 60


def run_demo(photos: Path | None, encoder: str, detector: str, listen: str, wait: bool) -> None:
    with tempfile.TemporaryDirectory(prefix="wildsign-demo-") as temporary:
        folder = Path(temporary)
        if photos is None:
            print("No photos were given, so these scenes are drawn. They show how it works, not how well.")
            photos = draw_photos(folder / "drawn", DRAWN_VISITS)
        broker = start_broker()
        station = load_settings(
            StationSettings, None, broker=broker, state=folder / "station", listen=listen, bundle=folder / "bundle"
        )
        training, replay, later, strangers = split(read_labelled(photos))
        print(
            f"Calibrating on {len(training)} visits. Held out, to be the unknowns: {', '.join(strangers)}.", flush=True
        )
        print_calibration(make_bundle(training, folder / "bundle", encoder, detector))

        logging.getLogger("edge.unit").setLevel(logging.WARNING)
        settings = UnitSettings(broker=broker, unit="demo", bundle=folder / "bundle", source="", state=folder / "unit")
        stop, station_stop = stop_on_signals(), threading.Event()
        urls: queue.Queue[str] = queue.Queue()
        arrivals: queue.Queue[Alert] = queue.Queue()
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(run_station, station, station_stop, arrivals.put, urls.put)
            try:
                while urls.empty():
                    if running.done() or stop.wait(0.05):
                        return running.result() if running.done() else None
                url = urls.get()
                with started_unit(settings) as unit:
                    _replay(unit, replay, arrivals, stop)
                    if wait:
                        print(f"\nOpen {url} to see them. Name a group under Unknowns and roll out the lesson,")
                        print(
                            "and more visits by that species will be replayed. Ctrl-C ends the demo.",
                            flush=True,
                        )
                        _replay_when_taught(unit, later, arrivals, stop)
            finally:
                station_stop.set()


def split(bursts: Sequence[Burst]) -> tuple[list[Burst], list[Burst], list[Burst], list[str]]:
    """Visits to train on, to replay now and to replay after a lesson, and the species that were held out."""
    shuffle = random.Random(0).sample
    by_label = defaultdict(list)
    for burst in shuffle(list(bursts), len(bursts)):
        by_label[burst[0].label or ""].append(burst)
    species = sorted(by_label.keys() - {*NOT_SPECIES}, key=lambda name: (-len(by_label[name]), name))
    if len(species) < 3:
        raise WildsignError("The demo needs three species, so that one can be held out: add photos, or give none.")
    kept = min(max(len(species) * 4 // 5 if len(species) < 6 else len(species) // 2, 2), 10)
    strangers = species[kept:]

    training, replay, later = [], [], []
    labels = by_label.keys() - {*strangers}
    for label, visits in by_label.items():
        if label in strangers:
            saved = SAVED_FOR_LATER if len(visits) > 2 * SAVED_FOR_LATER else 0
            later += visits[:saved]
            replay += visits[saved:][: max(MAX_REPLAYED_VISITS // 2 // len(strangers), 7)]
        else:
            count = min(max(round(len(visits) * 0.75), 2), MAX_TRAINING_VISITS // len(labels))
            training += visits[:count]
            replay += visits[count:][: MAX_REPLAYED_VISITS // 2 // len(labels)]
    return (training, shuffle(replay, min(len(replay), MAX_REPLAYED_VISITS)), later[:MAX_REPLAYED_VISITS], strangers)


def _replay(unit: Unit, bursts: Sequence[Burst], arrivals: queue.Queue[Alert], stop: threading.Event) -> None:
    known = {*map(label_key, unit.species.rules.names), *NOT_SPECIES}
    right: Counter[str] = Counter()
    total: Counter[str] = Counter()
    print(f"\n{'True label':34}{'Arrived at the station':42}")
    for burst in bursts:
        if stop.is_set():
            return
        label = label_key(burst[0].label or "")
        alerts = []
        for visit in judge_burst(unit.recogniser, tuple(replace(photo, label=None, box=None) for photo in burst)):
            unit.report(replace(visit, id=str(uuid.uuid4()), timed_by_file=False), unit.clock.stamp())
            if visit.verdict.outcome != EMPTY:
                alerts.append(arrivals.get(timeout=ANSWER_SECONDS))
        called = [label_key(alert.species or alert.outcome) for alert in alerts] or [EMPTY]
        text = " + ".join(verdict_text(alert.outcome, alert.species, alert.nearest) for alert in alerts) or "no alert"
        kind = "held-out" if label not in known else label if label in NOT_SPECIES else "known"
        is_right = called == [label if label in known else "unknown"]
        total[kind] += 1
        right[kind] += is_right
        print(
            f"{label + ' (held out)' * (label not in known):34}{text:42}{'right' if is_right else 'WRONG'}", flush=True
        )
    print(
        "Right: " + ", ".join(f"{right[kind]} of {total[kind]} {kind} visits" for kind in sorted(total)) + ".",
        flush=True,
    )


def _replay_when_taught(unit: Unit, later: list[Burst], arrivals: queue.Queue[Alert], stop: threading.Event) -> None:
    """Each lesson replays the saved visits of what it knows, or all of them if it uses a name of its own."""
    species, labels = unit.species, {label_key(burst[0].label or "") for burst in later}
    while not stop.wait(0.2):
        unit.tick()
        if unit.species is not species:
            new = {*map(label_key, unit.species.rules.names)} - {*map(label_key, species.rules.names)}
            if due := [burst for burst in later if label_key(burst[0].label or "") in new or new - labels]:
                _replay(unit, due, arrivals, stop)
            species = unit.species
