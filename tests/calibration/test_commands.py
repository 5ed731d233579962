import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from calibration import encoding
from calibration.examples import unpack
from edge import classify
from edge.vision.recogniser import Recogniser
from tests.support.films import Film, write_video
from tests.support.processes import wildsign
from wildsign.bundle import load_bundle
from wildsign.demo.commands import DEMO_ENCODER
from wildsign.demo.scenes import draw_photos
from wildsign.listings import read_labelled
from wildsign.photos import Photo


def with_rows(training, tmp_path, edit):
    """A listing of the training photos themselves, whose features are already cached."""
    header, *rows = training.read_text().splitlines()
    (tmp_path / "labels.csv").write_text("\n".join([header, *edit([f"{training.parent}/{row}" for row in rows])]))
    return tmp_path / "labels.csv"


@pytest.mark.parametrize(
    ("edit", "flags", "cause"),
    [
        (lambda rows: rows[:3], [], "No species has 2 visits"),
        (lambda rows: rows, ["--species", " , "], "--species has 0 names"),
        (lambda rows: rows, ["--species", "species.txt"], "no file species.txt"),
        (lambda rows: rows, ["--false-unknown-rate", "5"], "5% is 0.05"),
        (lambda rows: rows, ["--encoder", "no_such_net"], "check its name"),
        (lambda rows: rows, ["--encoder", DEMO_ENCODER, "--detector", "missing.onnx"], "missing.onnx"),
        (lambda rows: rows, ["--model", "README.md"], "export_model"),
    ],
)
def test_bad_input_gets_its_cause_and_leaves_no_bundle(training, tmp_path, edit, flags, cause):
    listing = with_rows(training, tmp_path, edit)
    assert cause in wildsign("calibrate", listing, "--out", tmp_path / "bundle", *flags, fails=True).stderr
    assert list(tmp_path.iterdir()) == [listing]


def test_the_bundle_keeps_what_colour_adds_to_each_animal(bundle):
    colours = [example.colour for example in unpack(bundle.teaching_content())]
    assert sum(colour is not None and colour.any() for colour in colours) == 24


def test_few_visits_are_shown_in_grey_and_more_photos_leave_most_of_them():
    bursts = [(Photo(Path(f"{number}.jpg"), "", "fox" if number % 2 else "empty"),) for number in range(2200)]
    before, after = encoding.colour_sample(bursts[200:]), encoding.colour_sample(bursts)
    assert [burst[0].label for burst in after] == ["fox"] * encoding.COLOUR_VISITS
    assert len(before & after) > 0.8 * len(after)


def test_a_missing_folder_is_named(tmp_path):
    assert "no file or folder" in wildsign("calibrate", tmp_path / "x", "--out", tmp_path / "b", fails=True).stderr


def test_damage_copies_thin_classes_and_misfiled_visits_are_listed(bundle_path, training, tmp_path):
    (tmp_path / "cut.jpg").write_bytes((training.parent / "visit0-001-0.jpg").read_bytes()[:5000])
    shutil.copy(training.parent / "visit0-002-0.jpg", tmp_path / "copy.jpg")
    shutil.copy(draw_photos(tmp_path, {"heron": 1}, seed=5).with_name("visit5-000-1.jpg"), tmp_path / "rare.jpg")

    def spoil(rows):
        misfiled = [row.replace(",deer,", ",Badger,") if "visit0-012" in row else row for row in rows]
        return [*misfiled, "cut.jpg,fox,x", "copy.jpg,fox,y", "rare.jpg,heron,z"]

    flags = "--out", tmp_path / "bundle", "--encoder", DEMO_ENCODER
    summary = wildsign("calibrate", with_rows(training, tmp_path, spoil), *flags).stdout
    for expected in (
        "cut.jpg: image file is truncated",
        "copy.jpg repeats",
        "fewer than 2 visits:\n  heron",
        "is labelled badger but looks like deer",
        "Promise: at most 5%",
        "should catch about",
        "Thin, with fewer than 10 visits: badger, deer, fox",
    ):
        assert expected in summary
    assert load_bundle(tmp_path / "bundle").species.rules.threshold < 1e-4


def test_a_stopped_run_resumes_from_cached_features(bundle, tmp_path):
    bursts, recogniser = read_labelled(draw_photos(tmp_path, {"fox": 2}, seed=6)), Recogniser(bundle.model, None)
    encoding.encode_with(recogniser, bursts[:1])
    half = recogniser.encoder.passes
    encoding.encode_with(recogniser, bursts)
    whole = recogniser.encoder.passes
    encoding.encode_with(recogniser, bursts)
    assert 0 < whole - half <= half + 1
    assert recogniser.encoder.passes == whole


def test_corrected_labels_cost_no_second_look_and_results_do_not_depend_on_the_cache(recogniser, tmp_path):
    (fox,) = read_labelled(draw_photos(tmp_path, {"fox": 1}, seed=6))
    empty = tuple(replace(photo, label="empty") for photo in fox)

    def looked_and_greyed(burst):
        passes = recogniser.detector.passes
        (visit,) = encoding.encode_with(recogniser, [burst], encoding.colour_sample([burst]))
        return recogniser.detector.passes > passes, visit.example.colour is not None

    assert [*map(looked_and_greyed, (empty, fox, empty, fox))] == [(1, 0), (1, 1), (0, 0), (0, 1)]


def test_teaching_adds_a_species_without_pytorch_or_a_new_engine(bundle_path, bundle, tmp_path):
    def teach(visits):
        code = "import sys; sys.modules['torch'] = None; from wildsign.cli import main; main()"
        arguments = "teach", bundle_path, draw_photos(tmp_path / "new", {"heron": visits}, 7), "--out", tmp_path / "out"
        return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)

    assert "A new species needs 3 visits, and heron has 2" in teach(2).stderr
    assert re.search(r"heron +- +[45] of 5", teach(5).stdout)
    assert load_bundle(tmp_path / "out").model.id == bundle.model.id
    later = draw_photos(tmp_path / "later", {"heron": 1, "deer": 1}, 8)
    assert [visit.verdict.outcome for visit in classify(bundle_path, later)] == ["unknown", "known"]
    assert [visit.verdict.species for visit in classify(tmp_path / "out", later)] == ["heron", "deer"]


def test_clips_in_a_training_folder_are_examples(bundle, tmp_path):
    (tmp_path / "deer").mkdir()
    write_video(tmp_path / "deer" / "a.AVI", Film().walk("deer", 1, start=20, end=300))
    (visit,) = encoding.encode_bursts(bundle.model, read_labelled(tmp_path))
    assert (visit.label, bundle.species.judge(visit.example.seen).species) == ("deer", "deer")


def test_evaluate_reports_ours_beside_eight_rivals(bundle_path, tmp_path):
    listing = draw_photos(tmp_path, {"fox": 2, "deer": 2, "heron": 3, "empty": 1}, seed=9)
    (tmp_path / "nil.jpg").touch()
    listing.write_text(listing.read_text().replace("heron", "<b>heron</b>", 3).replace("fox", "FOX") + "nil.jpg,deer,x")
    figures = json.loads(wildsign("evaluate", bundle_path, listing, "--json", "--html", tmp_path / "page.html").stdout)
    rivals = "MaxSoftmax", "Temperature scaling", "OpenMax", "PostMax", "ViM", "GROOD", "NNGuide", "SCALE"
    assert list(figures["scores"]) == ["Wildsign published", "Wildsign whitened", *rivals]
    visits = figures["per_visit"]
    # The unreadable deer is an error, and all else is right.
    assert (visits["count"], visits["auroc"]["value"], visits["known_accuracy"]["value"]) == pytest.approx(
        (9, 0.8, 0.8)
    )
    assert visits["auroc"]["low"] < 0.8 < visits["auroc"]["high"]
    assert (visits["unknown_accuracy"]["value"], visits["empties_that_alert"]["value"]) == (1, 0)
    assert all(figures["scores"][name]["auroc"]["value"] > 0.5 for name in ("OpenMax", "ViM", "GROOD"))
    assert (figures["night"]["auroc"], figures["labels"]["fox"]["should_be"]) == (None, "fox")
    assert figures["per_photo"]["count"] > 15
    page = (tmp_path / "page.html").read_text()
    assert "&lt;b&gt;heron" in page
    assert "<b>heron</b>" not in page.replace("<b>heron</b>, called", "")
    text = wildsign("evaluate", bundle_path, listing).stdout
    assert (
        text.index("named rightly") < text.index("(5 promised)") < text.index("Animals missed") < text.index("NNGuide")
    )
