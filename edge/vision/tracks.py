"""Which detections are of one kind of subject. Bursts are too jerky to follow by position, so appearance decides."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge.vision.episode import Frame
from edge.vision.finding import Detection
from edge.vision.recogniser import Recogniser
from wildsign.appearance import Appearance, Crops
from wildsign.images import is_infrared
from wildsign.kinds import tell_apart
from wildsign.model import Features
from wildsign.photos import Box
from wildsign.pipeline import KINDS, Kind
from wildsign.species import Verdict

INSIDE = Box(0.01, 0.05, 0.98, 0.88)  # a box that reaches out of this is cut off by the frame or its banners
FILLS_THE_FRAME = 0.75
TOUCHING = 1.3  # a box this much larger holds what touches it
COUNTED_SHARE = 0.3  # of a frame's best confidence; a fainter box beside it is a tail or a shadow


@dataclass(frozen=True, eq=False)
class Track:
    verdict: Verdict
    detections: list[Detection]  # in order of time, and within a frame the surest first
    seen: Appearance | None = None

    @property
    def kind(self) -> Kind:
        return next((kind for kind in KINDS if kind == self.verdict.outcome), "animal")

    def fullest(self) -> list[Detection]:
        """Those of the frame that shows the most at once. Of several such frames, the clearest."""
        frames: dict[Frame, list[Detection]] = {}
        for one in self.detections:
            found = frames.setdefault(one.frame, [])
            if not found or (one.counts and one.confidence >= COUNTED_SHARE * found[0].confidence):
                found.append(one)
        return max(frames.values(), key=lambda found: (len(found), sum(one.confidence for one in found)))


def tracks_of(recogniser: Recogniser, detections: Sequence[Detection]) -> list[Track]:
    """One for each species, each unknown animal, people and vehicles, in order of arrival."""
    parts = _animals(recogniser, [one for one in detections if one.kind == "animal"])
    parts += [Track(Verdict(one.kind), [one]) for one in detections if one.kind != "animal"]
    alike: dict[object, list[Track]] = {}
    for part in parts:
        outcome = part.verdict.outcome
        if outcome != "empty":
            alike.setdefault(part if outcome == "unknown" else (outcome, part.verdict.species), []).append(part)
    tracks = [
        Track(first.verdict, _in_order([one for part in (first, *rest) for one in part.detections]), first.seen)
        for first, *rest in alike.values()
    ]
    return sorted(tracks, key=lambda track: track.detections[0].frame.time)


def _animals(recogniser: Recogniser, animals: list[Detection]) -> list[Track]:
    if not animals:
        return []
    chosen = choose_crops(recogniser, animals)
    in_another_passage = np.not_equal.outer(*([one.passage for one in some] for some in (animals, chosen)))
    nearest = (_distances(animals, chosen) + in_another_passage).argmin(1)
    species, tracks = recogniser.species, []
    for rows, seen in tell_apart(species, appearance_of(recogniser, chosen)):
        members = [one for one, row in zip(animals, nearest, strict=True) if row in rows]
        tracks.append(Track(species.judge(seen), members, seen))
    return tracks


def choose_crops(recogniser: Recogniser, animals: list[Detection]) -> list[Detection]:
    """The surest, and then each time the one that is likeliest to be another animal, while any may be."""
    settings = recogniser.settings
    animals = [one for one in animals if not any(_is_part_of(one, other) for other in animals)]
    if not settings.crops:  # then each frame is shown once
        animals = list({one.frame: one for one in sorted(animals, key=lambda one: one.weight)}.values())
    weights, passages = np.array([(one.weight, one.passage) for one in animals]).T
    worth = np.where(_may_lead_or_follow(animals), 1, weights)
    rows = [int(np.argmax([one.confidence for one in animals]))]
    while True:
        distances = _distances(animals, [animals[row] for row in rows]).min(1)
        novelty = weights * distances
        novelty[rows] = -1
        if len(rows) >= settings.first_crops:
            is_no_news = (worth * distances < settings.least_novelty) | (len(rows) >= settings.max_crops)
            novelty[is_no_news & np.isin(passages, passages[rows])] = -1
        if novelty.max() < 0:
            return [animals[row] for row in rows]
        rows.append(int(novelty.argmax()))


def _may_lead_or_follow(animals: list[Detection]) -> list[bool]:
    """Another animal may show only in the first frame or the last. A faint box there is mostly the same one's tail."""
    times = [one.frame.time for one in animals]
    ends = min(times), max(times)
    return [one.counts and one.frame.time in ends for one in animals]


def appearance_of(recogniser: Recogniser, chosen: list[Detection]) -> Appearance:
    embeddings = [recogniser.embed(one.frame, one.box if recogniser.settings.crops else None) for one in chosen]
    logits = [one.logits for one in embeddings if one.logits is not None]
    passages = np.unique([one.passage for one in chosen], return_inverse=True)[1]
    crops = Crops(
        np.stack([one.features for one in embeddings]),
        np.array([one.weight for one in chosen], np.float32),
        np.array([_is_cut_off(one, chosen) for one in chosen]),
        np.stack(logits) if logits else None,
        is_infrared(chosen[0].frame.pixels()),
        passages if passages.any() else None,
    )
    return Appearance.of(crops)


def _is_part_of(detection: Detection, other: Detection) -> bool:
    """Whether it is a leg, a head or a shadow: it touches a much surer box, and is too faint to be counted."""
    is_fainter = not detection.counts and detection.confidence < other.confidence / 2
    return detection.frame is other.frame and is_fainter and detection.box.overlap(other.box.scaled(TOUCHING)) > 0


def _is_cut_off(detection: Detection, others: list[Detection]) -> bool:
    """By the frame's edge, or by the detector, which boxes an ear of an animal that fills the frame."""
    box = detection.box
    around = (one for one in others if one.box.area > max(FILLS_THE_FRAME, 5 * box.area) and one.box.overlap(box) > 0.9)
    return box.overlap(INSIDE) < 0.999 or box.area > INSIDE.area or any(around)


def _distances(these: list[Detection], those: list[Detection]) -> Features:
    """In time, place and size, each on a scale on which 1 is very far."""
    times = sorted({one.frame.time for one in these})

    def place(one: Detection) -> list[float]:
        x, y, width, height = one.box
        return [times.index(one.frame.time) / len(times), x + width / 2, y + height / 2, np.log(one.box.area) / 4]

    here, there = (np.array([place(one) for one in some], np.float32) for some in (these, those))
    return np.asarray(np.linalg.norm(here[:, None] - there, axis=-1))


def _in_order(detections: list[Detection]) -> list[Detection]:
    return sorted(detections, key=lambda one: (one.frame.time, -one.confidence))
