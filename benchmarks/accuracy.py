"""Open-set accuracy over fixed trials, through the unit's own pipeline.

    python -m benchmarks.accuracy DATA [--encoder NAME] [--inner] [--precision] [--thorough]

DATA holds nacti/ and missouri/, each with labels.csv and trials.json. --inner uses only each trial's training
visits, leaving species out among them: choose between ideas there, and use the trials to confirm.
--precision adds what INT8 costs against FP32, and --thorough what passing over frames, patches and crops costs.
"""

import argparse
import json
from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

from calibration.commands import DEFAULT_DETECTOR, DEFAULT_ENCODER
from calibration.encoding import colour_sample, encode_with
from calibration.evaluation.figures import judge_all, our_scorers
from calibration.evaluation.metrics import decisions, separation
from calibration.evaluation.rivals import Training, fit_rivals
from calibration.fitting import fit_whitening
from calibration.models import prepare_model
from calibration.threshold import calibrate_species
from edge.backends.cpu import CpuBackend
from edge.vision.recogniser import Recogniser
from wildsign.listings import read_labelled
from wildsign.photos import in_order_of_time

SETS = ("nacti", "missouri")
REDRAWS = 6
THOROUGH = {"first_frames": 16, "most_changed": -1, "first_crops": 8}


def encode_set(folder, encoder, precision="int8", **settings):
    """The model, and each visit by its sequence."""
    bursts = in_order_of_time(read_labelled(folder / "labels.csv"))
    model = prepare_model(encoder, DEFAULT_DETECTOR)
    model = replace(model, settings=model.settings.model_copy(update=settings))
    return model, {visit.burst[0].sequence: visit for visit in encode(model, bursts, precision)}


def encode(model, bursts, precision="int8"):
    with (
        patch("edge.vision.recogniser.open_backend", lambda graph, *_: (CpuBackend(graph, precision, True), [])),
        closing(Recogniser(model, None)) as recogniser,
    ):
        return encode_with(recogniser, bursts, colour_sample(bursts))


def fit(model, train, score="published", rate=0.05):
    visits = Counter(visit.label for visit in train if visit.example)
    names = sorted(name for name, count in visits.items() if count > 1 and name != "empty")
    in_order = sorted(train, key=lambda visit: visit.burst[0].path.name)
    examples = [visit.example for visit in in_order if visit.example and visit.label in (*names, "empty")]
    model = replace(model, whitening=fit_whitening(examples, model.width))
    return model, calibrate_species(examples, names, model, score, rate)


def trial_splits(folder, visits, with_empties):
    empties = [key for key, visit in visits.items() if visit.label == "empty"]
    for number, trial in enumerate(json.loads((folder / "trials.json").read_text())):
        train = [*trial["train_sequences"], *(empties[number % 2 :: 2] if with_empties else [])]
        yield train, [key for key in visits if key not in train]


def redrawn_splits(folder, visits):
    """Each trial's species and numbers, with its training visits drawn afresh. The promise is a mean over these."""
    random = np.random.default_rng(0)
    for train, _ in [*trial_splits(folder, visits, True)] * REDRAWS:
        drawn = []
        for label, count in Counter(visits[key].label for key in train).items():
            drawn += random.permutation([key for key in visits if visits[key].label == label])[:count].tolist()
        yield drawn, [key for key in visits if key not in drawn]


def inner_splits(folder, visits):
    random = np.random.default_rng(0)
    empties = [key for key, visit in visits.items() if visit.label == "empty"][::2]
    for trial in json.loads((folder / "trials.json").read_text()):
        for turn in range(4):
            train, test = empties[turn % 2 :: 2], empties[1 - turn % 2 :: 2]
            for name in trial["known"]:
                keys = list(random.permutation([key for key in trial["train_sequences"] if visits[key].label == name]))
                held = len(keys) if name in trial["known"][turn::4] else max(len(keys) // 4, 1)
                train, test = train + keys[held:], test + keys[:held]
            yield train, test


def time_splits(folder, visits):
    """Each trial's species, trained on the first 60% of the camera's visits and tested on the rest."""
    ordered = sorted(visits, key=lambda key: visits[key].burst[0].path.name)
    early, late = ordered[: len(ordered) * 3 // 5], ordered[len(ordered) * 3 // 5 :]
    counts = Counter(visits[key].label for key in early)
    for trial in json.loads((folder / "trials.json").read_text()):
        known = {name for name in trial["known"] if counts[name] > 1} | {"empty"}
        yield [key for key in early if visits[key].label in known], late


def daylight_splits(folder, visits):
    for trial in json.loads((folder / "trials.json").read_text()):
        day = [key for key, visit in visits.items() if not visit.notes.infrared and visit.label in trial["known"]]
        counts = Counter(visits[key].label for key in day)
        yield (
            [key for key in day if counts[visits[key].label] > 1],
            [key for key in visits if visits[key].notes.infrared],
        )


def measure(model, visits, splits, score="published", rate=0.05, rivals=False, tested=None):
    """Means over the splits, in percent. `tested` holds the same visits from another back end."""
    figures = defaultdict(list)
    for train, test in splits:
        _, calibration = fit(model, [visits[key] for key in train], score, rate)
        species, scorers = calibration.species, our_scorers(calibration.species)
        if rivals:
            training = Training.of(species, calibration.examples)
            scorers |= {"published, with no allowance": species.scores}
            scorers |= fit_rivals(training) | {f"ViM {size}": fit_rivals(training, size)["ViM"] for size in (32, 128)}
        results = judge_all(species, [(tested or visits)[key] for key in test], scorers)
        ones = np.ones(len(test))
        # A species that could not be learnt, because its training visits were missed, still should be known.
        trained = np.isin(results.label, [visits[key].label for key in train])
        results = replace(results, truth=np.where(trained, results.label, results.truth))
        ours = next(iter(scorers))
        figures["AUROC, missed ranked worst"].append(separation(results, ours, ones)["auroc"])
        for name, scores in results.scores.items():
            figures[f"AUROC of those found, {name}"].append(
                separation(results, name, ones * ~np.isnan(scores))["auroc"]
            )
        for name, value in decisions(results, ones).items():
            figures[name].append(value)
    known = {name: [value for value in values if value is not None] for name, values in figures.items()}
    return {name: 100 * np.mean(values) for name, values in known.items() if values}


def show(title, columns):
    print(f"\n{title:46}" + "".join(f"{name:>16}" for name in columns))
    for row in dict.fromkeys(row for column in columns.values() for row in column):
        print(
            f"{row:46}" + "".join(f"{column[row]:16.1f}" if row in column else " " * 16 for column in columns.values())
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--encoder", default=DEFAULT_ENCODER)
    parser.add_argument("--inner", action="store_true")
    parser.add_argument("--precision", action="store_true")
    parser.add_argument("--thorough", action="store_true")
    options = parser.parse_args()
    sets = {name: encode_set(options.data / name, options.encoder) for name in SETS}

    def on(name, splits, *arguments, **settings):
        model, visits = sets[name]
        return measure(model, visits, splits(options.data / name, visits, *arguments), **settings)

    if options.inner:
        show("Within training visits", {name: on(name, inner_splits, rate=0.1) for name in SETS})
        return
    trials = {name: on(name, trial_splits, True, rivals=True) for name in SETS}
    show("Trials", {**trials, "nacti by time": on("nacti", time_splits, rivals=True)})
    show("Trials, redrawn", {name: on(name, redrawn_splits) for name in SETS})
    whitened = {name: on(name, trial_splits, True, score="whitened") for name in SETS}
    show("Whitened score", {**whitened, "nacti by time": on("nacti", time_splits, score="whitened")})
    show("Trials, no labelled empties", {"nacti": on("nacti", trial_splits, False)})
    show("Daylight to infrared, 15% asked", {"missouri": on("missouri", daylight_splits, rate=0.15)})
    for name in SETS if options.precision else ():
        model, exact = encode_set(options.data / name, options.encoder, "fp32")
        columns = {
            "int8": on(name, trial_splits, True),
            "fp32": measure(model, exact, trial_splits(options.data / name, exact, True)),
            "int8, then fp32": on(name, trial_splits, True, tested=exact),
        }
        show(f"Precision, {name}", columns)
    for name in SETS if options.thorough else ():
        model, visits = encode_set(options.data / name, options.encoder, **THOROUGH)
        thorough = measure(model, visits, trial_splits(options.data / name, visits, True))
        show(f"Frames and crops, {name}", {"chosen": on(name, trial_splits, True), "all, and whole": thorough})


if __name__ == "__main__":
    main()
