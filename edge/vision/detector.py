"""One pass of the detector: pixels in, boxes with their kinds out."""

from typing import NamedTuple

import cv2
import numpy as np

from edge.backends.base import Arrays, Backend
from edge.vision.crops import resized
from wildsign.images import Pixels
from wildsign.model import blank_inputs
from wildsign.photos import Box
from wildsign.pipeline import KINDS, DetectorSettings, Kind

MAX_BOXES = 100
SAME_BOX = 0.45  # the IoU above which two boxes are of one subject
PART_OF = 0.75  # the overlap above which a box is a part of another of its kind, or a group around it
PERSON_LEAD = 1.7  # people score at least twice as high for person as for animal, and a skunk up to 1.5 times
PADDING = 114  # the grey that YOLO models are trained with


class Candidate(NamedTuple):
    box: Box
    scores: dict[Kind, float]

    @property
    def kind(self) -> Kind:
        return max(KINDS, key=lambda kind: self.scores[kind] / (PERSON_LEAD if kind == "person" else 1))

    @property
    def confidence(self) -> float:
        return self.scores[self.kind]


def detect(backend: Backend, settings: DetectorSettings, pixels: Pixels) -> tuple[list[Candidate], Arrays]:
    """A pass over the whole picture: what it shows, the surest first, and the graph's own outputs."""
    _, height, width, _ = backend.inputs["image"]
    image, placed = (
        _letterboxed(pixels, width, height) if settings.letterbox else (resized(pixels, width, height), None)
    )
    outputs = backend.run({"image": image[None], **blank_inputs(backend.inputs)})
    return candidates_in(outputs, settings, placed), outputs


def candidates_in(outputs: Arrays, settings: DetectorSettings, placed: Box | None = None) -> list[Candidate]:
    """The surest first. `placed` is where the picture lay in the graph's image, if it did not fill it."""
    centres, sides = np.hsplit(outputs["boxes"][0], 2)
    corners = np.stack([centres - sides / 2, centres + sides / 2], 1)
    if placed:
        corners = (corners - placed[:2]) / placed[2:]
    corners, scores = corners.clip(0, 1), outputs["scores"][0]

    kept: list[Candidate] = []
    best = scores.max(1)
    for row in np.argsort(-best)[: min(MAX_BOXES, int((best >= settings.least).sum()))]:
        start, end = corners[row]
        found = Candidate(
            Box(*start.tolist(), *(end - start).tolist()), dict(zip(KINDS, scores[row].tolist(), strict=True))
        )
        if found.box.area and not any(_repeats(found, other) for other in kept):
            kept.append(found)
    return kept


def _repeats(found: Candidate, other: Candidate) -> bool:
    return found.box.iou(other.box) > SAME_BOX or (found.kind == other.kind and found.box.overlap(other.box) > PART_OF)


def _letterboxed(pixels: Pixels, width: int, height: int) -> tuple[Pixels, Box]:
    """The image, and where in it the pixels lie."""
    scale = min(width / pixels.shape[1], height / pixels.shape[0])
    columns, rows = max(round(pixels.shape[1] * scale), 1), max(round(pixels.shape[0] * scale), 1)
    left, top = (width - columns) // 2, (height - rows) // 2
    borders = top, height - rows - top, left, width - columns - left
    image = cv2.copyMakeBorder(resized(pixels, columns, rows), *borders, cv2.BORDER_CONSTANT, value=(PADDING,) * 3)
    return np.asarray(image, np.uint8), Box(left / width, top / height, columns / width, rows / height)
