"""Hold each species out, teach it from a few visits as the station would, and test on its later ones.

    python -m benchmarks.teaching DATA [--encoder NAME] [--inner]

--inner judges only each species' first five visits: choose between ideas there, and use the later ones to confirm.
"""

import argparse
import time
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from benchmarks.accuracy import encode, encode_set, fit
from calibration.commands import DEFAULT_ENCODER
from calibration.examples import pack
from calibration.teaching import group_alike, teach
from calibration.threshold import gravest
from wildsign.species import as_update

PLANS = {"nacti": (9, 5), "missouri": (5, 3)}  # the visits that a species needs, and how many of them teach


def called(species, visit):
    verdict = visit.verdict(lambda example: gravest(species, example.seen))
    return verdict.species or verdict.outcome


def named_rightly(species, visits):
    return [called(species, visit) == visit.label for visit in visits]


def in_order(visits):
    """The species that have five visits or more, each with its visits by time, and the empty visits."""
    by_label = defaultdict(list)
    for visit in sorted(visits.values(), key=lambda visit: visit.burst[0].path.name):
        by_label[visit.label].append(visit)
    empties = by_label.pop("empty", [])
    return {label: group for label, group in by_label.items() if len(group) >= 5}, empties


def early(group):
    return group[: len(group) * 7 // 10]


def as_bundle(model, calibration):
    return SimpleNamespace(
        model=model, species=calibration.species, teaching_content=lambda: pack(calibration.examples)
    )


def as_sent(visit):
    """The station has only each visit's mean features, in FP16."""
    seen = visit.example.seen
    features = seen.features.astype(np.float16).astype(np.float32)
    return replace(visit.example, seen=replace(seen, features=features, crops=None), colour=None)


def taught_with(lesson, model, old):
    return teach(as_bundle(model, old), [as_sent(visit) for visit in lesson]).calibration.species


def many_labels(model, visits, count=5000):
    """Real visits with noise, so that no two are the same."""
    frozen, old = fit(model, visits.values())
    random, real = np.random.default_rng(0), [as_sent(visit) for visit in visits.values() if visit.example]
    noisy = [
        replace(
            one, seen=replace(one.seen, features=one.seen.features + np.float32(random.normal(0, 0.5, model.width)))
        )
        for one in random.choice(real, count)
    ]
    began = time.perf_counter()
    species = teach(as_bundle(frozen, old), noisy).calibration.species
    seconds, size = time.perf_counter() - began, len(as_update(species.content)) / 1000
    print(f"{count} labels of {len(species.rules.names)} species: {seconds:.1f} s, {size:.0f} kB.")


def summary(new, before, after):
    return (
        f"{np.mean(new):.1%} of {len(new)} are named rightly. "
        f"The others go from {np.mean(before):.1%} to {np.mean(after):.1%} of {len(after)}."
    )


def run(name, model, visits):
    (needed, count), (species, empties) = PLANS[name], in_order(visits)
    new, before, after, seconds, sizes = [], [], [], [], []
    for stranger in (label for label, group in species.items() if len(group) >= needed):
        others = [group for label, group in species.items() if label != stranger]
        test = [visit for group in others for visit in group[len(early(group)) :]]
        frozen, old = fit(model, [visit for group in others for visit in early(group)] + empties)
        # Only a visit that raised an alert reaches the station.
        alerts = [visit for visit in species[stranger] if visit.example]
        began = time.perf_counter()
        taught = taught_with(alerts[:count], frozen, old)
        seconds.append(time.perf_counter() - began)
        sizes.append(len(as_update(taught.content)))
        new += named_rightly(taught, [visit for visit in species[stranger] if visit not in alerts[:count]])
        before += named_rightly(old.species, test)
        after += named_rightly(taught, test)
    print(
        f"{name}: after {count} visits, {summary(new, before, after)} "
        f"At most {max(seconds):.1f} s and {max(sizes) / 1000:.0f} kB."
    )


def inner(model, visits):
    """Leave one of the five teaching visits out. It is judged whole, and as short visits cut from it."""
    (species, empties), count = in_order(visits), PLANS["nacti"][1]
    random, pieces = np.random.default_rng(0), {}
    for burst in (visit.burst for group in species.values() for visit in group[:count]):
        starts = {length: random.permutation(len(burst) - length + 1) for length in (1, 2, 3) if length < len(burst)}
        pieces[burst] = [burst, *(burst[at : at + length] for length in starts for at in starts[length][:3])]
    encoded = {visit.burst: visit for visit in encode(model, [piece for some in pieces.values() for piece in some])}

    def pieces_of(*left_out):
        return [encoded[piece] for visit in left_out for piece in pieces[visit.burst]]

    new, before, after = [], [], []
    for (stranger, lesson), turn in product(species.items(), range(count)):
        others = [group for label, group in species.items() if label != stranger]
        frozen, old = fit(model, [one for group in others for one in early(group) if one is not group[turn]] + empties)
        taught = taught_with([one for one in lesson[:turn] + lesson[turn + 1 : count] if one.example], frozen, old)
        test = pieces_of(*(group[turn] for group in others))
        new += named_rightly(taught, pieces_of(lesson[turn]))
        before += named_rightly(old.species, test)
        after += named_rightly(taught, test)
    print(f"nacti, within the teaching visits: {summary(new, before, after)}")


def purity(name, model, visits):
    """With half the species unknown, how well the inbox sorts their visits."""
    species = sorted(in_order(visits)[0])
    pure, gathered, total = 0, 0, 0
    for known in (species[::2], species[1::2]):
        fitted = fit(model, [visit for visit in visits.values() if visit.label in (*known, "empty")])[1].species
        strangers = [visit for visit in visits.values() if visit.label not in (*known, "empty")]
        strangers = [visit for visit in strangers if called(fitted, visit) == "unknown"]
        groups = group_alike(fitted, np.array([visit.example.seen.features for visit in strangers]))
        pairs = Counter(zip(groups, (visit.label for visit in strangers), strict=True))
        pure += sum(max(count for (g, _), count in pairs.items() if g == group) for group in set(groups))
        gathered += sum(
            max(n for (_, one), n in pairs.items() if one == label) for label in {visit.label for visit in strangers}
        )
        total += len(strangers)
    print(
        f"{name}: of {total} unknowns, {pure / total:.0%} are of their group's commonest species, "
        f"and {gathered / total:.0%} are in their species' largest group."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--encoder", default=DEFAULT_ENCODER)
    parser.add_argument("--inner", action="store_true")
    options = parser.parse_args()
    if options.inner:
        inner(*encode_set(options.data / "nacti", options.encoder))
    for name in () if options.inner else PLANS:
        encoded = encode_set(options.data / name, options.encoder)
        run(name, *encoded)
        purity(name, *encoded)
        many_labels(*encoded)
