"""Where a frame differs from its background. It works on a tiny grey sketch, so it costs almost nothing."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from wildsign.images import Pixels
from wildsign.photos import Box

Sketch = NDArray[np.float32]  # log brightness, in which a change of exposure is a constant

WIDTH, HEIGHT = 128, 96
BANNER_ROWS = 5, 7  # at the top and bottom, where cameras print the time
DARK_OFFSET = 20  # grey levels added before the logarithm, or noise in the dark would look like motion
LEAST_DIFFERENCE = 0.035
LEAST_STRENGTH = 1.0  # summed over a patch; JPEG noise stays under it
BLIND_RANGE = 8  # grey levels
_JOIN = np.ones((7, 7), np.uint8)


class Change(NamedTuple):
    box: Box
    strength: float


def sketch_of(frame: Pixels) -> Sketch:
    small: cv2.typing.MatLike = frame
    if frame.shape[1] > 4 * WIDTH:  # averaging every pixel of a large frame would take milliseconds
        small = cv2.resize(frame, (2 * WIDTH, 2 * HEIGHT), interpolation=cv2.INTER_LINEAR)
    small = cv2.resize(small, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA)
    sketch: Sketch = np.log(cv2.cvtColor(small, cv2.COLOR_RGB2GRAY).astype(np.float32) + DARK_OFFSET)
    return sketch


def level_of(sketch: Sketch) -> float:
    """The median, from a sample."""
    sample = sketch[::4, ::4].ravel()
    return float(np.partition(sample, sample.size // 2)[sample.size // 2])


def is_blind(sketch: Sketch) -> bool:
    """Whether the lens shows nothing at all: covered, unlit or whited out."""
    darkest, brightest, *_ = cv2.minMaxLoc(cv2.blur(sketch[BANNER_ROWS[0] : -BANNER_ROWS[1]], (5, 5)))
    return bool(np.exp(brightest) - np.exp(darkest) < BLIND_RANGE)


def difference(sketch: Sketch, background: Sketch) -> Sketch:
    """Local differences only: exposure, fog and a flash's fall-off are smooth, and are taken out."""
    signed = sketch - background
    signed -= level_of(signed)
    signed -= cv2.blur(signed, (49, 49))
    local = np.asarray(cv2.blur(np.abs(signed), (3, 3)), np.float32)
    local[: BANNER_ROWS[0]] = local[-BANNER_ROWS[1] :] = 0
    return local


def strongest_change(local: Sketch, ignored: Sketch | float = 0.0) -> Change | None:
    noise = 4 * level_of(local)
    local = local * (local > ignored)
    changed = local > max(LEAST_DIFFERENCE, noise, float(local.max()) / 4)
    if not changed.any():
        return None
    _, patches, bounds, _ = cv2.connectedComponentsWithStats(cv2.dilate(changed.view(np.uint8), _JOIN))
    strengths = np.bincount(np.asarray(patches, np.intp)[changed], local[changed])
    patch = int(strengths.argmax())
    if strengths[patch] < LEAST_STRENGTH:
        return None
    x, y, width, height = bounds[patch, :4].tolist()
    return Change(Box(x / WIDTH, y / HEIGHT, width / WIDTH, height / HEIGHT), float(strengths[patch]))


def within(local: Sketch, box: Box) -> Sketch:
    left, top = round(box.x * WIDTH), round(box.y * HEIGHT)
    return local[top : top + round(box.height * HEIGHT), left : left + round(box.width * WIDTH)]
