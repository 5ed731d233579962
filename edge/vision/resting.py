"""Whether a subject is still where it was."""

from collections.abc import Sequence

import cv2

from edge.vision.crops import crop
from edge.vision.episode import Frame
from edge.vision.finding import Detection
from edge.vision.thumbnails import log_grey

SIDE = 32
SAME_PATCH = 0.8  # a correlation, which a change of exposure leaves alone
SAME_PLACE, VERY_SAME_PLACE = 0.5, 0.8  # IoU
FILLS_THE_VIEW = 0.9  # of its width


def still_shows(frame: Frame, earlier: Detection) -> bool:
    now, then = (log_grey(crop(one.pixels(), earlier.box, SIDE)) for one in (frame, earlier.frame))
    return bool(cv2.matchTemplate(now, then, cv2.TM_CCOEFF_NORMED)[0, 0] >= SAME_PATCH)


def may_rest(detection: Detection) -> bool:
    """A faint animal changes its patch so little that the patch cannot tell it from the next one."""
    return not detection.moved or detection.weight == 1


def rests(detection: Detection, earlier: Sequence[Detection], one_moment: bool) -> bool:
    """Whether this is one of the `earlier` subjects, which has not left its place."""

    def is_it(other: Detection) -> bool:
        shared = detection.box.iou(other.box) if detection.kind == other.kind else 0
        # Dusk changes a van's whole look, but not its outline. All that fill the view have the same one.
        has_its_outline = shared >= VERY_SAME_PLACE and detection.box.width < FILLS_THE_VIEW
        parked = detection.kind == "vehicle" and not (one_moment or detection.moved) and has_its_outline
        return parked or (shared >= SAME_PLACE and still_shows(detection.frame, other))

    return may_rest(detection) and any(map(is_it, earlier))
