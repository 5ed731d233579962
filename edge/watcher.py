"""Visits on video. Time is passed in, so a file and a live camera are judged alike.

`known` may be announced early. `unknown` is announced at one point only, the visit's end or ten seconds
into it, because the threshold is calibrated on whole visits.
"""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from edge import motion
from edge.motion import Change, Sketch
from edge.recogniser import Backdrop, Look, Recogniser
from edge.scene import Scene
from edge.shadows import is_only_light
from edge.visits import Visit
from wildsign.appearance import Appearance
from wildsign.images import Pixels
from wildsign.photos import Box
from wildsign.species import USUAL_CHANGE, Verdict

FRAME_SECONDS = 0.2  # frames between are not even converted
# The clearest frame up to each of these moments is encoded. With two backdrops that makes eight passes.
LOOK_SECONDS = (0.6, 1.2, 3.0, 5.0, 7.5, 10.0)
WHOLE_FRAME_LOOK_SECONDS = (1.2, 3.0, 6.0, 10.0)  # there, a backdrop costs two passes
EARLY_SECONDS = 1.2
SURE_TYPICALITY = 0.15  # needed to overrule what an animal was first called
END_SECONDS = 5.0  # without movement
LOOK_AGAIN_SECONDS = 60.0  # into a visit that goes on moving
LONGEST_REST_SECONDS = 12 * 3600


@dataclass(eq=False)
class _Resident:
    """An animal that was announced and is still there. When it stirs, that is no new visit."""

    visit: Visit
    box: Box
    ground: Sketch  # the scene before it came
    last_seen: float


@dataclass(eq=False)
class _Stay:
    start: float
    calm: Pixels
    ground: Sketch
    due: list[float]
    moved_at: float
    moved_in: Box
    resident: _Resident | None
    looks: list[Look] = field(default_factory=list)
    candidate: tuple[Pixels, Change] | None = None  # for the next look
    best: tuple[Pixels, Change] | None = None
    backdrop: Backdrop | None = None
    announced: Visit | None = None

    @property
    def decided(self) -> bool:
        return not self.due


class Watcher:
    def __init__(self, recogniser: Recogniser) -> None:
        self._recogniser = recogniser
        self._scene: Scene | None = None
        self._stay: _Stay | None = None
        self._residents: list[_Resident] = []

    @property
    def blind(self) -> bool:
        return bool(self._scene and self._scene.blind)

    @property
    def deciding(self) -> bool:
        return bool(self._stay and not self._stay.decided)

    def see(self, frame: Pixels, now: float) -> Iterator[Visit]:
        scene = self._scene = self._scene or Scene(frame, now)
        change = scene.see(frame, now)
        if self._stay is None:
            if change is None:
                return
            self._stay = self._begin(scene, change.box, now)
        stay = self._stay
        if movement := scene.movement():
            stay.moved_at, stay.moved_in = now, movement.box
        if change and not stay.decided and (not stay.candidate or change.strength > stay.candidate[1].strength):
            stay.candidate = frame, change

        age = now - stay.start
        if stay.due and age >= stay.due[0] - 1e-6:
            stay.due = [moment for moment in stay.due if moment - 1e-6 > age]
            if not stay.due:
                yield from self._decide(stay)
            elif self._look(stay) and age >= EARLY_SECONDS - 1e-6:
                yield from self._speak_early(stay)
        wind = stay.decided and not stay.announced
        if now - stay.moved_at >= END_SECONDS or age >= LOOK_AGAIN_SECONDS or wind:
            yield from self._end(scene, stay, now)

    def interrupt(self) -> Iterator[Visit]:
        """The video has ended or the camera has failed: decide on what was seen."""
        if self._scene and self._stay:
            yield from self._end(self._scene, self._stay, self._stay.moved_at)
        self._scene = None

    def _begin(self, scene: Scene, box: Box, now: float) -> _Stay:
        self._residents = [one for one in self._residents if now - one.last_seen < LONGEST_REST_SECONDS][-8:]
        resident = next((one for one in self._residents if one.box.overlap(box) > 0.5), None)
        due = LOOK_SECONDS if self._recogniser.model.crops else WHOLE_FRAME_LOOK_SECONDS
        ground = resident.ground if resident else scene.background
        return _Stay(now, scene.calm, ground, list(due), now, box, resident)

    def _look(self, stay: _Stay) -> bool:
        if stay.candidate is None:
            return False
        (frame, change), stay.candidate = stay.candidate, None
        if is_only_light(frame, change.box, stay.calm):
            return False
        stay.looks.append(self._recogniser.look(frame, change))
        if stay.best is None or change.strength > stay.best[1].strength:
            stay.best = frame, change
        return True

    def _judge(self, stay: _Stay, new_backdrop: bool) -> tuple[Verdict, Appearance]:
        assert stay.best
        if new_backdrop or stay.backdrop is None:
            stay.backdrop = self._recogniser.backdrop(*stay.best, stay.calm, stay.looks)
        seen = self._recogniser.appearance(stay.looks, stay.backdrop)
        return self._recogniser.species.judge(seen), seen

    def _speak_early(self, stay: _Stay) -> Iterator[Visit]:
        if not stay.announced and not stay.resident:
            verdict, _ = self._judge(stay, new_backdrop=False)
            if verdict.outcome == "known":
                yield self._announce(stay, verdict, None)

    def _decide(self, stay: _Stay) -> Iterator[Visit]:
        self._look(stay)
        stay.due = []
        if not stay.looks:
            return
        verdict, seen = self._judge(stay, new_backdrop=True)
        if stay.resident:
            earlier = stay.resident.visit
            differs = (verdict.outcome, verdict.species) != (earlier.verdict.outcome, earlier.verdict.species)
            if not (differs and (_is_sure(verdict) or verdict.outcome in ("person", "vehicle"))):
                stay.announced = None if verdict.outcome == "empty" else earlier
                return
            if earlier.verdict.outcome == "unknown" and verdict.outcome == "known":
                stay.announced = earlier  # the same animal, seen better
            else:
                stay.resident = None
        if verdict.outcome != "empty":
            yield self._announce(stay, verdict, seen)
        elif stay.announced:
            yield self._announce(stay, verdict, None)
            stay.announced = None

    def _announce(self, stay: _Stay, verdict: Verdict, seen: Appearance | None) -> Visit:
        assert stay.best
        earlier = stay.announced
        start = stay.start if earlier is None or earlier.start is None else earlier.start
        stay.announced = Visit(
            verdict,
            id=earlier.id if earlier else str(uuid.uuid4()),
            revision=earlier.revision + 1 if earlier else 0,
            start=start,
            duration=stay.moved_at - start,
        )
        if seen is None:
            # No picture yet: what is called known early may still turn out to be a person.
            return stay.announced
        return replace(stay.announced, features=seen.features, frame=stay.best[0], box=stay.best[1].box)

    def _end(self, scene: Scene, stay: _Stay, now: float) -> Iterator[Visit]:
        if not stay.decided:
            yield from self._decide(stay)
        if stay.resident:
            self._residents.remove(stay.resident)
        elif stay.backdrop and not stay.announced and stay.backdrop.change < USUAL_CHANGE:
            # Only the patch that proved to be wind: a shadow, or an animal's leaving, must not blind the trail.
            scene.forgive(stay.backdrop.without.region)
        visit = stay.announced or (stay.resident and stay.resident.visit)
        if visit:
            lasted = stay.moved_at - (visit.start or 0)
            if place := _place_of_rest(scene, stay):
                self._residents.append(_Resident(visit, place, stay.ground, now))
            elif stay.announced and lasted > visit.duration + 1:
                yield replace(visit, revision=visit.revision + 1, duration=lasted)
        scene.accept()
        self._stay = None


def _is_sure(verdict: Verdict) -> bool:
    return verdict.outcome == "known" and (verdict.typicality or 0) >= SURE_TYPICALITY


def _place_of_rest(scene: Scene, stay: _Stay) -> Box | None:
    """Where the animal last moved, if something that was not there before it came still is."""
    local = motion.difference(scene.sketch, stay.ground)
    nearby = [stay.moved_in]
    if stay.resident and stay.resident.box.overlap(stay.moved_in):
        nearby.append(stay.resident.box)
    mask = np.full_like(local, np.inf)
    for box in nearby:
        motion.within(mask, box)[:] = 0
    change = motion.strongest_change(local, mask)
    if change is None:
        return None
    whole = motion.strongest_change(local)
    return whole.box if whole and whole.box.overlap(change.box) > 0.5 else change.box
