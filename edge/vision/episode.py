"""An episode: a burst, a clip or a stretch of live video, as frames with times."""

from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

from edge.vision.thumbnails import Thumbnail
from wildsign.images import Pixels, read_image

USUAL_SIDE = 448  # pixels on the short side: enough for the detector, and for all but small crops
PAUSE_SECONDS = 5.0


@dataclass(eq=False)
class Frame:
    """It stays compressed until it is looked at, so that a long episode takes little memory."""

    time: float  # seconds on its source's clock
    source: Path | bytes  # a photo's file, or a JPEG of a video's frame
    thumbnail: Thumbnail
    name: str = ""  # of its file, as the user's listing spells it
    decoded: Pixels | None = None  # at USUAL_SIDE, or whole if it is smaller
    results: dict[object, Any] = field(default_factory=dict)  # a live episode is judged twice, and computed once

    @property
    def is_photo(self) -> bool:
        return isinstance(self.source, Path)

    def pixels(self, short_side: int = USUAL_SIDE) -> Pixels:
        if self.decoded is None:
            self.decoded = read_image(self.source, USUAL_SIDE)
        held = min(self.decoded.shape[:2])
        return self.decoded if held >= short_side or held < USUAL_SIDE else read_image(self.source, short_side)

    def content(self) -> bytes:
        return self.source if isinstance(self.source, bytes) else self.source.read_bytes()


@dataclass(frozen=True, eq=False)
class Episode:
    frames: list[Frame]  # in order of time
    one_moment: bool = False  # a lone photo or its copies, in which stillness says nothing
    early: bool = False  # the start of one that is still being recorded
    goes_on: bool = False  # cut for its length, so the next begins with its last frame

    def triggers(self) -> list["Episode"]:
        """Its photos, cut at each pause."""
        starts = [
            index
            for index, (before, after) in enumerate(pairwise(self.frames), 1)
            if after.is_photo and after.time - before.time > PAUSE_SECONDS
        ]
        return [Episode(self.frames[start:end]) for start, end in pairwise([0, *starts, len(self.frames)])]
