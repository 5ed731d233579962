"""Telling light from animals: a shadow, fog or a flash leaves the ground's texture, and an animal hides it."""

import cv2
import numpy as np

from edge.crops import crop, square_around
from edge.motion import DARK_OFFSET, level_of
from wildsign.images import Pixels
from wildsign.photos import Box

SIDE = 96
TEXTURE_KEPT = 0.85  # a correlation; most animals give under 0.3, but a small one in clutter can give 0.8


def is_only_light(frame: Pixels, box: Box, calm: Pixels) -> bool:
    """Whether the fine texture of the `calm` frame shows through where `frame` changed most."""
    region = square_around(box, frame)
    patches = (cv2.cvtColor(crop(one, region, SIDE, stretch=False), cv2.COLOR_RGB2GRAY) for one in (frame, calm))
    now, before = (np.log(patch.astype(np.float32) + DARK_OFFSET) for patch in patches)
    shift = np.asarray(cv2.blur(now - before, (5, 5)), np.float32)
    shift = np.abs(shift - level_of(shift))
    changed = shift >= np.sort(shift[::3, ::3], axis=None)[-11] / 2  # half the 99th percentile
    now, before = ((patch - cv2.blur(patch, (5, 5)))[changed] for patch in (now, before))
    return bool(now @ before > TEXTURE_KEPT * np.linalg.norm(now) * np.linalg.norm(before))
