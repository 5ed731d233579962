"""Names of species, and the labels that are not species."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from wildsign.errors import WildsignError

EMPTY, PERSON, VEHICLE = "empty", "person", "vehicle"
NOT_SPECIES = (EMPTY, PERSON, VEHICLE)
UNIDENTIFIED = "unidentified"  # a person's word for an animal that nobody can name
UNTAUGHT = (UNIDENTIFIED, "unknown", "unusable")  # labels that teach nothing
MAX_NAME_BYTES = 64  # an alert carries two names and must fit in 600 bytes

_SYNONYMS = {"blank": EMPTY, "nothing": EMPTY, "human": PERSON, "homo sapiens": PERSON, "people": PERSON}
# These say that nobody could tell, so they must never become a species called "unknown".
_UNLABELLED = {"", "unknown", UNIDENTIFIED, "unclassified", "unusable", "na", "n/a"}


def label_key(label: str) -> str:
    """What "Red Fox", "red_fox" and "red  fox" have in common."""
    key = re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", label).casefold()).strip(" .")
    return _SYNONYMS.get(key, key)


def spellings(labels: Iterable[str], settled: Iterable[str] = ()) -> dict[str, str | None]:
    """Map each label to one spelling: a `settled` one, else its commonest. None means unlabelled."""
    counts = Counter(labels)
    chosen = {label_key(name): name for name in (*settled, *NOT_SPECIES)}
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        chosen.setdefault(label_key(label), unicodedata.normalize("NFC", " ".join(label.split())))
    return {label: None if label_key(label) in _UNLABELLED else chosen[label_key(label)] for label in counts}


def checked_name(name: str) -> str:
    if not name.isprintable() or len(name.encode()) + name.count('"') + name.count("\\") > MAX_NAME_BYTES:
        raise WildsignError(f"The label {name[:80]!r} is not plain text of at most {MAX_NAME_BYTES} bytes: rename it.")
    return name
