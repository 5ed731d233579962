import csv
import json
import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support.processes import Mosquitto, Processes, needs, wildsign
from wildsign.bundle import load_bundle
from wildsign.demo.commands import DEMO_ENCODER
from wildsign.demo.scenes import draw_photos
from wildsign.storage import in_turn, staged

SHARED = Path(os.environ.get("WILDSIGN_TEST_DATA", Path(__file__).parents[2] / "shared"))

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("WILDSIGN_TEST_ALL"):
        report.outcome, report.longrepr = "failed", f"No test may skip here: {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session", autouse=True)
def workshop(tmp_path_factory):
    """Where models and bundles are made, once for all workers. Naming one lets a run without PyTorch use another's."""
    base = tmp_path_factory.getbasetemp()
    of_this_run = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    folder = Path(os.environ.get("WILDSIGN_TEST_WORKSHOP") or of_this_run / "workshop")
    folder.mkdir(exist_ok=True)
    os.environ["WILDSIGN_CACHE"] = str(folder / "cache")
    return folder


@pytest.fixture(scope="session")
def data():
    if not (SHARED / "data" / "nacti").is_dir():
        pytest.skip("needs the real camera-trap photos: see docs/development.md")
    return SHARED / "data"


@pytest.fixture(scope="session")
def standards():
    if not (SHARED / "standards" / "camtrap-dp-1.0.2").is_dir():
        pytest.skip("needs the Camtrap DP schemas: see docs/development.md")
    return SHARED / "standards" / "camtrap-dp-1.0.2"


@pytest.fixture(scope="session")
def training(workshop):
    listing = workshop / "training" / "labels.csv"
    with in_turn(listing.parent):
        return listing if listing.exists() else draw_photos(listing.parent, {"fox": 8, "deer": 8, "badger": 8})


def calibrated(path, *arguments):
    with in_turn(path):
        if not path.exists():
            wildsign("calibrate", *arguments, "--out", path, "--encoder", DEMO_ENCODER)
    return path


@pytest.fixture(scope="session")
def bundle_path(workshop, training):
    """Drawn foxes, deer and badgers, through the real DINOv2-S."""
    given = os.environ.get("WILDSIGN_TEST_BUNDLE")
    return Path(given) if given else calibrated(workshop / "bundle", training)


@pytest.fixture(scope="session")
def encoder_only(workshop):
    """A bundle that loads in a fifth of the time, for what goes the same way with either network."""
    return calibrated(workshop / "encoder-only", "--detector", "none")


@pytest.fixture(scope="session")
def bundle(bundle_path):
    return load_bundle(bundle_path)


@pytest.fixture(scope="session")
def recogniser(bundle):
    from edge.vision.recogniser import Recogniser

    return Recogniser(bundle.model, bundle.species, "cpu")


@pytest.fixture(scope="session")
def trial(workshop, data):
    """nacti's first trial as train.csv and test.csv. It knows bobcat, elk, squirrel and striped_skunk."""
    chosen = json.loads((data / "nacti" / "trials.json").read_text())[0]["train_sequences"]
    with (data / "nacti" / "labels.csv").open() as file:
        rows = [{**row, "file": data / "nacti" / row["file"]} for row in csv.DictReader(file)]
    for name, is_training in (("train.csv", True), ("test.csv", False)):
        with staged(workshop / name) as scratch, scratch.open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(row for row in rows if (row["sequence"] in chosen) == is_training)
    return workshop


@pytest.fixture(scope="session")
def real_bundle_path(trial):
    return calibrated(trial / "real-bundle", trial / "train.csv")


@pytest.fixture(scope="session")
def real_recogniser(real_bundle_path):
    from edge.vision.recogniser import Recogniser

    bundle = load_bundle(real_bundle_path)
    return Recogniser(bundle.model, bundle.species, "cpu")


@pytest.fixture
def processes(tmp_path):
    with Processes(tmp_path) as started:
        yield started


@pytest.fixture
def broker(processes):
    needs("mosquitto")
    return Mosquitto(processes).start()
