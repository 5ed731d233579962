"""The one way from a camera's episodes to its visits: find, track, judge, and announce each subject once."""

import math
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from edge.vision.episode import Episode
from edge.vision.finding import Detection, find
from edge.vision.recogniser import Recogniser
from edge.vision.resting import SAME_PLACE, rests, still_shows
from edge.vision.tracks import Track, tracks_of
from edge.vision.visits import Visit
from wildsign.kinds import differ
from wildsign.photos import Box
from wildsign.pipeline import Kind
from wildsign.species import Verdict

GAP_SECONDS = 5.0  # one that comes later is another visit
LONGEST_REST_SECONDS = 12 * 3600  # of an animal or a person
UNWATCHED_SECONDS = 1800  # after a longer pause between bursts, an animal may have left and come back


@dataclass(eq=False)
class _Stay:
    """A visit that the next episode may add to."""

    kind: Kind
    visit: Visit
    since: float
    seen_at: float
    decided: bool  # else it had only its early word
    announced: Visit | None = None
    resting: list[Detection] = field(default_factory=list)


class Pipeline:
    def __init__(self, recogniser: Recogniser, gap: float = GAP_SECONDS) -> None:
        self._recogniser, self._gap = recogniser, gap
        self._stays: list[_Stay] = []
        self.subjects: list[Box] = []  # all that the last episode showed

    def visits_in(self, episode: Episode, before: Callable[[], Episode] | None = None) -> Iterator[Visit]:
        """Each new visit and revision. What has not stirred since the episode `before` was announced with that."""
        findings = find(self._recogniser, episode)
        self.subjects = [one.box for one in findings.detections]
        fresh = findings.detections
        if before and any(map(_kept_still, fresh)):
            fresh = self._arrivals(fresh, before(), episode.one_moment)
        seen: dict[_Stay, list[Detection]] = {}
        for stay in self._stays:
            seen[stay] = [one for one in fresh if rests(one, stay.resting, episode.one_moment)]
            fresh = [one for one in fresh if one not in seen[stay]]

        free = list(self._stays)  # two that this episode tells apart are never one visit
        for track in tracks_of(self._recogniser, fresh):
            if carried := self._stay_of(track, free):
                free.remove(carried)
            if not episode.early:
                stay = self._decide(carried, track, Visit.of(track, findings.nobody))
                seen.setdefault(stay, []).extend(track.detections)
            elif track.verdict.outcome != "unknown" and not carried:
                # The threshold was set on whole episodes, so an unknown must wait for its end.
                self._open(track, replace(Visit.of(track, nobody=False), frame=None, seen=None), decided=False)
        stays = self._stays
        if not episode.early:
            self._stays = [stay for stay in stays if self._goes_on(stay, seen.get(stay, []), episode)]
        for stay in stays:
            if not (episode.early or stay.decided):
                stay.visit = replace(stay.visit, verdict=Verdict("empty"), count=0, boxes={})
            has_settled = stay not in self._stays or not (episode.early or episode.goes_on)
            yield from self._news(stay, has_settled)

    def _arrivals(self, found: list[Detection], before: Episode, one_moment: bool) -> list[Detection]:
        """The detector runs on the earlier episode only if a look at its last frame leaves a doubt."""
        if not before.frames:
            return found
        last = before.frames[-1]
        recent = found[0].frame.time - last.time <= UNWATCHED_SECONDS
        still = [one for one in found if _kept_still(one) and (recent or one.kind == "vehicle")]
        if not any(one.kind == "vehicle" or still_shows(last, one) for one in still):
            return found
        earlier = [one for one in find(self._recogniser, before).detections if still_shows(last, one)]
        return [one for one in found if one not in still or not rests(one, earlier, one_moment)]

    def _open(self, track: Track, visit: Visit, decided: bool) -> _Stay:
        first, last = track.detections[0].frame.time, track.detections[-1].frame.time
        self._stays.append(_Stay(track.kind, replace(visit, id=str(uuid.uuid4())), first, last, decided))
        return self._stays[-1]

    def _decide(self, stay: _Stay | None, track: Track, visit: Visit) -> _Stay:
        if stay is None:
            return self._open(track, visit, decided=True)
        before = stay.visit
        stay.seen_at = track.detections[-1].frame.time
        if stay.decided:
            # It can still be named, but not doubted: else a long stay would have many chances to be unknown.
            named = (before.verdict.outcome, visit.verdict.outcome) == ("unknown", "known")
            visit = replace(
                before,
                verdict=(visit if named else before).verdict,
                count=max(before.count, visit.count),
                boxes_by_file=visit.boxes_by_file | before.boxes_by_file,
            )
        stay.visit = replace(visit, id=before.id, start=stay.since, duration=stay.seen_at - stay.since)
        stay.decided = True
        return stay

    def _stay_of(self, track: Track, stays: list[_Stay]) -> _Stay | None:
        """The visit that this track carries on."""
        first = track.detections[0]

        def carries_on(stay: _Stay) -> bool:
            if stay.kind != track.kind:
                return False
            if not stay.decided:
                return True
            got_up = any(one.box.iou(other.box) >= SAME_PLACE for one in track.detections[:2] for other in stay.resting)
            parked = track.kind == "vehicle" and bool(stay.resting) and not any(one.moved for one in track.detections)
            if not (got_up or parked or first.frame.time - stay.seen_at <= self._gap):
                return False
            before, now = stay.visit.seen, track.seen
            return before is None or now is None or not differ(self._recogniser.species, before, now)

        candidates = [stay for stay in stays if carries_on(stay)]
        return max(candidates, key=lambda stay: stay.visit.verdict.species == track.verdict.species, default=None)

    def _news(self, stay: _Stay, has_settled: bool) -> Iterator[Visit]:
        """A longer duration alone is worth a message only once the subject has left, or things are quiet."""
        now, before = stay.visit, stay.announced
        if before is None or now.frame is not before.frame:
            stay.announced = replace(now, revision=before.revision + 1 if before else 0)
            yield stay.announced
            return
        longer = has_settled and now.duration != before.duration
        if longer or (now.verdict, now.count) != (before.verdict, before.count):
            stay.announced = replace(now, revision=before.revision + 1)
            yield replace(stay.announced, frame=None, seen=None)  # they were sent with the decision

    def _goes_on(self, stay: _Stay, seen: list[Detection], episode: Episode) -> bool:
        first, last = episode.frames[0], episode.frames[-1]
        latest = max((one.frame.time for one in seen), default=math.nan)
        places = [one for one in seen if one.frame.time == latest]
        # If the patch looked like this before the subject came, it cannot tell whether the subject has left.
        places = [one for one in places if one.weight == 1 or not one.moved or not still_shows(first, one)]
        places += [old for old in stay.resting if all(old.box.iou(one.box) < SAME_PLACE for one in places)]
        stay.resting = [one for one in places if still_shows(last, one)]
        if not stay.decided or (stay.kind != "vehicle" and last.time - stay.since > LONGEST_REST_SECONDS):
            return False
        return bool(stay.resting) or last.time - stay.seen_at <= self._gap


def _kept_still(detection: Detection) -> bool:
    return not detection.moved or detection.kind == "vehicle"  # which seems to move when someone passes it
