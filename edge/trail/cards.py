"""Take in trail cameras' files: all that a source holds, or in a low-power wake only the new ones."""

import logging
import threading
from collections.abc import Iterable, Iterator
from copy import copy
from itertools import chain, islice
from pathlib import Path

from edge.sources.card import in_parallel, judge_burst
from edge.trail.cameras import Cameras
from edge.trail.identity import Entry, Identities
from edge.trail.intake import Intake
from edge.trail.ledger import Ledger
from edge.unit import Unit
from edge.vision.recogniser import Recogniser
from edge.vision.visits import Visit
from wildsign.listings.account import BLIND, Account
from wildsign.listings.bursts import group_bursts
from wildsign.listings.folder import LEFT_OUT
from wildsign.photos import Burst, Photo

Job = tuple[Entry, Burst, Recogniser]  # with the camera's burst before it, and the species set as it then was

log = logging.getLogger(__name__)


class _StoppedError(Exception):
    pass


class Cards:
    def __init__(self, unit: Unit, ledger: Ledger, source: Path, stop: threading.Event) -> None:
        self._unit, self._ledger, self._source, self._stop = unit, ledger, source, stop
        root = source if source.is_dir() else source.parent
        self._identities = Identities(ledger, root, unit.settings.unit, unit.next_reading(), unit.has_evidence)
        self._cameras, self._account = Cameras(unit, ledger), Account()
        self._intake: Intake | None = None
        self._latest: dict[str, Burst] = {}

    def take_in_new(self) -> None:
        self._intake = Intake(self._source, self._ledger)
        self.take_in(map(self._intake.rejoined, group_bursts(self._beating(self._intake.new_files()), by_time=True)))

    def _beating(self, files: Iterable[Photo]) -> Iterator[Photo]:
        for photo in files:
            self._beat()
            yield photo

    def take_in(self, bursts: Iterable[Burst]) -> None:
        try:
            suspects: list[tuple[int, Burst]] = []
            jobs = self._jobs(bursts, suspects)
            for first in islice(jobs, 1):  # with nothing new, no model is loaded
                workers = self._unit.recogniser.encoder.workers
                for job, visits in in_parallel(self._judge, chain([first], jobs), workers):
                    self._report(job, visits)
            # One of these may have killed an earlier wake, so they come last and one at a time.
            for _, burst in sorted(suspects, key=lambda suspect: suspect[0]):
                self._report(*self._judge(self._job(burst)))
        except _StoppedError:
            self._cameras.finish(None)
        else:
            self._cameras.finish(self._intake)
            if self._intake and not self._unit.outbox.unsaved:
                self._intake.finish()
        log.info("%s", self._account)

    def _jobs(self, bursts: Iterable[Burst], suspects: list[tuple[int, Burst]]) -> Iterator[Job]:
        for burst in bursts:
            rows = [self._ledger.file(photo.name) for photo in burst] if self._intake else []
            if tries := max((row["tries"] for row in rows if row and not row["done"]), default=0):
                suspects.append((tries, burst))
            else:
                yield self._job(burst)

    def _job(self, burst: Burst) -> Job:
        self._beat()
        camera = burst[0].camera
        before = self._latest.get(camera) or (self._intake.before(burst) if self._intake else ())
        if not burst[0].problem:
            self._latest[camera] = burst
        recogniser = copy(self._unit.recogniser)  # first, so that a failure to open it is not blamed on these files
        return self._identities.open(burst), before, recogniser

    def _judge(self, job: Job) -> tuple[Job, list[Visit]]:
        entry, before, recogniser = job
        return job, judge_burst(recogniser, entry.burst, before, self._beat)

    def _beat(self) -> None:
        if self._stop.is_set():
            raise _StoppedError
        self._unit.feed_watchdog()

    def _report(self, job: Job, visits: list[Visit]) -> None:
        (entry, before, recogniser), unit = job, self._unit
        unit.tick()
        if recogniser.species is not unit.recogniser.species:  # an update came while it was under way
            _, visits = self._judge((entry, before, unit.recogniser))
        damaged, done = visits[0].damaged, []
        for photo, content, tries in zip(entry.burst, entry.contents, entry.tries, strict=True):
            cause = damaged.get(photo.name)
            if cause not in (None, BLIND):
                log.warning("%s: %s.", photo.name, cause)
            # A file that will not decode may be an upload that paused, so a wake gives it one more chance.
            done.append(cause in (None, BLIND, LEFT_OUT) or (content is not None and bool(tries or not self._intake)))
        if visits[0].verdict.outcome != "unusable" or (all(done) and None not in entry.contents):
            for visit in self._identities.identified(entry, visits):
                unit.report(visit, unit.clock.stamp_photo(visit.time, visit.timed_by_file))
        self._account.add(entry.burst, damaged)
        if unit.outbox.unsaved:
            done = entry.counted
        self._identities.record(entry, done)
        self._cameras.note(entry, damaged, done, visits[0].watched)
