"""What a model named, for a person to check: a page of pictures, and a listing to correct."""

import base64
import os
from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from pathlib import Path

import jinja2

from calibration.encoding import Encoded
from calibration.names.naming import Guess
from wildsign.labels import EMPTY
from wildsign.spreadsheet import SafeWriter
from wildsign.storage import staged, write_atomically

MAX_PICTURES = 3000  # the page would pass 50 MB
UNSURE, UNLISTED = "Not sure, so left out", "Fit no name on the list, so left out"


def write_proofs(bundle: Path, visits: Sequence[Encoded], guesses: Sequence[Guess]) -> tuple[Path, Path]:
    """Beside the bundle, and never over a listing that someone may have corrected."""
    stems = (bundle.absolute().with_name(f"{bundle.absolute().name}-labels{f'-{n}' * (n > 1)}") for n in count(1))
    page, listing = next(
        pair for stem in stems if not any(map(Path.exists, pair := (Path(f"{stem}.html"), Path(f"{stem}.csv"))))
    )
    numbers = {visit.burst[0].path: number for number, visit in enumerate(visits, 1)}
    _write_listing(listing, visits, {guess.visit.burst[0].path: guess.names for guess in guesses})
    groups = defaultdict(list)
    shown = [guess for guess in guesses if guess.visit.notes.nobody]
    shown = shown[:: len(shown) // (MAX_PICTURES + 1) + 1]
    for guess in shown:
        picture = {"jpeg": base64.b64encode(guess.jpeg).decode(), "visit": numbers[guess.visit.burst[0].path]}
        groups[guess.visit.label or (UNSURE if guess.fits else UNLISTED)].append({**picture, "names": guess.names})
    text = (
        jinja2.Environment(loader=jinja2.PackageLoader("calibration.names"), autoescape=True)
        .get_template("proofs.html")
        .render(
            groups=sorted(groups.items(), key=lambda group: (group[0] in (UNSURE, UNLISTED), group[0])),
            listing=listing.name,
            hidden=len(guesses) - len(shown),
        )
    )
    write_atomically(page, text.encode(errors="backslashreplace"))
    return page, listing


def _write_listing(path: Path, visits: Sequence[Encoded], names: dict[Path, list[str]]) -> None:
    with staged(path) as scratch, scratch.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        writer = SafeWriter(file, ["sequence", "file", "label", "labelled_by", "guesses", "site", "time"])
        for number, visit in enumerate(visits, 1):
            first, notes = visit.burst[0], visit.notes
            found = next(iter(notes.others), EMPTY) if notes.usable and not visit.example else ""
            by = "model" if first.model_labelled or (found and not visit.label) else ""
            for photo in visit.burst:
                name = f"./{os.path.relpath(photo.path.resolve(), path.parent.resolve())}"  # no formula begins so
                time = "" if photo.timed_by_file or not photo.time else photo.time.isoformat()
                guesses = ", ".join(names.get(first.path, ()))
                writer.write([number, name, visit.label or found, by, guesses, photo.site, time])
