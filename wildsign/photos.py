"""Photos, and how they group into bursts."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from wildsign.images import exif_time

BURST_GAP = timedelta(seconds=60)  # as in MegaDetector


class Box(NamedTuple):
    """Shares of the frame, from its top left."""

    x: float
    y: float
    width: float
    height: float

    @classmethod
    def listed(cls, values: Iterable[float | str]) -> "Box":
        """From a user's file."""
        box = cls(*map(float, values))
        if not all(-1 <= side <= 2 for side in box):
            raise ValueError(f"the box {[*box]} does not lie in its photo")
        return box

    @property
    def area(self) -> float:
        return self.width * self.height

    def overlap(self, other: "Box") -> float:
        """The share of the smaller box that lies in both."""
        return self._shared(other) / max(min(self.area, other.area), 1e-9)

    def iou(self, other: "Box") -> float:
        """Intersection over union."""
        shared = self._shared(other)
        return shared / max(self.area + other.area - shared, 1e-9)

    def placed_in(self, region: "Box") -> "Box":
        """From shares of `region` to shares of the frame."""
        x, y = region.x + self.x * region.width, region.y + self.y * region.height
        return Box(x, y, self.width * region.width, self.height * region.height)

    def within(self, region: "Box") -> "Box":
        """From shares of the frame to shares of `region`, less what lies outside it."""
        left, right = (min(max((x - region.x) / region.width, 0), 1) for x in (self.x, self.x + self.width))
        top, bottom = (min(max((y - region.y) / region.height, 0), 1) for y in (self.y, self.y + self.height))
        return Box(left, top, right - left, bottom - top)

    def rounded(self, digits: int) -> "Box":
        return Box(*(round(side, digits) for side in self))

    @classmethod
    def around(cls, boxes: Iterable["Box"]) -> "Box":
        lefts, tops, rights, bottoms = zip(
            *((x, y, x + width, y + height) for x, y, width, height in boxes), strict=True
        )
        return cls(min(lefts), min(tops), max(rights) - min(lefts), max(bottoms) - min(tops))

    def _shared(self, other: "Box") -> float:
        across = min(self.x + self.width, other.x + other.width) - max(self.x, other.x)
        down = min(self.y + self.height, other.y + other.height) - max(self.y, other.y)
        return max(across, 0) * max(down, 0)


@dataclass(frozen=True, slots=True)
class Photo:
    path: Path
    name: str  # as the user's listing spells it
    label: str | None = None
    site: str = ""
    sequence: str = ""
    time: datetime | None = None
    box: Box | None = None

    @property
    def camera(self) -> str:
        return self.site or str(self.path.parent)


Burst = tuple[Photo, ...]


def group_bursts(photos: Iterable[Photo]) -> list[Burst]:
    """Group by `sequence`, else by time within a camera's folder. A photo with neither stands alone."""
    sequences: dict[object, list[Photo]] = defaultdict(list)
    timed: dict[str, list[tuple[datetime, Photo]]] = defaultdict(list)
    position: dict[str, int] = {}
    for photo in photos:
        position.setdefault(photo.name, len(position))
        if photo.time is None:
            photo = replace(photo, time=exif_time(photo.path))
        if photo.sequence:
            sequences[photo.site, photo.sequence].append(photo)
        elif photo.time:
            timed[photo.camera].append((photo.time.replace(tzinfo=None), photo))
        else:
            sequences[photo.name].append(photo)

    bursts = list(sequences.values())
    for roll in timed.values():
        previous = None
        for time, photo in sorted(roll, key=lambda entry: entry[0]):
            if previous is None or time - previous > BURST_GAP:
                bursts.append([])
            bursts[-1].append(photo)
            previous = time
    return sorted(map(tuple, bursts), key=lambda burst: position[burst[0].name])


def in_order_of_time(bursts: Iterable[Burst]) -> list[Burst]:
    """Cameras number their files, so names stand in where times are missing."""

    def moment(burst: Burst) -> tuple[str, str]:
        return f"{burst[0].time or ''}", burst[0].path.name

    return sorted(bursts, key=moment)
