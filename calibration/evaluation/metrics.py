"""Open-set measures. docs/method.md defines each. One that cannot be computed is None."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import auc, average_precision_score, roc_curve

from wildsign.agreement import Floats
from wildsign.labels import EMPTY, NOT_SPECIES
from wildsign.species import Verdict

RESAMPLINGS = 200

Measures = dict[str, float | None]


@dataclass(frozen=True)
class Results:
    """A row for each visit, or for each photo."""

    visit: NDArray[np.int_]
    label: NDArray[np.str_]
    truth: NDArray[np.str_]  # the label, or "unknown" for a species outside the bundle
    called: NDArray[np.str_]  # the species, or else the outcome
    nearest: NDArray[np.str_]
    scores: dict[str, Floats]  # ours first; NaN where no animal was found

    @classmethod
    def of(
        cls,
        visit: Sequence[int],
        labels: Sequence[str],
        verdicts: Sequence[Verdict],
        names: Sequence[str],
        scores: dict[str, Floats],
    ) -> "Results":
        return cls(
            np.array(visit),
            np.array(labels),
            np.array([label if label in names or label in NOT_SPECIES else "unknown" for label in labels]),
            np.array([verdict.species or verdict.outcome for verdict in verdicts]),
            np.array([verdict.nearest or "" for verdict in verdicts]),
            scores,
        )

    @property
    def stranger(self) -> NDArray[np.bool_]:
        return np.asarray(self.truth == "unknown")

    @property
    def animal(self) -> NDArray[np.bool_]:
        return ~np.isin(self.truth, NOT_SPECIES)

    def ranked(self, name: str) -> Floats:
        """A score, with a missed animal at whichever end is wrong for it."""
        score = self.scores[name]
        return np.where(np.isnan(score), np.where(self.stranger, 1e300, -1e300), score)


def separation(results: Results, name: str, weights: Floats) -> Measures:
    rows = results.animal & (weights > 0)
    known, score = ~results.stranger[rows], results.ranked(name)[rows]
    if known.all() or not known.any():
        return {"auroc": None, "aupr": None, "fpr_at_95_tpr": None}
    false_rate, true_rate, _ = roc_curve(known, score, sample_weight=weights[rows], drop_intermediate=False)
    return {
        "auroc": float(auc(false_rate, true_rate)),
        "aupr": float(average_precision_score(~known, -score, sample_weight=weights[rows])),
        "fpr_at_95_tpr": float(false_rate[np.searchsorted(true_rate, 0.95 - 1e-9)]),
    }


def decisions(results: Results, weights: Floats) -> Measures:
    def share(hits: NDArray[np.bool_], among: NDArray[np.bool_]) -> float | None:
        return float(weights[hits & among].sum() / total) if (total := weights[among].sum()) else None

    truth, called, animal, stranger = results.truth, results.called, results.animal, results.stranger
    known, seen = animal & ~stranger, ~np.isin(called, [*NOT_SPECIES, "unusable"])
    f1 = [
        2
        * weights[(truth == name) & (called == name)].sum()
        / (weights[truth == name].sum() + weights[called == name].sum())
        for name in np.unique(truth[animal & (weights > 0)])
    ]
    return {
        "known_accuracy": share(seen & (results.nearest == truth), known),
        "known_named_rightly": share(called == truth, known),
        "known_named_wrongly": share(seen & (called != truth) & (called != "unknown"), known),
        "false_unknown_rate": share(called == "unknown", known),
        "unknown_accuracy": share(called == "unknown", stranger),
        "macro_f1": float(np.mean(f1)) if f1 else None,
        "animals_called_empty": share(~seen, animal),
        "empties_that_alert": share(called != EMPTY, truth == EMPTY),
    }


def with_intervals(
    measure: Callable[[Floats], Measures], visit: NDArray[np.int_], chosen: NDArray[np.bool_]
) -> dict[str, Any]:
    """Each measure over the `chosen` rows, with a 95% interval from resampling whole visits."""
    visits, position = np.unique(visit[chosen], return_inverse=True)
    random, samples = np.random.default_rng(0), []
    for _ in range(RESAMPLINGS if len(visits) else 0):
        weights = np.zeros(len(visit))
        weights[chosen] = np.bincount(random.integers(len(visits), size=len(visits)), minlength=len(visits))[position]
        samples.append(measure(weights))
    figures: dict[str, Any] = {}
    for name, value in measure(chosen.astype(np.float64)).items():
        spread = [sample[name] for sample in samples if sample[name] is not None]
        low, high = np.percentile(np.array(spread or [0]), (2.5, 97.5)).tolist()
        figures[name] = None if value is None else {"value": value, "low": low, "high": high}
    return figures
