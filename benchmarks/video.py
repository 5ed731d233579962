"""Real bursts played as video through the live rule, beside the same rule with a look at every frame.

    python -m benchmarks.video DATA [--encoder NAME]

Each burst is played at one photo a second, after its median frame as the empty scene. It uses missouri's
first trial, calibrated on bursts, so it also shows whether that threshold carries over to video.
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.accuracy import encode_set, fit, label_of, trial_splits
from calibration.commands import DEFAULT_ENCODER
from edge import watcher
from edge.recogniser import Recogniser
from wildsign.images import read_image


def play(recogniser, burst):
    """The first visit's last verdict."""
    frames = [read_image(photo.path, 640) for photo in burst]
    scene, live, visits = np.median(frames, axis=0).astype(np.uint8), watcher.Watcher(recogniser), []
    for tick, frame in enumerate([scene] * 10 + [frame for frame in frames[:11] for _ in range(5)]):
        visits += live.see(frame, tick / 5)
    visits += live.interrupt()
    verdict = next((visit.verdict for visit in reversed(visits) if visit.id == visits[0].id), None)
    return (verdict.outcome, verdict.nearest) if verdict else ("empty", None)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--encoder", default=DEFAULT_ENCODER)
    options = parser.parse_args()
    model, visits = encode_set(options.data / "missouri", options.encoder)
    train, test = next(trial_splits(options.data / "missouri", visits, False))
    model, calibration = fit(model, [visits[key] for key in train])
    species = calibration.species
    recogniser = Recogniser(model, species)
    for name, moments in {
        "as bursts": None,
        "six looks": watcher.LOOK_SECONDS,
        "every frame": np.arange(0.8, 10.1, 1),
    }.items():
        watcher.LOOK_SECONDS, counts = moments, Counter()
        for key in test:
            verdict, before = species.judge(visits[key].example.seen), recogniser.passes
            outcome, nearest = (
                (verdict.outcome, verdict.nearest) if moments is None else play(recogniser, visits[key].burst)
            )
            kind = "known" if label_of(visits[key]) in species.rules.names else "stranger"
            counts.update(
                [kind, f"{kind} called {outcome}", *["nearest is right"] * (nearest == label_of(visits[key]))]
            )
            counts["most passes"] = max(counts["most passes"], recogniser.passes - before)
        print(f"{name}: {dict(sorted(counts.items()))}", flush=True)


if __name__ == "__main__":
    main()
