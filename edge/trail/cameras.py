"""How each trail camera is doing, and when it was really watching."""

import time
import uuid
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import NamedTuple

from edge.trail.identity import Entry
from edge.trail.intake import Intake
from edge.trail.ledger import Ledger
from edge.unit import Unit, camera_name
from wildsign.errors import printable
from wildsign.listings.account import BLIND, fate_of
from wildsign.listings.folder import LEFT_OUT
from wildsign.messages import LONGEST_PAUSE_SECONDS, PLAUSIBLE_SINCE, CameraHealth, utc

BLIND_FILES = 3  # in a row
FORGET_SECONDS = 30 * 86400  # a camera whose folder has been gone so long was taken in for good
GONE = "Its folder is gone or empty: is the card mounted?"


@dataclass
class _State:
    photos: int = 0
    clips: int = 0
    unusable: int = 0
    blind: int = 0  # of its latest files
    fault: str | None = None
    found: float = 0  # when its folder last had anything


class _Span(NamedTuple):
    start: datetime
    end: float


def health_of(ledger: Ledger) -> list[CameraHealth]:
    return [_health(name, _State(**state)) for name, state in ledger.cameras().items()]


def _health(name: str, state: _State) -> CameraHealth:
    return CameraHealth(
        name=camera_name(name),
        photos=state.photos,
        clips=state.clips,
        unusable=state.unusable,
        fault=state.fault and printable(state.fault)[:200],
    )


class Cameras:
    def __init__(self, unit: Unit, ledger: Ledger) -> None:
        self._unit, self._ledger = unit, ledger
        self._states = {name: _State(**state) for name, state in ledger.cameras().items()}
        self._unreadable: dict[str, str] = {}  # for each camera, one thing that could not be opened in this run
        self._closed: set[str] = set()  # those with a whole folder like that
        self._spans: dict[tuple[str, bool], list[_Span]] = {}  # by camera and kind of clock
        self._heard: set[str] = set()

    def note(self, entry: Entry, damaged: Mapping[str, str], done: list[bool], length: float) -> None:
        first = entry.burst[0]
        state = self._states.setdefault(first.camera, _State())
        self._heard.add(first.camera)
        for photo, content, counted, is_done in zip(entry.burst, entry.contents, entry.counted, done, strict=True):
            cause = damaged.get(photo.name)
            if content is None and cause != LEFT_OUT:
                self._unreadable.setdefault(photo.camera, f"{photo.name}: {cause}.")
                self._closed |= {photo.camera} if photo.name.endswith("/") else set()
            if is_done and not counted:
                fate = fate_of(photo, cause)
                state.photos, state.clips = state.photos + (fate == "photos"), state.clips + (fate == "clips")
                state.unusable += cause is not None
            if cause in (None, BLIND):
                state.blind = state.blind + 1 if cause else 0
        self._ledger.put_camera(first.camera, asdict(state))

        # A camera watched at least from one good photo to the next, unless it was blind between them.
        clock = first.camera, first.timed_by_file
        if state.blind >= min(BLIND_FILES, len(entry.burst)) and BLIND in damaged.values():
            self._end_span(clock)
        elif first.time and len(damaged) < len(entry.burst):
            taken = self._unit.clock.stamp_photo(first.time, first.timed_by_file)["time"]
            if taken.timestamp() > 0:
                self._spans[clock] = _joined(self._spans.get(clock, []), _Span(taken, taken.timestamp() + length))

    def _end_span(self, clock: tuple[str, bool]) -> None:
        for start, end in self._spans.pop(clock, ()):
            effort_id = uuid.uuid5(uuid.NAMESPACE_URL, ascii((self._unit.settings.unit, clock[0], start.isoformat())))
            seconds = min(end - start.timestamp(), 1e9)
            self._unit.report_effort(str(effort_id), self._unit.clock.stamp_photo(start), seconds, clock[0])

    def finish(self, intake: Intake | None) -> None:
        """With an `intake`, the whole folder was looked at, so a camera that is not in it is missing."""
        for clock in list(self._spans):
            self._end_span(clock)
        now, present = time.time(), self._heard | (intake.present if intake else set())
        for name in (intake.present | intake.bare) if intake else ():
            self._states.setdefault(name, _State(found=now))
        for old, new in intake.renamed.items() if intake else ():
            if old not in present and old in self._states and not self._states.get(new, _State()).photos:
                self._states[new] = self._states.pop(old)
                self._ledger.put_camera(old, None)

        for name, state in list(self._states.items()):
            found_before = state.found
            if name in present:
                state.found = now
                blind = (
                    "Its pictures are all black or white: check its lens and its lamp."
                    if state.blind >= BLIND_FILES
                    else None
                )
                state.fault = blind or self._unreadable.get(name)
            elif intake:
                state.fault = GONE
            never_used = state.fault == GONE and not (state.photos or state.clips or state.unusable)
            is_bare = bool(intake and name in intake.bare)
            forgotten = state.fault == GONE and not is_bare and (never_used or now - state.found > FORGET_SECONDS)
            self._ledger.put_camera(name, None if forgotten else asdict(state))
            if forgotten:
                del self._states[name]
            if intake and now > PLAUSIBLE_SINCE:
                if (
                    found_before and not 0 <= now - found_before <= LONGEST_PAUSE_SECONDS
                ):  # it was off for long, or its clock jumped
                    self._extend_watch(name, now, watching=False)
                self._extend_watch(name, now, name in present - self._closed and state.blind < BLIND_FILES)
        self._unit.cameras = [_health(name, state) for name, state in self._states.items()]

    def _extend_watch(self, camera: str, now: float, watching: bool) -> None:
        # A spell belongs to one position, so that moving the unit starts a new one.
        place = f"{camera} {self._unit.settings.latitude} {self._unit.settings.longitude}"
        if watching:
            effort_id, since = self._ledger.watch_since(place, str(uuid.uuid4()), now)
            start = self._unit.clock.stamp_photo(utc(since), by_file=True)
            self._unit.report_effort(effort_id, start, max(now - since, 0), camera, by_wakes=True)
        else:
            self._ledger.end_watch(place)


def _joined(spans: list[_Span], new: _Span) -> list[_Span]:
    """A photo far from all others, as after a reset of the clock, begins a span of its own."""
    near = [
        one
        for one in spans
        if max(one.start.timestamp() - new.end, new.start.timestamp() - one.end) <= LONGEST_PAUSE_SECONDS
    ]
    whole = _Span(min(one.start for one in (*near, new)), max(one.end for one in (*near, new)))
    return [*(one for one in spans if one not in near), whole]
