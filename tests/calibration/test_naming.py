import csv
import shutil
from pathlib import Path

import numpy as np
import pytest

from calibration.encoding import Encoded, Notes
from calibration.examples import Example
from calibration.names.naming import guesses_from
from edge import classify
from tests.support.processes import wildsign
from wildsign.appearance import Appearance
from wildsign.bundle import load_bundle
from wildsign.demo.commands import DEMO_ENCODER
from wildsign.errors import WildsignError
from wildsign.listings.names import read_names
from wildsign.photos import Photo


@pytest.mark.parametrize(
    "text",
    [
        "Red fox\r\n\r\nbadger\r\nred_fox\r\n",
        "\ufeffRed fox; badger",
        "Our list\n\nScientific name;Common Name\nVulpes vulpes;Red fox\nMeles meles;badger\n",
        "```\n- Red fox,\n- badger,\n- person",
    ],
)
def test_a_list_of_species_as_people_save_it(tmp_path, text):
    (tmp_path / "list.csv").write_bytes(text.encode())
    assert read_names(str(tmp_path / "list.csv")) == read_names(" Red fox,badger, ") == ["Red fox", "badger"]


def test_a_table_without_a_heading_is_not_guessed_at(tmp_path):
    (tmp_path / "list.csv").write_text("red fox,Vulpes vulpes\nbadger,Meles meles")
    with pytest.raises(WildsignError, match="several columns"):
        read_names(str(tmp_path / "list.csv"))


@pytest.mark.parametrize(("unlisted", "label"), [(0.09, "skunk"), (0.099, ""), (0.11, "")])
def test_a_name_that_barely_beats_an_unlisted_animal_makes_no_example(unlisted, label):
    visit = Encoded((Photo(Path("a.jpg"), "a.jpg"),), Example("", Appearance(np.ones(4))), Notes())
    (guess,) = guesses_from(["skunk", "elk"], [visit], np.array([[0.1, 0, unlisted]]), [b""])
    assert (guess.visit.label, guess.names[0]) == (label, "skunk")


def test_real_photos_are_named_from_a_list_and_promise_nothing_until_they_are_checked(
    trial, real_bundle_path, tmp_path
):
    def rows_of(path):
        with path.open(encoding="utf-8-sig") as file:
            return list(csv.DictReader(file))

    def save(path, rows):
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
        return path

    def calibrate(listing, *flags):
        return wildsign("calibrate", listing, "--out", tmp_path / "bundle", "--encoder", DEMO_ENCODER, *flags).stdout

    training = rows_of(trial / "train.csv")
    truth = {row["file"].rpartition("/")[2]: row["label"].replace("_", " ") for row in training}
    hidden = save(tmp_path / "card.csv", [{**row, "label": ""} for row in training])
    (tmp_path / "bundle-labels.csv").write_text("corrected last week")
    summary = calibrate(hidden, "--species", "bobcat, elk, striped skunk, zebra")  # squirrels are not on it
    assert ("people must label 19 more" in summary, "model-labelled" in summary) == (True, True)
    assert (tmp_path / "bundle-labels.csv").read_text() == "corrected last week"
    assert load_bundle(tmp_path / "bundle").species.rules.names == ["bobcat", "elk", "striped skunk"]
    assert (tmp_path / "bundle-labels-2.html").read_text().count("<figure") > 30

    rows = rows_of(tmp_path / "bundle-labels-2.csv")
    visits = {row["sequence"]: (truth[row["file"].rpartition("/")[2]], row["label"]) for row in rows}.values()
    listed, squirrels = ([pair for pair in visits if (pair[0] == "squirrel") == which] for which in (False, True))
    assert sum(true == given for true, given in listed) >= 0.8 * len(listed)
    assert sum(given in ("", "empty") for _, given in squirrels) >= 0.6 * len(squirrels)
    assert "people must label 19 more" in calibrate(tmp_path / "bundle-labels-2.csv")
    checked = [{**row, "label": truth[row["file"].rpartition("/")[2]], "labelled_by": ""} for row in rows]
    assert "Promise: at most 5%" in calibrate(save(tmp_path / "checked.csv", checked))


def test_with_no_photos_every_animal_is_unknown_and_people_are_people(data, training, tmp_path):
    wildsign("calibrate", "--out", tmp_path / "bundle", "--encoder", DEMO_ENCODER)
    (card := tmp_path / "card").mkdir()
    with (data / "other-sites" / "labels.csv").open() as file:
        files = {row["label"]: row["file"] for row in csv.DictReader(file)}
    for label in ("person", "vehicle"):
        (card / label).mkdir()
        shutil.copy(data / "other-sites" / files[label], card / label)
    shutil.copy(training.with_name("visit0-001-1.jpg"), card)
    assert sorted(visit.verdict.outcome for visit in classify(tmp_path / "bundle", card)) == [
        "person",
        "unknown",
        "vehicle",
    ]
    assert "unknown\n" in wildsign("classify", tmp_path / "bundle", card / "visit0-001-1.jpg").stdout
