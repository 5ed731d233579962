"""The ids of a burst's alerts. They follow from its camera and content, so a second reading revises the first."""

import json
import sqlite3
import uuid
import zlib
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from edge.trail.intake import content_of, stamp_of
from edge.trail.ledger import Ledger, text
from edge.vision.visits import Visit
from wildsign.photos import Burst, Photo
from wildsign.species import Verdict


@dataclass(eq=False)
class Entry:
    """A burst as the ledger knows it."""

    burst: Burst
    stamps: list[str]
    contents: list[str | None]  # None for a file that cannot be read now
    tries: list[int]  # wakes that began on each file and did not finish with it
    counted: list[bool]  # whether an earlier reading has put it in its camera's totals
    episode: str = ""
    alerts: dict[str, str] = field(default_factory=dict)  # those sent before, by their place in the episode


class Identities:
    def __init__(self, ledger: Ledger, root: Path, unit: str, reading: int, is_stored: Callable[[str], bool]) -> None:
        """`reading` is the revision of all that is sent now. `is_stored` knows the ids of the frames that were kept."""
        self._ledger, self._root, self._unit, self._reading, self._is_stored = ledger, root, unit, reading, is_stored

    def open(self, burst: Burst) -> Entry:
        entry = Entry(burst, [stamp_of(one.path) for one in burst], [content_of(one) for one in burst], [], [])
        earlier: dict[str, None] = {}
        for photo, stamp, content in zip(burst, entry.stamps, entry.contents, strict=True):
            own = self._ledger.file(photo.name)
            entry.tries.append(own["tries"] if own and own["stamp"] == stamp and not own["done"] else 0)
            rows = self._records_of(photo, content, own)
            entry.counted.append(
                any(row["done"] for row in rows) or bool(own and own["done"] and own["stamp"] == stamp)
            )
            earlier |= {row["episode"]: None for row in rows if row["episode"]}

        # Where bursts are cut otherwise than last time, each earlier episode goes to the first that claims it.
        episodes = [row for row in map(self._ledger.episode, earlier) if row and row["reading"] != self._reading]
        name = next(filter(None, entry.contents), burst[0].name)
        entry.episode = episodes[0]["id"] if episodes else _id_of(self._unit, burst[0].camera, name)
        for number, row in enumerate(episodes):
            entry.alerts |= {"+" * number + place: alert for place, alert in json.loads(row["alerts"]).items()}
            self._ledger.put_episode(
                row["id"], "", (None, None), self._reading, {} if number else json.loads(row["alerts"])
            )
        if not episodes and (former := next(filter(self._is_stored, self._format_1_ids(burst)), None)):
            entry.alerts["former"] = former
        self.record(entry, entry.counted)
        return entry

    def _records_of(self, photo: Photo, content: str | None, own: sqlite3.Row | None) -> list[sqlite3.Row]:
        """Of this very picture: in its camera, in a place that it has left, or as an upload that has since gone on."""

        def is_it(row: sqlite3.Row) -> bool:
            return text(row["camera"]) == photo.camera or stamp_of(self._root / text(row["name"])) != row["stamp"]

        if rows := list(filter(is_it, self._ledger.files_with(content))):
            return rows
        has_grown = own and own["content"] and content_of(photo, int(own["stamp"].split()[0])) == own["content"]
        return [own] if own and has_grown else []

    def identified(self, entry: Entry, visits: list[Visit]) -> list[Visit]:
        """The visits to send, and a withdrawal of each that an earlier reading found and this one did not."""
        places: Counter[str] = Counter()
        earlier, entry.alerts, sent = dict(entry.alerts), {}, []
        for visit in (visit for visit in visits if visit.verdict.outcome != "empty"):
            kind = visit.verdict.outcome if visit.verdict.outcome in ("person", "vehicle") else "animal"
            places[kind] += 1
            place = f"{kind} {places[kind]}"
            entry.alerts[place] = earlier.pop(place, "") or earlier.pop("former", "") or _id_of(entry.episode, place)
            sent.append(replace(visit, id=entry.alerts[place], revision=self._reading))
        nothing = replace(visits[0], verdict=Verdict("empty"), count=0, boxes={}, frame=None, seen=None)
        return sent + [replace(nothing, id=alert, revision=self._reading) for alert in earlier.values()]

    def record(self, entry: Entry, done: list[bool]) -> None:
        first, last = entry.burst[0], entry.burst[-1]
        span = (None, None) if first.timed_by_file or not first.time else (first.moment, last.moment)
        self._ledger.put_episode(entry.episode, first.camera, span, self._reading, entry.alerts)
        files = zip(entry.burst, entry.stamps, done, entry.contents, entry.tries, strict=True)
        self._ledger.put_files(
            [
                (one.name, stamp, is_done, one.camera, content, entry.episode, tries + 1)
                for one, stamp, is_done, content, tries in files
                if not one.name.endswith("/")
            ]
        )

    def _format_1_ids(self, burst: Burst) -> list[str]:
        """Alerts from before the ledger held episodes were named for a burst's first photo and its best."""

        def ids(photo: Photo) -> list[str]:
            cameras = {photo.site, photo.name.split("/")[0] if "/" in photo.name else ""}
            with suppress(OSError):
                checksum = zlib.crc32(photo.path.read_bytes())
                return [
                    _id_of(self._unit, camera, first.name, checksum)
                    for camera in cameras
                    for first in (burst[0], photo)
                ]
            return []

        return [one for photo in burst if not (photo.is_clip or photo.problem) for one in ids(photo)]


def _id_of(*identity: object) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_URL, ascii(identity)))
