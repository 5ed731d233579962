"""What is amiss in a set of training photos."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from calibration.encoding import Encoded
from calibration.threshold import LEAST_VISITS
from wildsign.labels import NOT_SPECIES
from wildsign.photos import Burst, Photo
from wildsign.species import Verdict
from wildsign.storage import sha256_of

THIN_VISITS = 10
DOUBT_TYPICALITY = 0.05  # a visit this typical of another species is probably of that species


@dataclass
class Audit:
    damaged: dict[str, str] = field(default_factory=dict)
    duplicates: list[tuple[str, str]] = field(default_factory=list)  # a copy, and the photo that it repeats
    too_rare: dict[str, int] = field(default_factory=dict)  # species left out, with their visits
    missed: list[tuple[str, str]] = field(default_factory=list)  # a photo in which no animal was found, and its label
    doubtful: list[tuple[str, str, str]] = field(default_factory=list)  # a photo, its label, what it looks like

    def drop_duplicates(self, bursts: Sequence[Burst]) -> list[Burst]:
        """A copy in another visit would let the head be tested on what it was trained on."""
        by_size = defaultdict(list)
        for burst in bursts:
            for photo in burst:
                with suppress(OSError):
                    by_size[photo.path.stat().st_size].append(photo)
        dropped: set[Photo] = set()
        for alike in (photos for size, photos in by_size.items() if size and len(photos) > 1):
            first: dict[str, Photo] = {}
            for photo in alike:
                with suppress(OSError):
                    if (original := first.setdefault(sha256_of(photo.path), photo)) is not photo:
                        self.duplicates.append((photo.name, original.name))
                        dropped |= {photo} if photo.label == original.label else {photo, original}
        kept = (tuple(photo for photo in burst if photo not in dropped) for burst in bursts)
        return [burst for burst in kept if burst]

    def species_among(self, labels: Sequence[str]) -> Counter[str]:
        """The visits of each species that has enough to be learnt."""
        visits = Counter(label for label in sorted(labels) if label not in ("", *NOT_SPECIES))
        self.too_rare |= {name: count for name, count in visits.items() if count < LEAST_VISITS}
        return Counter({name: count for name, count in visits.items() if name not in self.too_rare})

    def note_unused(self, visits: Sequence[Encoded]) -> None:
        self.damaged = {name: cause for visit in visits for name, cause in visit.damaged.items()}
        without = (visit for visit in visits if visit.notes.usable and not visit.example)
        self.missed = [(visit.burst[0].name, visit.label) for visit in without if visit.label not in ("", *NOT_SPECIES)]

    def note_doubts(self, held_out: Sequence[tuple[Encoded, Verdict]]) -> None:
        visits = Counter(visit.label for visit, _ in held_out)
        right = Counter(
            visit.label for visit, verdict in held_out if (verdict.species or verdict.outcome) == visit.label
        )
        for visit, verdict in held_out:
            # Where most of a label is misjudged, the fit is in doubt and not the label.
            trusted = right[visit.label] > visits[visit.label] / 2 and (verdict.typicality or 0) >= DOUBT_TYPICALITY
            if trusted and verdict.species and verdict.species != visit.label:
                self.doubtful.append((visit.best.name, visit.label, verdict.species))
