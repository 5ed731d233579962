"""An evaluation as one HTML file that needs nothing else."""

import base64
import io
from pathlib import Path

import jinja2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from calibration.evaluation.figures import Evaluation
from calibration.evaluation.metrics import Results
from calibration.summary import evaluation_tables
from wildsign.images import to_jpeg
from wildsign.labels import PERSON, VEHICLE
from wildsign.storage import write_atomically

MISTAKES_SHOWN = 24


def write_page(evaluation: Evaluation, path: Path) -> None:
    results = evaluation.results
    truths = sorted(set(results.truth.tolist()))
    calls = sorted({*truths, *results.called.tolist()})
    templates = jinja2.Environment(loader=jinja2.PackageLoader("calibration.evaluation"), autoescape=True)
    page = templates.get_template("evaluation.html").render(
        tables=evaluation_tables(evaluation.figures),
        charts=base64.b64encode(_charts(evaluation)).decode(),
        calls=calls,
        confusion={
            truth: [int(((results.truth == truth) & (results.called == call)).sum()) for call in calls]
            for truth in truths
        },
        mistakes=[_mistake(evaluation, row) for row in _worst_rows(evaluation)],
    )
    write_atomically(path, page.encode(errors="backslashreplace"))


def _charts(evaluation: Evaluation) -> bytes:
    results, rules = evaluation.results, evaluation.species.rules
    figure = Figure((11, 4.5), layout="constrained")
    curves, histogram = figure.subplots(1, 2)
    groups = {"known": results.animal & ~results.stranger, "unknown": results.stranger}
    if all(rows.any() for rows in groups.values()):
        _draw_curves(curves, results)
    curves.set(title="ROC curves", xlabel="Unknown visits taken for known", ylabel="Known visits taken for known")

    score, threshold, axis = next(iter(results.scores.values())), rules.threshold, "Score"
    if rules.score_in_use == "published":  # it spans many orders of magnitude
        score, threshold, axis = (
            np.log10(np.maximum(score, 1e-16)),
            np.log10(max(threshold, 1e-16)),
            "log10 of the score",
        )
    readable = ~np.isnan(score)
    for name, rows in groups.items():
        histogram.hist(score[rows & readable], np.histogram_bin_edges(score[readable], 30), alpha=0.6, label=name)
    histogram.axvline(threshold, color="black", linestyle="--", label="threshold")
    histogram.set(title="Scores", xlabel=axis, ylabel="Visits")
    histogram.legend()
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=130)
    return image.getvalue()


def _draw_curves(axes: Axes, results: Results) -> None:
    for rank, name in enumerate(results.scores):
        false_rate, true_rate, _ = roc_curve(~results.stranger[results.animal], results.ranked(name)[results.animal])
        axes.plot(false_rate, true_rate, label=name, linewidth=1 if rank else 2.5, zorder=-rank)
    axes.legend(fontsize=8, loc="lower right")


def _worst_rows(evaluation: Evaluation) -> list[int]:
    """Missed animals, and the wrong verdicts that lay furthest from the threshold. None may show a person."""
    results = evaluation.results
    score = next(iter(results.scores.values()))
    showable = np.array([visit.notes.nobody for visit in evaluation.visits]) & ~np.isin(
        results.truth, (PERSON, VEHICLE)
    )
    wrong = (results.called != results.truth) & showable
    missed, misjudged = np.flatnonzero(wrong & np.isnan(score)), np.flatnonzero(wrong & ~np.isnan(score))
    ranks = np.searchsorted(np.sort(score), [evaluation.species.rules.threshold, *score[misjudged]])
    worst = [*missed[: MISTAKES_SHOWN // 2], *misjudged[np.argsort(-abs(ranks[1:] - ranks[0]))]]
    return [int(row) for row in worst[:MISTAKES_SHOWN]]


def _mistake(evaluation: Evaluation, row: int) -> dict[str, str]:
    visit = evaluation.visits[row]
    return {
        "picture": base64.b64encode(to_jpeg(visit.pictures()[0])).decode(),
        "file": visit.best.name,
        "label": evaluation.results.label[row],
        "called": evaluation.results.called[row],
    }
