"""Tiny grey copies of frames, on which motion costs almost nothing to find."""

import cv2
import numpy as np
from numpy.typing import NDArray

from wildsign.images import Pixels
from wildsign.photos import Box

Thumbnail = NDArray[np.float32]  # log brightness, in which a change of exposure is a constant

WIDTH, HEIGHT = 128, 96
BANNER_ROWS = 5, 7  # at the top and bottom, where cameras print the time
DARK_OFFSET = 20  # grey levels added before the logarithm, or noise in the dark would look like motion
BLIND_RANGE = 8  # grey levels


def thumbnail_of(frame: Pixels) -> Thumbnail:
    small: cv2.typing.MatLike = frame
    if frame.shape[1] > 4 * WIDTH:  # averaging every pixel of a large frame would take milliseconds
        samples = 4 if frame.shape[1] > 10 * WIDTH else 2  # a video's frame was not averaged by its decoder
        small = cv2.resize(frame, (samples * WIDTH, samples * HEIGHT), interpolation=cv2.INTER_LINEAR)
    return log_grey(cv2.resize(small, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA))


def log_grey(pixels: "cv2.typing.MatLike") -> Thumbnail:
    levels: Thumbnail = np.log(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32) + DARK_OFFSET)
    return levels


def level_of(thumbnail: Thumbnail) -> float:
    """The median, from a sample."""
    sample = thumbnail[::4, ::4].ravel()
    return float(np.partition(sample, sample.size // 2)[sample.size // 2])


def is_blind(thumbnail: Thumbnail) -> bool:
    """Whether the lens shows nothing at all: covered, unlit or whited out."""
    darkest, brightest, *_ = cv2.minMaxLoc(cv2.blur(thumbnail[BANNER_ROWS[0] : -BANNER_ROWS[1]], (5, 5)))
    return bool(np.exp(brightest) - np.exp(darkest) < BLIND_RANGE)


def difference(thumbnail: Thumbnail, background: Thumbnail) -> Thumbnail:
    """Local differences only: exposure, fog and a flash's fall-off are smooth, and are taken out."""
    signed = thumbnail - background
    signed -= level_of(signed)
    signed -= cv2.blur(signed, (49, 49))
    local = np.asarray(cv2.blur(np.abs(signed), (3, 3)), np.float32)
    local[: BANNER_ROWS[0]] = local[-BANNER_ROWS[1] :] = 0
    return local


def within(thumbnail: Thumbnail, box: Box) -> Thumbnail:
    """A view of at least one pixel."""
    left, top = min(round(box.x * WIDTH), WIDTH - 1), min(round(box.y * HEIGHT), HEIGHT - 1)
    return thumbnail[top : top + max(round(box.height * HEIGHT), 1), left : left + max(round(box.width * WIDTH), 1)]
