"""Starting without labels: from names alone, from nothing at all, and after a move.

    python -m benchmarks.learning DATA [--encoder NAME]

The reviewer is a script that gives the data set's own labels.
"""

import argparse
import json
from collections import Counter, defaultdict
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.accuracy import SETS, daylight_splits, encode_set, fit
from benchmarks.teaching import as_bundle, as_sent, called
from calibration.commands import DEFAULT_ENCODER
from calibration.models import prepare_site_list
from calibration.names.namer import Namer, likeliest
from calibration.names.naming import guesses_from
from calibration.teaching import group_alike, teach
from calibration.threshold import calibrate_species

PLAIN_NAMES = {"canidae": "coyote", "bird_spec": "bird"}
ACTIONS, VISITS_A_DAY, CHECKS = 30, 5, 40


def in_time(visits):
    return sorted(visits, key=lambda visit: visit.burst[0].path.name)


def cosines_of(visits, labels):
    """Each animal's two best pictures against a list with all these labels. Others' cosines are by that list too."""
    namer = Namer(prepare_site_list([PLAIN_NAMES.get(label, label) for label in labels]))
    animals = [visit for visit in visits.values() if visit.example]
    return {visit.burst: np.array([namer.cosines(picture) for picture in visit.pictures()]) for visit in animals}


def unlabelled(visit):
    return replace(visit, burst=tuple(replace(photo, label=None) for photo in visit.burst))


def names_only(folder, model, visits, labels, cosines):
    figures = defaultdict(list)
    for trial in json.loads((folder / "trials.json").read_text()):
        known, columns = trial["known"], [*map(labels.index, trial["known"]), -1]
        train = [visits[key] for key in trial["train_sequences"] if visits[key].example]
        rows = np.array([cosines[visit.burst].mean(0)[columns] for visit in train])
        guesses = guesses_from(known, [*map(unlabelled, train)], rows, [b""] * len(train))
        sure = [(guess.visit, truth) for guess, truth in zip(guesses, train, strict=True) if guess.visit.label]
        species = fit(model, [visit for visit, _ in sure])[1].species
        test = [one for key, one in visits.items() if key not in trial["train_sequences"] and one.label != "empty"]
        strangers = [one for one in test if one.label not in known and one.example]
        card = [*train, *strangers]
        rows = np.array([cosines[visit.burst].mean(0)[columns] for visit in card])
        mixed = guesses_from(known, [*map(unlabelled, card)], rows, [b""] * len(card))
        figures["unlisted animals left out"].append(np.mean([not one.visit.label for one in mixed[len(train) :]]))
        figures["kept as examples"].append(len(sure) / len(train))
        figures["of those, right"].append(np.mean([visit.label == truth.label for visit, truth in sure]))
        figures["named rightly"].append(np.mean([called(species, v) == v.label for v in test if v.label in known]))
        figures["caught"].append(np.mean([called(species, v) == "unknown" for v in test if v.label not in known]))
    return ", ".join(f"{name} {np.mean(values):.1%}" for name, values in figures.items())


def untaught(model):
    return as_bundle(model, calibrate_species([], [], model, "published", 0.05))


def groups_of(species, visits):
    groups = defaultdict(list)
    numbers = group_alike(species, np.array([visit.example.seen.features for visit in visits]))
    for number, visit in zip(numbers, visits, strict=True):
        groups[number].append(visit)
    return sorted(groups.values(), key=lambda group: -len(group))


def commonest(group):
    return Counter(visit.label for visit in group).most_common(1)[0][0]


def suggestions(model, visits, labels, cosines):
    """On day one, when every animal is unknown. The station has one picture of each."""
    groups = groups_of(
        untaught(model).species, [one for one in visits.values() if one.example and one.label != "empty"]
    )
    right = [
        commonest(group) in likeliest(labels, np.array([cosines[visit.burst][0] for visit in group]))
        for group in groups
    ]
    pure = sum(visit.label == commonest(group) for group in groups for visit in group) / sum(map(len, groups))
    return f"{np.mean(right):.1%} of {len(groups)} groups have their name among three; they are {pure:.0%} pure"


def from_nothing(model, visits):
    """An action names one group, less the visits that do not belong, or corrects one sighting."""
    bundle, ordered = untaught(model), in_time(visits.values())
    species, labelled, inbox, actions, alerts = bundle.species, [], [], 0, 0
    cut = len(ordered) * 2 // 3
    for visit in ordered[:cut]:
        verdict = called(species, visit)
        alerts += verdict != "empty"
        before = len(labelled)
        if verdict == "unknown":
            inbox.append(visit)
        elif verdict not in (visit.label, "empty") and visit.example and actions < ACTIONS:
            labelled.append(visit)
            actions += 1
        while (
            inbox
            and actions < ACTIONS
            and ((verdict != "empty" and alerts % VISITS_A_DAY == 0) or visit is ordered[cut - 1])
        ):
            group = groups_of(species, inbox)[0]
            named = [one for one in group if one.label == commonest(group)]
            labelled, inbox, actions = labelled + named, [one for one in inbox if one not in named], actions + 1
        if len(labelled) > before:
            species = teach(bundle, [as_sent(one) for one in in_time(labelled)]).calibration.species
    animals = [one for one in ordered[cut:] if one.label != "empty"]
    outcomes = Counter(
        "right"
        if said == (one.label if one.label in species.rules.names else "unknown")
        else said
        if said in ("unknown", "empty")
        else "misnamed"
        for one in animals
        for said in [called(species, one)]
    )
    empties = [called(species, one) == "empty" for one in ordered[cut:] if one.label == "empty"]
    return (
        f"after {actions} actions it knows {len(species.rules.names)} species. Of the last third, "
        f"{outcomes['right'] / len(animals):.1%} of {len(animals)} animal visits are handled rightly {dict(outcomes)}, "
        f"and {sum(empties)} of {len(empties)} empties"
    )


def after_checks(bundle, field, seed):
    """False unknowns before and after, among the visits that were not checked, and strangers caught after."""
    field = [field[index] for index in np.random.default_rng(seed).permutation(len(field))]
    checked = [visit for visit in field if visit.example][:CHECKS]
    new = [replace(as_sent(visit), source="check") for visit in in_time(checked)]
    taught, rest = teach(bundle, new).calibration.species, [one for one in field if one not in checked]
    return [
        [called(species, one) == "unknown" for one in rest if (one.label in species.rules.names) == known]
        for species, known in ((bundle.species, True), (taught, True), (taught, False))
    ]


def moved(runs):
    before, after, caught = ([one for run in runs for one in run[part]] for part in range(3))
    was = f"{np.mean(before):.1%} before, " if before else ""
    return f"false unknowns {was}{np.mean(after):.1%} of {len(after)} after; caught {np.mean(caught):.1%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--encoder", default=DEFAULT_ENCODER)
    options = parser.parse_args()
    encoded = cache(lambda name: encode_set(options.data / name, options.encoder))
    print("From nothing, nacti:", from_nothing(*encoded("nacti")))

    model, missouri = encoded("missouri")
    nacti = as_bundle(*fit(model, encoded("nacti")[1].values()))
    print("nacti to missouri:", moved([after_checks(nacti, [*missouri.values()], seed) for seed in range(10)]))
    runs = [
        after_checks(as_bundle(*fit(model, [missouri[key] for key in day])), [missouri[key] for key in night], seed)
        for seed, (day, night) in enumerate(daylight_splits(options.data / "missouri", missouri))
    ]
    print("Day to night, missouri:", moved(runs))

    for name in SETS:
        model, visits = encoded(name)
        labels = sorted({visit.label for visit in visits.values()} - {"empty"})
        cosines = cosines_of(visits, labels)
        print(f"Names only, {name}:", names_only(options.data / name, model, visits, labels, cosines))
        print(f"Suggestions, {name}:", suggestions(model, visits, labels, cosines))


if __name__ == "__main__":
    main()
