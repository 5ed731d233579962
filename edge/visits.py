"""A visit: one animal's stay before the camera, and what was decided about it."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from wildsign.images import Pixels
from wildsign.model import Features
from wildsign.photos import Box
from wildsign.species import Verdict


@dataclass(frozen=True, eq=False)
class Visit:
    verdict: Verdict
    id: str = ""  # on video; a later revision replaces an earlier one
    revision: int = 0
    files: list[str] = field(default_factory=list)
    damaged: dict[str, str] = field(default_factory=dict)  # file to cause
    camera: str = ""
    time: datetime | None = None  # from the photos
    start: float | None = None  # seconds on the video's clock
    duration: float = 0
    features: Features | None = None
    frame: Pixels | None = None  # the best one, once the visit is decided
    source: Path | None = None  # the file of that frame
    box: Box | None = None
    boxes: dict[str, Box] = field(default_factory=dict)  # what moved, in each photo where something did

    def as_json(self) -> dict[str, Any]:
        verdict = self.verdict
        result = {
            "files": self.files,
            "outcome": verdict.outcome,
            "species": verdict.species,
            "nearest": verdict.nearest,
            "score": verdict.score,
            "typicality": verdict.typicality,
        }
        timing = {} if self.start is None else {"start": round(self.start, 2), "duration": round(self.duration, 2)}
        return {**result, **timing, **({"damaged": self.damaged} if self.damaged else {})}
