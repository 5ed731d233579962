"""A visit: one kind of subject's stay before the camera, and what was decided about it."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from edge.vision.episode import Frame
from edge.vision.tracks import Track
from wildsign.appearance import Appearance
from wildsign.photos import Box
from wildsign.species import Verdict

Boxes = dict[Box, float]  # each with the detector's confidence


@dataclass(frozen=True, eq=False)
class Visit:
    verdict: Verdict
    id: str = ""  # a later revision replaces an earlier one
    revision: int = 0
    count: int = 0  # the most in any one frame
    rule: str = ""  # why the subject is believed to be there
    nobody: bool = False  # the detector found no person or vehicle in the episode of `frame`
    files: list[str] = field(default_factory=list)
    damaged: dict[str, str] = field(default_factory=dict)  # file to cause
    camera: str = ""
    time: datetime | None = None  # from the files
    timed_by_file: bool = False  # the camera recorded no time
    start: float | None = None  # seconds into its clip, or on a live camera's clock
    watched: float = 0  # the length of its whole burst
    duration: float = 0
    seen: Appearance | None = None
    frame: Frame | None = None  # the one that was counted, in the revision that decides the visit
    boxes: Boxes = field(default_factory=dict)  # in that frame
    boxes_by_file: dict[str, Boxes] = field(default_factory=dict)

    @classmethod
    def of(cls, track: Track, nobody: bool) -> "Visit":
        fullest, first, last = track.fullest(), track.detections[0].frame, track.detections[-1].frame
        frame, boxes = fullest[0].frame, {one.box: one.confidence for one in fullest}
        by_file: dict[str, Boxes] = {}
        for one in track.detections:
            found = by_file.setdefault(one.frame.name, {})
            if one.frame.is_photo or one.frame is frame:  # boxes from all of a clip's frames would mean nothing
                found[one.box] = one.confidence
        return cls(
            track.verdict,
            count=len(fullest),
            rule=max(track.detections, key=lambda one: one.confidence).rule,
            nobody=nobody,
            start=first.time,
            duration=last.time - first.time,
            seen=track.seen and replace(track.seen, crops=None),
            frame=Frame(frame.time, frame.source, frame.thumbnail, frame.name),  # without its decoded pixels
            boxes=boxes,
            boxes_by_file=by_file,
        )

    def as_json(self) -> dict[str, Any]:
        verdict = self.verdict
        result = {
            "files": self.files,
            "outcome": verdict.outcome,
            "species": verdict.species,
            "nearest": verdict.nearest,
            "score": verdict.score,
            "typicality": verdict.typicality,
            "camera": self.camera,
            "time": self.time and self.time.isoformat(timespec="seconds"),
            "timed_by_file": self.timed_by_file,
            "count": self.count,
            "boxes": [box.rounded(4) for box in self.boxes],
            "boxes_in": self.frame.name if self.frame and self.boxes else None,
            "rule": "; ".join(filter(None, (self.rule, verdict.rule))),
        }
        timing = {} if self.start is None else {"start": round(self.start, 2), "duration": round(self.duration, 2)}
        return {**result, **timing, **({"damaged": self.damaged} if self.damaged else {})}
