"""Labelled photos to a bundle."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from calibration.audit import Audit
from calibration.encoding import colour_sample, encode_bursts
from calibration.examples import Example, capped, pack
from calibration.fitting import fit_whitening
from calibration.models import prepare_model
from calibration.threshold import Calibration, calibrate_species, require_enough
from edge.backends import BackendName
from wildsign.agreement import ScoreName
from wildsign.bundle import require_replaceable, save_bundle
from wildsign.errors import WildsignError
from wildsign.labels import NOT_SPECIES
from wildsign.photos import Burst


def make_bundle(
    bursts: Sequence[Burst],
    out: Path,
    encoder: str | Path,
    *,
    classes: list[str] | None = None,
    score: ScoreName = "whitened",
    rate: float = 0.05,
    backend: BackendName = "auto",
) -> tuple[Calibration, Audit]:
    """With `classes`, `encoder` is the file of the user's own model, and its head is kept."""
    require_replaceable(out)
    audit = Audit()
    bursts = audit.drop_duplicates(bursts)
    _species_of([burst[0].label or "" for burst in bursts], classes, audit, rate)  # fail before the slow part
    bursts = [burst for burst in bursts if burst[0].label not in audit.too_rare]

    model = prepare_model(encoder, bursts, classes)
    encoded = encode_bursts(model, bursts, backend, colour_sample(bursts))
    audit.damaged = {name: cause for visit in encoded for name, cause in visit.damaged.items()}
    names = _species_of([visit.example.label for visit in encoded if visit.example], classes, audit, rate)
    usable = [
        (one.example, one.burst[one.best]) for one in encoded if one.example and one.example.label not in audit.too_rare
    ]
    examples = [example for example, _ in usable]
    if classes:
        _require_better_than_chance(examples, names)

    teaching = capped(examples)
    model = replace(model, whitening=fit_whitening(teaching))
    calibration = calibrate_species(examples, names, model, score, rate)
    audit.note_doubts([photo for _, photo in usable], calibration.held_out)
    save_bundle(out, model, calibration.species, pack(teaching))
    return calibration, audit


def _species_of(labels: list[str], classes: list[str] | None, audit: Audit, rate: float) -> list[str]:
    visits = audit.species_among(labels)
    if classes:
        counts = Counter(labels)
        for name in sorted(counts.keys() - {*classes, *NOT_SPECIES}):
            raise WildsignError(f"The photos have a label {name} that the model lacks: remove them, or rename it.")
        for name in sorted({*classes} - counts.keys()):
            raise WildsignError(f"The model has a class {name} that the photos lack: add photos of it.")
        visits = Counter({name: counts[name] for name in classes if name not in NOT_SPECIES})
    require_enough(visits, rate)
    return list(visits)


def _require_better_than_chance(examples: Sequence[Example], names: list[str]) -> None:
    def accuracy_on(name: str) -> float:
        logits = [one.seen.logits for one in examples if one.label == name and one.seen.logits is not None]
        return float(np.mean(np.argmax(logits, axis=1) == names.index(name)))

    accuracy, chance = np.mean([accuracy_on(name) for name in names]), 1 / len(names)
    if accuracy < chance + (1 - chance) / 5:
        raise WildsignError(
            f"The model names {accuracy:.0%} of these visits rightly, and chance is {chance:.0%}: "
            "check the class order and the preprocessing (size, mean, std, bgr) given to export_model."
        )
