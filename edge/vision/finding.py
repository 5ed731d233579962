"""What is in an episode's frames. The detector finds what keeps still, and motion what is too faint for it."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from edge.vision.crops import WHOLE
from edge.vision.detector import PART_OF, Candidate
from edge.vision.episode import Episode, Frame
from edge.vision.motion import LARGER, Motion
from edge.vision.recogniser import Recogniser
from edge.vision.scanner import Scanner, zoom
from wildsign.model import similarity
from wildsign.photos import Box
from wildsign.pipeline import DetectorSettings, Kind

CLOSE_CALL = 0.5  # with this share of a box's best score, it may be a person
STILL_ZOOMS = 2
WHOLE_FRAME = 0.9
ODD_FRAMES, SAME_LOOK = 3, 0.5
LONGEST_UNSEEN_SECONDS = 2.0
COUNTED = 0.5  # the least weight of a second subject in a frame

Place = tuple[Frame, Box]


@dataclass(frozen=True, eq=False)
class Detection:
    frame: Frame
    box: Box
    kind: Kind
    confidence: float
    moved: bool
    rule: str  # why it is believed
    weight: float = 1.0  # its confidence on a scale that all detectors share, where 1 is sure
    passage: int = 0  # the unbroken run of movement that its frame belongs to

    @property
    def counts(self) -> bool:
        """Whether it is plain enough to be one more subject in its frame."""
        return self.weight >= COUNTED or (self.kind == "vehicle" and self.moved)


@dataclass(frozen=True)
class Findings:
    detections: list[Detection]
    nobody: bool  # no examined frame has a vehicle, or even a hint of a person


def find(recogniser: Recogniser, episode: Episode) -> Findings:
    """A trigger that shows no animal beside the others is searched again alone, where they cannot explain it away."""
    motion = Motion(episode, recogniser.settings)
    whole = _search(recogniser, motion, episode)
    found, nobody = list(whole.detections), whole.nobody
    for trigger in episode.triggers():
        kinds = {one.kind for one in found if one.frame in trigger.frames}
        if "animal" not in kinds and 1 < len(trigger.frames) < len(episode.frames):
            alone = _search(recogniser, Motion(trigger, recogniser.settings), episode)
            found += [one for one in alone.detections if one.kind not in kinds]
            nobody &= alone.nobody
    return Findings([replace(one, passage=motion.passages[one.frame]) for one in found], nobody)


def _search(recogniser: Recogniser, motion: Motion, episode: Episode) -> Findings:
    frames = motion.pick()
    if limits := recogniser.settings.detector:
        return _Search(recogniser, limits, motion, frames, episode).run()
    moved = any(motion.regions(frame) for frame in frames)
    shown = frames if moved or episode.one_moment else []
    return Findings([Detection(frame, WHOLE, "animal", 1, moved, "no detector") for frame in shown], False)


def spread(frames: list[Frame]) -> list[Frame]:
    """The first, the last, and then each time the one that lies furthest from those before it."""
    order, distances = [], np.full(len(frames), len(frames))
    while distances.any():
        order.append(index := int(distances.argmax()))
        distances = np.minimum(distances, abs(np.arange(len(frames)) - index))
    return [frames[index] for index in order]


def _neighbours(frame: Frame, examined: Collection[Frame]) -> list[Frame]:
    """The nearest before it and after it, where there is one."""
    before = max((one for one in examined if one.time < frame.time), key=lambda one: one.time, default=None)
    after = min((one for one in examined if one.time > frame.time), key=lambda one: one.time, default=None)
    return [one for one in (before, after) if one]


def _times_a_subject(frame: Frame, sure: dict[Frame, list[Box]]) -> bool:
    """Video must tell when each subject comes and goes, also one that follows another along the same path."""
    if frame.is_photo:
        return False
    if len(neighbours := _neighbours(frame, sure)) < 2:
        return True
    before, after = neighbours
    are_far_apart = after.time - before.time > LONGEST_UNSEEN_SECONDS
    return bool(sure[before]) != bool(sure[after]) or (are_far_apart and bool(sure[before]))


@dataclass
class _Search:
    recogniser: Recogniser
    limits: DetectorSettings
    motion: Motion
    frames: list[Frame]
    episode: Episode

    def run(self) -> Findings:
        candidates = sorted(self._candidates(), key=lambda pair: -pair[1].confidence)
        hinted = any(
            self._may_be_a_person(one) and one.scores["person"] >= self.limits.somebody for _, one in candidates
        )
        candidates = [(frame, one) for frame, one in candidates if not self._is_the_scene(one)]
        found = self._detected(candidates)
        # Zooms cost most, and what only they find is seldom named. So they wait for the episode's end.
        if not self.episode.early:
            found += self._faint(found)
            found = found or self._still(candidates)
        found = self._reconciled(found)
        nobody = "person" in self.limits.kinds and not hinted and all(one.kind == "animal" for one in found)
        found = [one for one in found if not self._is_an_animals_body(one, found)]
        return Findings([replace(one, weight=min(one.confidence / self.limits.sure, 1)) for one in found], nobody)

    def _candidates(self) -> list[tuple[Frame, Candidate]]:
        """Of a few frames across the episode, and then of each with movement that its passage does not explain."""
        scanner, sure = Scanner(self.recogniser), dict[Frame, list[Box]]()
        # The most usual frame is first, since the detector computes only what differs from that.
        for frame in dict.fromkeys([self.motion.most_usual(self.frames), *spread(self.frames)]):
            examined, passages = list(sure), self.motion.passages
            near = [one for one in sure if passages[one] == passages[frame] or not self.motion.regions(frame)]
            # Before a subject has come, or after it has left, another may take the same path.
            may_be_another = self.motion.regions(frame) and not any(sure[one] for one in _neighbours(frame, sure))
            subjects = [] if may_be_another else [box for one in near for box in sure[one]]
            is_worth_it = len(sure) < self.recogniser.settings.first_frames or self.motion.shows_more(frame, subjects)
            if _times_a_subject(frame, sure) or (is_worth_it and not self.motion.repeats(frame, examined)):
                sure[frame] = [one.box for one in scanner.detect(frame) if one.confidence >= self.limits.sure]
        return [(frame, one) for frame in self.frames if frame in sure for one in scanner.detect(frame)]

    def _detected(self, candidates: list[tuple[Frame, Candidate]]) -> list[Detection]:
        """What one pass of the detector settles, alone or with motion."""
        limits, largest_faint, found = self.limits, self.recogniser.settings.largest_faint, []
        crowded = {frame for frame, one in candidates if one.kind == "person" and one.confidence >= limits.sure}
        for frame, candidate in candidates:
            # Among people, what is half like one is one, and their rucksacks and shadows move too.
            kind = "person" if crowded and self._may_be_a_person(candidate) else candidate.kind
            # A vehicle scores low when it is too close to fit. Among many frames, some box always does.
            fills_the_view = (
                kind == "vehicle" and self.motion.is_disturbed(frame) and candidate.box.area > largest_faint
            )
            least = {
                "animal": limits.sure if frame in crowded else limits.moving,
                "person": limits.person,
                "vehicle": limits.vehicle if fills_the_view or self.episode.one_moment else limits.disturbed,
            }
            box, confidence = candidate.box, candidate.scores[kind]
            if confidence < least[kind] or (confidence < 2 * limits.sure and self.motion.is_glare(frame, box)):
                continue
            moved = self.motion.moved(frame, box)
            if kind != "animal" or confidence >= limits.sure:
                found.append(Detection(frame, box, kind, confidence, moved, "detected"))
            elif moved and confidence >= self._moving(frame, box) and not self._is_ghost(frame, box, found):
                # A distant walker scores alike for person and animal, until a zoom tells.
                near = self._zoom(frame, box) if self._may_be_a_person(candidate) else None
                if near and near.kind == "person" and near.confidence >= limits.person:
                    kind, confidence = near.kind, near.confidence
                found.append(Detection(frame, box, kind, confidence, moved, "moved, and faintly detected"))
        return found

    def _faint(self, found: list[Detection]) -> list[Detection]:
        """What moved, though the detector made nothing of it in the whole frame."""
        settings, motion = self.recogniser.settings, self.motion
        # Once the trigger is explained, only frames without a subject are searched, and more is asked of them.
        explained = any(one.moved for one in found)
        frames = [frame for frame in self.frames if not explained or all(one.frame is not frame for one in found)]
        covering = [one.box for one in found if one.moved or one.kind != "vehicle"]  # an animal may pass a parked one
        unexplained = (
            place for place in motion.strongest(frames) if all(box.overlap(place[1]) < 0.5 for box in covering)
        )
        moving = (place for place in unexplained if motion.moved(*place) and not motion.is_glare(*place))
        places = list(islice(moving, settings.max_zooms // 2 if explained else settings.max_zooms))
        zoomed = [
            Detection(frame, near.box, near.kind, near.confidence, True, "moved, and detected on zooming")
            for frame, box in places
            if (near := self._zoom(frame, box))
            and near.confidence >= self._needed(near.kind, self.limits.still if explained else self._moving(frame))
        ]
        if any(motion.moved(one.frame, one.box) and self._changed(one.frame, one.box) for one in zoomed):
            return zoomed
        changed = [place for place in places if not explained and self._is_calm(*place) and self._changed(*place)]
        # In one frame only it may be anything that flew past, and a long episode gives chance more frames.
        if len({frame for frame, _ in changed}) < (2 if len(self.frames) <= settings.max_zooms else 3):
            return []
        return [Detection(frame, box, "animal", self.limits.least, True, "moved") for frame, box in changed]

    def _still(self, candidates: list[tuple[Frame, Candidate]]) -> list[Detection]:
        """The likeliest place that did not move, if a zoom bears it out."""
        limits, tried = self.limits, list[Box]()
        least, needed = (limits.least, limits.single) if self.episode.one_moment else (limits.moving, limits.still)
        for frame, candidate in candidates:
            box = candidate.box
            if candidate.confidence < least or len(tried) == STILL_ZOOMS:
                break
            if any(box.overlap(other) > 0.5 for other in tried) or self.motion.is_glare(frame, box):
                continue
            tried.append(box)
            if near := self._zoom(frame, box):
                confidence = (candidate.scores[near.kind] * near.confidence) ** 0.5
                if confidence >= self._needed(near.kind, needed):
                    return [Detection(frame, box, near.kind, confidence, False, "detected on zooming")]
        return []

    def _reconciled(self, found: list[Detection]) -> list[Detection]:
        """An upright animal is a person in the odd frame. The encoder sees that it is the same animal."""
        people = [one for one in found if one.kind == "person"]
        if len(people) > ODD_FRAMES:
            return found

        def is_the_animal(person: Detection) -> bool:
            surer = [one for one in found if one.kind == "animal" and one.confidence > person.confidence]
            if not surer:
                return False
            animal = min(surer, key=lambda one: abs(one.frame.time - person.frame.time))
            features = (self.recogniser.embed(one.frame, one.box).features for one in (person, animal))
            return bool(similarity(*features) >= SAME_LOOK)

        return [replace(one, kind="animal") if one in people and is_the_animal(one) else one for one in found]

    def _is_an_animals_body(self, detection: Detection, found: list[Detection]) -> bool:
        """A low, dark body passes for a distant car. That is a faint vehicle within a surer animal's box."""
        if detection.kind != "vehicle" or detection.confidence >= self.limits.sure:
            return False
        beside = (one for one in found if one.frame is detection.frame and one.kind == "animal")
        surer = (one.box for one in beside if one.confidence > detection.confidence)
        return any(box.area > detection.box.area and box.overlap(detection.box) > PART_OF for box in surer)

    def _is_ghost(self, frame: Frame, box: Box, surer: list[Detection]) -> bool:
        """Of two frames each is the other's background, so a stone seems to move where the animal covers it."""
        covering = (one.box for one in surer if one.frame is not frame and one.moved and one.box.overlap(box) > 0.5)
        return len(self.frames) == 2 and any(other.area > LARGER * box.area for other in covering)

    def _moving(self, frame: Frame, subject: Box | None = None) -> float:
        """The confidence that an animal needs if it moved. With a moth or a web about, that proves less."""
        return self.limits.disturbed if self.motion.is_disturbed(frame, subject) else self.limits.moving

    def _zoom(self, frame: Frame, box: Box) -> Candidate | None:
        found = zoom(self.recogniser, frame, box)
        return next((one for one in found if one.box.overlap(box) > 0.5 and one.box.area < 3 * box.area), None)

    def _needed(self, kind: Kind, of_an_animal: float) -> float:
        return of_an_animal if kind == "animal" else self.limits.person

    def _is_calm(self, frame: Frame, box: Box) -> bool:
        background = self.motion.background_frame(frame, box)
        return not self.motion.is_disturbed(frame) and self.motion.same_light(frame, background)

    def _changed(self, frame: Frame, box: Box) -> bool:
        """Whether the encoder sees something else there than usual. Wind and sun change what it sees very little."""
        settings, background = self.recogniser.settings, self.motion.background_frame(frame, box)
        now, usual = (self.recogniser.embed(one, box).features for one in (frame, background))
        return 1 - float(similarity(now, usual)) >= settings.least_change

    def _is_the_scene(self, candidate: Candidate) -> bool:
        """What the detector makes nothing of, it sometimes calls one faint person who fills the frame."""
        return (
            candidate.kind == "person"
            and candidate.box.area > WHOLE_FRAME
            and candidate.confidence < 2 * self.limits.sure
        )

    @staticmethod
    def _may_be_a_person(candidate: Candidate) -> bool:
        return candidate.scores["person"] >= CLOSE_CALL * candidate.confidence
