"""Hold each species out, teach it from a few visits as the station would, and test on its later ones.

python -m benchmarks.teaching DATA [--encoder NAME]
"""

import argparse
import time
from collections import Counter, defaultdict
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from benchmarks.accuracy import encode_set, fit, label_of
from calibration.commands import DEFAULT_ENCODER
from calibration.examples import Example, pack
from calibration.teaching import teach
from station.lessons import group_alike
from wildsign.species import Appearance, as_update

PLANS = {"nacti": (9, 5), "missouri": (5, 3)}  # the visits that a species needs, and how many of them teach


def named_rightly(species, visits):
    return [species.judge(visit.example.seen).species == label_of(visit) for visit in visits]


def run(name, model, visits):
    needed, lesson = PLANS[name]
    by_label = defaultdict(list)
    for visit in sorted(visits.values(), key=lambda visit: visit.burst[0].path.name):
        by_label[label_of(visit)].append(visit)
    empties = by_label.pop("empty", [])
    species = {label: group for label, group in by_label.items() if len(group) >= 5}
    new, before, after, seconds, sizes = [], [], [], [], []
    for stranger in (label for label, group in species.items() if len(group) >= needed):
        others = [group for label, group in species.items() if label != stranger]
        test = [visit for group in others for visit in group[len(group) * 7 // 10 :]]
        frozen, old = fit(model, [visit for group in others for visit in group[: len(group) * 7 // 10]] + empties)
        bundle = SimpleNamespace(model=frozen, species=old.species, teaching_content=lambda old=old: pack(old.examples))
        # Only a visit that raised an alert reaches the station, and only as mean features in FP16.
        alerts = [visit for visit in species[stranger] if old.species.judge(visit.example.seen).outcome != "empty"]
        sent = [visit.example.seen.features.astype(np.float16).astype(np.float32) for visit in alerts[:lesson]]
        began = time.perf_counter()
        taught = teach(bundle, [Example(stranger, Appearance(features, cropped=True)) for features in sent])[0].species
        seconds.append(time.perf_counter() - began)
        sizes.append(len(as_update(taught.content)))
        new += named_rightly(taught, [visit for visit in species[stranger] if visit not in alerts[:lesson]])
        before += named_rightly(old.species, test)
        after += named_rightly(taught, test)
    print(
        f"{name}: taught with {lesson} visits, {np.mean(new):.1%} of {len(new)} later ones are named rightly. "
        f"The others go from {np.mean(before):.1%} to {np.mean(after):.1%}. "
        f"At most {max(seconds):.1f} s and {max(sizes) / 1000:.0f} kB."
    )


def purity(name, model, visits):
    """With half the species unknown, how well the inbox sorts their visits."""
    counts = Counter(map(label_of, visits.values()))
    species = sorted(label for label in counts if label != "empty" and counts[label] >= 5)
    pure, gathered, total = 0, 0, 0
    for known in (species[::2], species[1::2]):
        fitted = fit(model, [visit for visit in visits.values() if label_of(visit) in (*known, "empty")])[1].species
        strangers = [visit for visit in visits.values() if label_of(visit) not in (*known, "empty")]
        strangers = [visit for visit in strangers if fitted.judge(visit.example.seen).outcome == "unknown"]
        groups = group_alike(fitted, np.array([visit.example.seen.features for visit in strangers]))
        pairs = Counter(zip(groups, map(label_of, strangers), strict=True))
        pure += sum(max(count for (g, _), count in pairs.items() if g == group) for group in set(groups))
        gathered += sum(
            max(n for (_, one), n in pairs.items() if one == label) for label in set(map(label_of, strangers))
        )
        total += len(strangers)
    print(
        f"{name}: of {total} unknowns, {pure / total:.0%} are of their group's commonest species, "
        f"and {gathered / total:.0%} are in their species' largest group."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--encoder", default=DEFAULT_ENCODER)
    options = parser.parse_args()
    for name in PLANS:
        encoded = encode_set(options.data / name, options.encoder)
        run(name, *encoded)
        purity(name, *encoded)
