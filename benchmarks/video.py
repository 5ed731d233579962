"""Real bursts played as clips that begin with the animal in view, beside the same bursts as photos.

    python -m benchmarks.video DATA [--encoder NAME]

Each photo is shown for a second. Every trial is calibrated on photos, so this also shows whether a threshold
carries over to video.
"""

import argparse
from collections import defaultdict
from copy import copy
from pathlib import Path

import numpy as np

from benchmarks.accuracy import SETS, encode_set, fit, show, trial_splits
from calibration.commands import DEFAULT_ENCODER
from calibration.evaluation.figures import judge_all
from calibration.evaluation.metrics import Results, decisions, separation
from edge.sources.card import in_parallel
from edge.sources.stream import Stream
from edge.vision.pipeline import Pipeline
from edge.vision.recogniser import Recogniser
from wildsign.images import read_image
from wildsign.species import Verdict


def episodes_of(settings, burst):
    stream = Stream(settings, live=False)
    for second, photo in enumerate(burst):
        frame = read_image(photo.path, 640)
        for fifth in range(5):
            yield from stream.see(frame, second + fifth / 5)
    yield from stream.interrupt()


def verdict_on(recogniser, species, episodes):
    """An unknown if the clip raises any, else its longest animal visit."""
    recogniser = copy(recogniser)
    recogniser.species = species  # and not `use`, so that every trial can share the clip's embeddings
    pipeline = Pipeline(recogniser)
    visits = {visit.id: visit for episode in episodes for visit in pipeline.visits_in(episode)}.values()
    ranks = {"unknown": 2, "known": 1}
    gravest = max(visits, key=lambda visit: (ranks.get(visit.verdict.outcome, 0), visit.duration), default=None)
    return gravest.verdict if gravest else Verdict("empty")


def compare(folder, encoder):
    model, visits = encode_set(folder, encoder)
    splits = trial_splits(folder, visits, True)
    trials = [(fit(model, [visits[key] for key in train])[1].species, test) for train, test in splits]
    recogniser = Recogniser(model, None, "cpu", many_visits=True)

    def play(key):
        episodes = list(episodes_of(model.settings, visits[key].burst))
        return key, [verdict_on(recogniser, species, episodes) if key in test else None for species, test in trials]

    played = dict(in_parallel(play, visits, recogniser.encoder.workers))
    figures = {"photos": defaultdict(list), "clips": defaultdict(list)}
    for number, (species, test) in enumerate(trials):
        verdicts, labels = [played[key][number] for key in test], [visits[key].label for key in test]
        scores = {"ours": np.array([verdict.standing for verdict in verdicts], float)}
        both = {
            "photos": judge_all(species, [visits[key] for key in test], {"ours": species.scores}),
            "clips": Results.of(range(len(test)), labels, verdicts, species.rules.names, scores),
        }
        for name, results in both.items():
            ones = np.ones(len(test))
            for row, value in {"auroc": separation(results, "ours", ones)["auroc"], **decisions(results, ones)}.items():
                if value is not None:
                    figures[name][row].append(value)
    return {name: {row: 100 * np.mean(values) for row, values in rows.items()} for name, rows in figures.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--encoder", default=DEFAULT_ENCODER)
    options = parser.parse_args()
    for name in SETS:
        show(name, compare(options.data / name, options.encoder))
