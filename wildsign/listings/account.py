"""What became of every file."""

from collections import Counter
from collections.abc import Mapping

from wildsign.listings.folder import LEFT_OUT
from wildsign.photos import Burst, Photo

BLIND = "the lens shows nothing"


def fate_of(photo: Photo, cause: str | None) -> str:
    if cause is None:
        return "clips" if photo.is_clip else "photos"
    return {BLIND: "blank", LEFT_OUT: "left out"}.get(cause, "unreadable")


class Account:
    def __init__(self) -> None:
        self._fates: Counter[str] = Counter()
        self._cameras: set[str] = set()

    def add(self, burst: Burst, damaged: Mapping[str, str]) -> None:
        self._fates.update(fate_of(photo, damaged.get(photo.name)) for photo in burst)
        self._cameras.update(photo.camera for photo in burst)

    def __str__(self) -> str:
        def counted(count: int, plural: str) -> str:
            return f"{count} {plural[:-1] if count == 1 else plural}"

        fates = self._fates
        judged = f"{counted(fates['photos'], 'photos')} and {counted(fates['clips'], 'clips')}"
        others = [f"{fates[fate]} {fate}" for fate in ("unreadable", "blank", "left out") if fates[fate]]
        return "; ".join([f"{judged} from {counted(len(self._cameras), 'cameras')}", *others]) + "."
