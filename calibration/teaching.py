"""Add examples to a bundle's teaching set, and fit its species set again. It needs no photos and no PyTorch."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from calibration.examples import Example, unpack
from calibration.threshold import Calibration, calibrate_species
from wildsign.bundle import Bundle
from wildsign.errors import WildsignError
from wildsign.labels import NOT_SPECIES

LEAST_NEW_VISITS = 3


@dataclass(frozen=True)
class Effect:
    """The share of a species' held-out visits that is named rightly, without and with a lesson."""

    species: str
    visits: int
    before: float | None
    after: float


def require_teachable(bundle: Bundle) -> None:
    if bundle.model.classes:
        raise WildsignError(
            "This bundle's head is part of your own ONNX model, so it cannot be refitted here: "
            "train it with the new species, then calibrate again."
        )


def teach(bundle: Bundle, new: Sequence[Example], earlier: Sequence[Example] = ()) -> tuple[Calibration, list[Effect]]:
    """`earlier` holds the examples of lessons since the bundle was made."""
    require_teachable(bundle)
    # The whitening is frozen in the model, so new crops must not shape the held-out fits either.
    old = [*unpack(bundle.teaching_content()), *earlier]
    examples = [*old, *(replace(example, seen=replace(example.seen, crops=None)) for example in new)]
    known = {example.label for example in old}
    for label, count in Counter(example.label for example in new).items():
        if label not in known and label not in NOT_SPECIES and count < LEAST_NEW_VISITS:
            raise WildsignError(f"A new species needs {LEAST_NEW_VISITS} visits, and {label} has {count}: add more.")

    rules = bundle.species.rules
    before, after = (
        calibrate_species(
            some,
            sorted({one.label for one in some} - {*NOT_SPECIES}),
            bundle.model,
            rules.score,
            rules.false_unknown_rate,
        )
        for some in (old, examples)
    )
    visits, was, now = Counter(one.label for one in examples), _named_rightly(before), _named_rightly(after)
    return after, [Effect(name, visits[name], was.get(name), now[name]) for name in after.species.rules.names]


def _named_rightly(calibration: Calibration) -> dict[str, float]:
    pairs = list(zip(calibration.examples, calibration.held_out, strict=True))
    visits = Counter(example.label for example, _ in pairs)
    right = Counter(example.label for example, verdict in pairs if verdict.species == example.label)
    return {label: right[label] / count for label, count in visits.items()}
