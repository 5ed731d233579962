"""A camera's files, and boxes in them."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

PHOTO_SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".tif", ".tiff", ".bmp", ".webp", ".heic", ".heif"}
CLIP_SUFFIXES = {
    ".avi",
    ".mp4",
    ".m4v",
    ".mov",
    ".asf",
    ".wmv",
    ".mkv",
    ".webm",
    ".mpg",
    ".mpeg",
    ".mts",
    ".ts",
    ".3gp",
}
_EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001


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

    def scaled(self, factor: float) -> "Box":
        """About its centre."""
        margin = (factor - 1) / 2
        return Box(
            self.x - margin * self.width, self.y - margin * self.height, factor * self.width, factor * self.height
        )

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
    """One of a camera's files. It may also be a clip, or something that cannot be read."""

    path: Path
    name: str  # as the user's listing spells it
    label: str | None = None
    site: str = ""  # calibration holds out whole sites
    sequence: str = ""
    time: datetime | None = None  # it has no zone unless the camera recorded one
    box: Box | None = None
    camera: str = ""
    is_clip: bool = False
    timed_by_file: bool = False  # the camera recorded no time, so `time` is when the file was written
    follows_photos: bool = False  # such a clip, which takes the time of the photo just before it instead
    problem: str = ""  # why it will not be opened
    model_labelled: bool = False  # no person has checked its label

    @property
    def moment(self) -> float:
        """Seconds, for comparing it with its camera's other files."""
        return (self.time.replace(tzinfo=None) - _EPOCH).total_seconds() if self.time else 0


Burst = tuple[Photo, ...]


def in_order_of_time(bursts: Iterable[Burst]) -> list[Burst]:
    """Cameras number their files, so names stand in where times are missing."""

    def moment(burst: Burst) -> tuple[float, str]:
        return 0 if burst[0].timed_by_file else burst[0].moment, burst[0].path.name

    return sorted(bursts, key=moment)
