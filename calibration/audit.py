"""What is amiss in a set of training photos."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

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
        visits = Counter(label for label in sorted(labels) if label not in NOT_SPECIES)
        self.too_rare |= {name: count for name, count in visits.items() if count < LEAST_VISITS}
        return Counter({name: count for name, count in visits.items() if name not in self.too_rare})

    def note_doubts(self, photos: Sequence[Photo], held_out: Sequence[Verdict]) -> None:
        calls = [verdict.species or verdict.outcome for verdict in held_out]
        visits = Counter(photo.label for photo in photos)
        right = Counter(called for photo, called in zip(photos, calls, strict=True) if called == photo.label)
        for photo, verdict, called in zip(photos, held_out, calls, strict=True):
            if right[photo.label or ""] <= visits[photo.label] / 2:
                continue  # where most of a label is misjudged, the fit is in doubt and not the label
            sure = verdict.outcome != "known" or (verdict.typicality or 0) >= DOUBT_TYPICALITY
            if called not in (photo.label, "unknown") and sure:
                self.doubtful.append((photo.name, photo.label or "", called))
