"""Telling light from animals, by one place in two frames."""

import cv2
import numpy as np

from edge.vision.crops import crop, square_around
from edge.vision.episode import Frame
from edge.vision.thumbnails import DARK_OFFSET, Thumbnail, level_of, log_grey
from wildsign.images import is_infrared
from wildsign.photos import Box
from wildsign.pipeline import PipelineSettings

SIDE = 96
NIGHT_LEVEL = 60  # the median grey under which a colour photo was lit by a white flash
ONE_WAY = 0.9  # the share of a change that must be towards white, for it to be glare


def is_shadow(frame: Frame, background: Frame, box: Box, settings: PipelineSettings) -> bool:
    """A shadow, fog or a flash leaves the ground's fine texture, and an animal hides it."""
    now, before = _patches(frame, background, square_around(box, frame.pixels(), settings.margin, settings.least_side))
    shift = np.asarray(cv2.blur(now - before, (5, 5)), np.float32)
    changed = _changed_most(shift - level_of(shift))
    now, before = ((patch - cv2.blur(patch, (5, 5)))[changed] for patch in (now, before))
    return bool(now @ before > settings.texture_kept * np.linalg.norm(now) * np.linalg.norm(before))


def is_glare(frame: Frame, background: Frame, box: Box, settings: PipelineSettings) -> bool:
    """A moth or a flake just before the lamp darkens nothing, and takes its place far towards white."""
    if not is_infrared(background.pixels()) and np.exp(level_of(background.thumbnail)) - DARK_OFFSET > NIGHT_LEVEL:
        return False  # by day there is no lamp
    now, before = _patches(frame, background, box)
    now -= level_of(frame.thumbnail - background.thumbnail)
    shift = np.asarray(cv2.blur(now - before, (5, 5)), np.float32)
    if (np.maximum(shift, 0) ** 2).sum() <= ONE_WAY * (shift**2).sum():
        return False
    changed = _changed_most(shift)
    lit, unlit = np.exp(np.quantile(now[changed], 0.75)), np.exp(np.median(before[changed]))
    return bool(lit - unlit > settings.glare * (255 + DARK_OFFSET - unlit))


def _patches(frame: Frame, background: Frame, region: Box) -> list[Thumbnail]:
    return [log_grey(crop(one.pixels(), region, SIDE)) for one in (frame, background)]


def _changed_most(shift: Thumbnail) -> "np.typing.NDArray[np.bool_]":
    size = np.abs(shift)
    return np.asarray(size >= np.sort(size[::3, ::3], axis=None)[-11] / 2)  # half the 99th percentile
