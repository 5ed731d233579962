"""Photos, names or nothing at all to a bundle."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from calibration.audit import Audit
from calibration.encoding import Encoded, colour_sample, encode_bursts
from calibration.examples import Example, capped, pack
from calibration.fitting import fit_whitening
from calibration.models import prepare_model, prepare_site_list
from calibration.names.namer import Namer
from calibration.names.naming import Guess, name_visits
from calibration.names.proofs import write_proofs
from calibration.threshold import LEAST_VISITS, Calibration, calibrate_species, visits_needed
from edge.backends import BackendName
from wildsign.agreement import ScoreName
from wildsign.bundle import require_replaceable, save_bundle
from wildsign.errors import WildsignError
from wildsign.labels import NOT_SPECIES
from wildsign.model import Model
from wildsign.photos import Burst, in_order_of_time
from wildsign.species import Verdict

CROP_TRIAL_VISITS = 200


@dataclass(frozen=True)
class Report:
    calibration: Calibration
    held_out: list[tuple[Encoded, Verdict]]  # every labelled visit, with what a unit that never saw it would say
    audit: Audit
    crops: bool
    guesses: list[Guess]  # for the animals that had no label
    proofs: tuple[Path, Path] | None  # their page and their listing


def make_bundle(
    bursts: Sequence[Burst],
    out: Path,
    encoder: str | Path,
    detector: str,
    *,
    classes: list[str] | None = None,
    site_species: Sequence[str] = (),
    score: ScoreName = "published",
    rate: float = 0.05,
    backend: BackendName = "auto",
) -> Report:
    """With `classes`, `encoder` is the file of the user's own model, and its head is kept."""
    require_replaceable(out)
    visits_needed(rate)
    audit = Audit()
    bursts = in_order_of_time(audit.drop_duplicates(bursts))
    if bursts and not site_species:  # fail before the slow part
        _species_of([burst[0].label or "" for burst in bursts], classes, audit)
    bursts = [burst for burst in bursts if burst[0].label not in audit.too_rare]

    model = prepare_model(encoder, detector, classes)
    site = prepare_site_list(list(site_species)) if site_species else None
    if classes:
        model = _as_its_head_prefers(model, bursts, backend)
    encoded = encode_bursts(model, bursts, backend, () if classes else colour_sample(bursts)) if bursts else []
    audit.note_unused(encoded)
    guesses, proofs = [], None
    if site and not all(visit.label for visit in encoded):
        guesses = name_visits(Namer(site), [visit for visit in encoded if visit.example and not visit.label])
        named = {guess.visit.burst[0].path: guess.visit for guess in guesses}
        encoded = [named.get(visit.burst[0].path, visit) for visit in encoded]
        proofs = write_proofs(out, encoded, guesses)

    labels = [visit.label for visit in encoded if visit.example]
    names = _species_of(labels, classes, audit) if bursts and not site else list(audit.species_among(labels))
    encoded = [visit for visit in encoded if visit.notes.usable and visit.label not in ("", *audit.too_rare)]
    examples = [visit.example for visit in encoded if visit.example]
    if classes:
        _require_better_than_chance(examples, names)

    teaching = capped(examples)
    model = replace(model, whitening=fit_whitening(teaching, model.width))
    calibration = calibrate_species(examples, names, model, score, rate)
    verdicts = dict(zip(examples, calibration.held_out, strict=True))
    held_out = [(visit, visit.verdict(verdicts.__getitem__)) for visit in encoded]
    audit.note_doubts(held_out)
    save_bundle(out, model, calibration.species, pack(teaching), site)
    return Report(calibration, held_out, audit, model.settings.crops, guesses, proofs)


def _as_its_head_prefers(model: Model, bursts: Sequence[Burst], backend: BackendName) -> Model:
    """A head that was trained on whole frames may fail on crops, and the other way round."""
    if not model.detector:
        return model
    names = [name for name in model.classes or () if name not in NOT_SPECIES]
    animals = [burst for burst in bursts if burst[0].label in names]
    sample = animals[:: len(animals) // (CROP_TRIAL_VISITS + 1) + 1]

    def accuracy(choice: Model) -> float:
        return _own_accuracy(
            [visit.example for visit in encode_bursts(choice, sample, backend) if visit.example], names
        )

    return max((model, replace(model, settings=model.settings.model_copy(update={"crops": False}))), key=accuracy)


def _species_of(labels: list[str], classes: list[str] | None, audit: Audit) -> list[str]:
    if not classes:
        if names := list(audit.species_among(labels)):
            return names
        raise WildsignError(
            f"No species has {LEAST_VISITS} visits that show it: add photos, or give none and teach at the station."
        )
    counts = Counter(labels)
    for name in sorted(counts.keys() - {*classes, *NOT_SPECIES}):
        raise WildsignError(f"The photos have a label {name} that the model lacks: remove them, or rename it.")
    names = [name for name in classes if name not in NOT_SPECIES]
    for name in sorted({*classes} - counts.keys()) + [name for name in names if counts[name] < LEAST_VISITS]:
        raise WildsignError(f"The model has a class {name} that the photos lack, or show once: add photos of it.")
    if len(names) < 2:
        raise WildsignError("The model's head has fewer than two species to compare: train it with more.")
    return names


def _own_accuracy(examples: Sequence[Example], names: list[str]) -> float:
    """Of the user's own head, with species weighted alike."""
    right = defaultdict(list)
    for one in examples:
        if one.seen.logits is not None and one.label in names:
            right[one.label].append(names[one.seen.logits.argmax()] == one.label)
    return float(sum(map(np.mean, right.values())) / len(names))


def _require_better_than_chance(examples: Sequence[Example], names: list[str]) -> None:
    accuracy, chance = _own_accuracy(examples, names), 1 / len(names)
    if accuracy < chance + (1 - chance) / 5:
        raise WildsignError(
            f"The model names {accuracy:.0%} of these visits rightly, and chance is {chance:.0%}: "
            "check the class order and the preprocessing (size, mean, std, bgr) given to export_model."
        )
