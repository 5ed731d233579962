"""The detector on one episode's frames. After a first whole frame, it computes only the patches that have changed."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge.backends.base import Arrays
from edge.vision.crops import cut, raise_contrast, resized, square_around
from edge.vision.detector import Candidate, candidates_in, detect
from edge.vision.episode import Frame
from edge.vision.motion import changed_cells
from edge.vision.recogniser import Recogniser
from wildsign.photos import Box

ZOOM_MARGIN = 2.0  # the detector needs surroundings to tell an animal from a texture
SHORT_SIDE = 3 / 4  # of a usual frame that is as wide as the detector's image

Patches = NDArray[np.bool_]  # the detector's grid


def zoom(recogniser: Recogniser, frame: Frame, box: Box) -> list[Candidate]:
    """The detector again, on this place alone, where a small animal is large."""
    network, settings = recogniser.detector, recogniser.settings
    assert network and settings.detector
    if ("zoom", box) not in frame.results:
        region = square_around(box, frame.pixels(), ZOOM_MARGIN, settings.least_side)
        pixels = frame.pixels(int(network.inputs["image"][1] * SHORT_SIDE / region.height))
        found, _ = detect(network, settings.detector, raise_contrast(cut(pixels, region)))
        frame.results["zoom", box] = [one._replace(box=one.box.placed_in(region)) for one in found]
    placed: list[Candidate] = frame.results["zoom", box]
    return placed


class _Reference(NamedTuple):
    frame: Frame
    outputs: Arrays  # a row for each patch


class Scanner:
    """Results are kept with their frame, since a live episode is judged twice."""

    def __init__(self, recogniser: Recogniser) -> None:
        assert recogniser.detector and recogniser.settings.detector
        self._network, self._settings = recogniser.detector, recogniser.settings
        self._limits = recogniser.settings.detector
        self._size = self._network.inputs["image"][1]
        self._reference: _Reference | None = None  # stays None with a detector that takes only whole pictures

    def detect(self, frame: Frame) -> list[Candidate]:
        if "detections" not in frame.results:
            frame.results["detections"] = self._detect(frame)
        found: list[Candidate] = frame.results["detections"]
        return found

    def _detect(self, frame: Frame) -> list[Candidate]:
        pixels, reference = frame.pixels(int(self._size * SHORT_SIDE)), self._reference
        if reference is None or (changed := self._changed(frame, reference)).mean() > self._settings.most_changed:
            self._reference = reference = None  # its 9 MB make room for the next
            found, outputs = detect(self._network, self._limits, pixels)
            self._reference = _Reference(frame, outputs) if "memory" in outputs else None
            return found
        rows = {name: reference.outputs[name].copy() for name in ("boxes", "scores")}
        if changed.any():
            image, patches = resized(pixels, self._size, self._size), np.flatnonzero(changed).astype(np.int32)
            fresh = self._network.run(
                {"image": image[None], "patches": patches, "context": reference.outputs["memory"]}
            )
            for name, values in rows.items():
                values[:, patches] = fresh[name]
        return candidates_in(rows, self._limits)

    def _changed(self, frame: Frame, reference: _Reference) -> Patches:
        """Those that look different, and those whose box lay over such a one: an animal's back may keep its look."""
        boxes, scores = (reference.outputs[name][0] for name in ("boxes", "scores"))
        side = math.isqrt(len(boxes))
        cells = changed_cells(frame.thumbnail, reference.frame.thumbnail, side, self._settings)
        centres = (np.argwhere(cells)[:, ::-1] + 0.5) / side
        touched = (abs(centres - boxes[:, None, :2]) < boxes[:, None, 2:] / 2).all(-1).any(-1)
        changed: Patches = cells | (touched & (scores.max(1) >= self._limits.least)).reshape(side, side)
        return changed
