import csv
import json
import re
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

from calibration.encoding import colour_sample, encode_bursts
from calibration.fitting import fit_whitening
from calibration.threshold import calibrate_species, gravest
from tests.support.processes import eventually, fetch, wildsign
from wildsign.bundle import load_bundle
from wildsign.listings import read_labelled
from wildsign.photos import in_order_of_time


def test_the_demo_runs_to_its_end_and_says_that_its_scenes_are_drawn():
    output = wildsign("demo").stdout
    assert "these scenes are drawn" in output
    assert re.search(r"^tortoise \(held out\) +unknown", output, re.MULTILINE)
    assert re.search(r"^deer +deer", output, re.MULTILINE)


def test_real_photos_through_separate_processes_and_mosquitto(trial, real_bundle_path, processes, broker, tmp_path):
    with (trial / "test.csv").open() as file:
        test = [{**row, "file": Path(row["file"])} for row in csv.DictReader(file)]
    known = load_bundle(real_bundle_path).species.rules.names
    station = processes.station("--broker", broker.url, "--state", tmp_path / "station")
    listener = processes.start("mosquitto_sub", "-h", "127.0.0.1", "-p", broker.port, "-t", "wildsign/+/alerts")
    time.sleep(0.5)
    unit = "--unit", "ridge", "--state", tmp_path / "unit", "--broker", broker.url
    wildsign("run", "--bundle", real_bundle_path, "--source", trial / "test.csv", *unit)

    sightings = station.sightings()
    heard = {json.loads(line)["id"] for line in eventually(listener.output).splitlines()}
    assert heard == {one["id"] for one in sightings}
    assert all(fetch(station.url + one["picture"][1:]).startswith(b"\xff\xd8") for one in sightings)
    # The kept frame is a copy of the photo, which tells each alert's true label.
    truth = {row["file"].read_bytes(): row["label"] for row in test}
    evidence = {path.stem: truth[path.read_bytes()] for path in (tmp_path / "unit" / "evidence").rglob("*.jpg")}
    pairs = [(evidence[one["id"]], one["species"] or one["outcome"]) for one in sightings]
    right = Counter(label in known for label, called in pairs if called == (label if label in known else "unknown"))
    visits = Counter(
        label in known for label, _ in {(row["label"], row["sequence"]) for row in test} if label != "empty"
    )
    assert right[True] >= 0.75 * visits[True]
    assert right[False] >= 0.5 * visits[False]
    assert sum(label == "empty" for label, _ in pairs) <= 0.05 * len(
        {row["sequence"] for row in test if row["label"] == "empty"}
    )


def test_the_promise_holds_later_in_the_season(trial, real_bundle_path):
    model, bursts = load_bundle(real_bundle_path).model, in_order_of_time(read_labelled(trial / "train.csv"))
    visits = [one.example for one in encode_bursts(model, bursts, in_grey=colour_sample(bursts)) if one.example]
    early, late = visits[: len(visits) * 3 // 5], visits[len(visits) * 3 // 5 :]
    names = sorted(name for name, count in Counter(one.label for one in early).items() if count > 1)
    early = [one for one in early if one.label in names]
    species = calibrate_species(
        early, names, replace(model, whitening=fit_whitening(early, model.width)), "published", 0.05
    ).species
    outcomes = Counter(gravest(species, one.seen).outcome for one in late if one.label in names)
    assert outcomes.total() >= 12
    assert outcomes["unknown"] <= 0.1 * outcomes.total()
