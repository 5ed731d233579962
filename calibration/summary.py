"""What calibration and teaching found, in a biologist's words."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from calibration.audit import THIN_VISITS, Audit
from calibration.calibrate import Report
from calibration.teaching import Effect
from calibration.threshold import LEAST_VISITS, estimate_catch_rate
from wildsign.errors import printable
from wildsign.labels import EMPTY
from wildsign.species import Rules
from wildsign.terminal import plain_console, table_of

_FOR_USERS = {
    "known_named_rightly": "Known species, named rightly",
    "known_named_wrongly": "Known species, named wrongly",
    "false_unknown_rate": "Known species, called unknown",
    "unknown_accuracy": "Other species, caught as unknown",
    "animals_called_empty": "Animals missed",
    "empties_that_alert": "Empties that alert",
}
_RANKING = {"auroc": "AUROC", "aupr": "AUPR", "fpr_at_95_tpr": "FPR at 95% TPR"}
_FOR_RESEARCH = {**_RANKING, "known_accuracy": "Known accuracy (before the threshold)", "macro_f1": "Macro F1"}


def print_calibration(report: Report) -> None:
    calibration = report.calibration
    console, rules = plain_console(), calibration.species.rules
    if report.proofs:
        named = sum(bool(guess.visit.label) for guess in report.guesses)
        console.print(
            f"A model named {named} of {len(report.guesses)} animal visits, and the rest are left out. "
            f"See them in {report.proofs[0]}, and correct them in {report.proofs[1]}.\n"
        )
    if not rules.names:
        console.print(f"{rules.not_promised} Name them at the station.")
        return
    results: dict[str, Counter[str]] = defaultdict(Counter)
    for visit, verdict in report.held_out:
        called = verdict.species or verdict.outcome
        column = "right" if called == visit.label else called if called in ("unknown", EMPTY) else "other"
        results[visit.label][column] += 1

    table = table_of("Label", "Visits", "Named rightly", "Called unknown", "Missed", "Mistaken")
    for label in sorted(results, key=lambda label: (label not in rules.names, label)):
        counts, total = results[label], results[label].total()
        shares = (f"{counts[key]} ({counts[key] / total:.0%})" for key in ("right", "unknown", EMPTY, "other"))
        table.add_row(label, str(total), *shares)
    unseen = "its site" if calibration.by_site else "its block of time"
    by_model = sum(one.source == "model" for one in calibration.examples)
    caveat = f". {by_model} are model-labelled, so this shows agreement with that model" if by_model else ""
    console.print(f"Each visit was judged by a fit that had not seen {unseen}{caveat}:")
    console.print(table)

    known = [one for one in calibration.examples if one.label in rules.names and one.source != "model"]
    scope = "other sites" if calibration.by_site else "cameras and seasons"
    lines = [
        rules.not_promised
        or f"Promise: at most {rules.false_unknown_rate * 100:g}% of visits by these species, taken together, will be "
        f"called unknown. It rests on {len(known)} visits, and holds for {scope} like these."
    ]
    if not any(one.seen.infrared for one in known):
        lines.append("No labelled visit is in infrared. Until some are, the threshold for it is a cautious guess.")
    if (caught := estimate_catch_rate(calibration)) is None:
        lines.append("How many unknown animals it will catch cannot be estimated from fewer than three species.")
    else:
        lines.append(f"It should catch about {caught:.0%} of visits by other species (each was held out in turn).")
    if thin := [name for name in rules.names if results[name].total() < THIN_VISITS]:
        lines.append(f"Thin, with fewer than {THIN_VISITS} visits: {', '.join(thin)}. More of these will help most.")
    if not report.crops:
        lines.append("Your head does better on whole frames than on crops, so units will show it whole frames.")
    console.print("\n".join(lines))


def print_audit(audit: Audit) -> None:
    console = plain_console()
    sections = {
        f"Left out, with fewer than {LEAST_VISITS} visits": list(audit.too_rare),
        "Could not be used": [f"{name}: {cause}" for name, cause in audit.damaged.items()],
        "No animal was found, so these teach nothing": [f"{name}, labelled {label}" for name, label in audit.missed],
        "Duplicates, counted once (or not at all, if their labels differ)": [
            f"{copy} repeats {original}" for copy, original in audit.duplicates
        ],
        "Labels to check": [
            f"{name} is labelled {label} but looks like {called}" for name, label, called in audit.doubtful
        ],
    }
    for title, lines in sections.items():
        if lines:
            console.print("\n  ".join([f"{title}:", *map(printable, lines)]) + "\n")


def print_effects(effects: Sequence[Effect], rules: Rules) -> None:
    console, table = plain_console(), table_of("Label", "Named rightly before", "After")
    for effect in effects:
        table.add_row(effect.label, *("{} of {}".format(*one) if one else "-" for one in (effect.before, effect.after)))
    console.print(table)
    if fallen := [effect.label for effect in effects if effect.fell]:
        console.print(f"Warning: {', '.join(fallen)} will be named rightly less often. Check the new labels.")
    if rules.not_promised:
        console.print(rules.not_promised)


def evaluation_tables(figures: dict[str, Any]) -> dict[str, list[list[str]]]:
    """Each table by its title, as a header and rows of text."""

    def cell(figure: dict[str, float] | None) -> str:
        return "{:.1f} ({:.0f}-{:.0f})".format(*(100 * value for value in figure.values())) if figure else "-"

    views = [figures[view] for view in ("per_visit", "per_photo", "day", "night")]
    header = ["", "Per visit", "Per crop", "Day (colour)", "Night (infrared)"]
    titles = {**_FOR_USERS}
    titles["false_unknown_rate"] += f" ({100 * figures['promised_false_unknown_rate']:g} promised)"
    return {
        "This bundle, in percent with 95% intervals": [
            header,
            *([title, *(cell(view[key]) for view in views)] for key, title in titles.items()),
            ["Count", *(str(view["count"]) for view in views)],
        ],
        "Each label, per visit": [
            ["Label", "Should be", "Visits", "Right", "Called"],
            *(
                [
                    label,
                    one["should_be"],
                    str(one["count"]),
                    cell(one["right"]),
                    ", ".join(f"{name} {count}" for name, count in one["called"].items()),
                ]
                for label, one in figures["labels"].items()
            ),
        ],
        "Open-set measures, in which a missed animal ranks worst": [
            header,
            *([title, *(cell(view[key]) for view in views)] for key, title in _FOR_RESEARCH.items()),
        ],
        "Each score on the same features, per visit": [
            ["Score", *_RANKING.values()],
            *([name, *(cell(score[key]) for key in _RANKING)] for name, score in figures["scores"].items()),
        ],
    }


def print_evaluation(figures: dict[str, Any]) -> None:
    console = plain_console()
    for title, (header, *rows) in evaluation_tables(figures).items():
        table = table_of(*header)
        for row in rows:
            table.add_row(*row)
        console.print(f"{title}:")
        console.print(table)
