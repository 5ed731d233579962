"""What the pipeline finds and misses, whatever the species.

    python -m benchmarks.finding DATA [--encoder NAME]

The bundle is calibrated on nacti, and so has never seen the cameras of other-sites and of the videos.
"""

import argparse
from collections import Counter
from functools import partial
from itertools import permutations
from pathlib import Path

import numpy as np

from benchmarks.accuracy import SETS, encode, encode_set, fit, trial_splits
from calibration.commands import DEFAULT_ENCODER
from edge.sources.card import in_parallel, judge_burst
from edge.vision.episode import USUAL_SIDE
from edge.vision.recogniser import Recogniser
from edge.vision.thumbnails import difference, level_of, thumbnail_of
from tests.support.films import as_triggers
from wildsign.appearance import Appearance, Crops
from wildsign.images import read_image
from wildsign.kinds import tell_apart
from wildsign.labels import NOT_SPECIES
from wildsign.listings import read_labelled, read_unlabelled

CROP_FIELDS = "features", "weights", "cut_off"
PAIRS = 50
SAME_LIGHT = 0.06  # the usual local difference between two bursts, in log brightness


def kind_of(label):
    return label if label in NOT_SPECIES else "animal"


def other_sites(recogniser, data):
    def told(burst):
        outcomes = {visit.verdict.outcome for visit in judge_burst(recogniser, burst)}
        return kind_of(burst[0].label), " and ".join(sorted(set(map(kind_of, outcomes))))

    counts = Counter(in_parallel(told, read_labelled(data / "other-sites" / "labels.csv"), recogniser.encoder.workers))
    for (truth, called), count in sorted(counts.items()):
        print(f"other-sites: {count} of {truth} told as {called}")


def missed(model, data):
    for name, length in (("nacti", None), ("missouri", None), ("missouri", 2)):
        bursts = [burst[:length] for burst in read_labelled(data / name / "labels.csv") if burst[0].label != "empty"]
        count = sum(visit.notes.missed for visit in encode(model, bursts))
        print(f"{name}, {f'the first {length}' if length else 'all'} photos: {count} of {len(bursts)} animals missed")


def videos(recogniser, data):
    for path in sorted((data / "video").iterdir()):
        visits = judge_burst(recogniser, next(read_unlabelled(path)))
        print(f"{path.name}: " + ", ".join(f"{one.count} {kind_of(one.verdict.outcome)}" for one in visits))


def two_kinds(species, visits):
    """One visit's first four crops and another's first two, as if they were one episode."""
    animals = [one.example for one in visits if one.example and one.label != "empty"]
    random, told, both_known = np.random.default_rng(0), [], []
    for first, second in (random.choice(animals, 2) for _ in range(1000)):
        if first.label != second.label:
            parts = [
                one.seen.crops.rows(range(len(one.seen.crops.weights))[:n]) for one, n in ((first, 4), (second, 2))
            ]
            crops = Crops(*(np.concatenate([getattr(part, name) for part in parts]) for name in CROP_FIELDS))
            told.append(visits_among(species, Appearance.of(crops)) > 1)
            both_known.append({first.label, second.label} <= {*species.rules.names})
    split = sum(visits_among(species, one.seen) > 1 for one in animals)
    return (
        f"{np.mean(told):.0%} of pairs of species are told apart, and {np.mean(told, where=both_known):.0%} "
        f"of pairs of known ones; {split} of {len(animals)} visits are split"
    )


def visits_among(species, seen):
    """Two kinds that get one name are one visit."""
    return len({species.judge(part).species or part for _, part in tell_apart(species, seen)})


def one_after_another(recogniser, visits, pause):
    """Two species' bursts from one camera and in the same light, joined into one with a `pause` between them."""
    found = [one for one in visits if one.label != "empty" and not one.notes.missed]
    scenes = {id(one): thumbnail_of(read_image(one.burst[0].path, USUAL_SIDE)) for one in found}
    pairs = [
        (first, second)
        for first, second in permutations(found, 2)
        if first.label != second.label and level_of(difference(scenes[id(first)], scenes[id(second)])) < SAME_LIGHT
    ]
    chosen = np.random.default_rng(0).permutation(len(pairs))[:PAIRS]
    bursts = [as_triggers([one.burst[:5] for one in pairs[index]], pause) for index in chosen]
    results = in_parallel(partial(judge_burst, recogniser), bursts, recogniser.encoder.workers)
    counts = Counter(sum(kind_of(visit.verdict.outcome) == "animal" for visit in result) for result in results)
    return ", ".join(f"{count} give {animals}" for animals, count in sorted(counts.items()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--encoder", default=DEFAULT_ENCODER)
    options = parser.parse_args()
    model, visits = encode_set(options.data / "nacti", options.encoder)
    model, calibration = fit(model, visits.values())
    recogniser = Recogniser(model, calibration.species, "cpu", many_visits=True)
    other_sites(recogniser, options.data)
    videos(recogniser, options.data)
    missed(model, options.data)
    for name in SETS:
        model, visits = encode_set(options.data / name, options.encoder)
        train, test = next(trial_splits(options.data / name, visits, True))
        species = fit(model, [visits[key] for key in train])[1].species
        print(f"{name}, the first trial's test visits: {two_kinds(species, [visits[key] for key in test])}")
        if name == "nacti":
            recogniser.use(species)
            for pause in (20, 0):
                counts = one_after_another(recogniser, [visits[key] for key in test], pause)
                print(f"Visits from two species' bursts, {pause} s apart: {counts}")
