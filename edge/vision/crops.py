"""Cutting and scaling what the networks and people are shown."""

import cv2
import numpy as np

from wildsign.images import Pixels
from wildsign.photos import Box

WHOLE = Box(0, 0, 1, 1)
SCENE = Box(0, 0.04, 1, 0.90)  # the frame without its banners
MAX_GAIN = 4.0
PICTURE_SIDE, PICTURE_MARGIN, PICTURE_LEAST_SIDE = 320, 1.5, 0.25


def square_around(box: Box, frame: Pixels, margin: float, least_side: float) -> Box:
    """A square on `box`, moved and if need be narrowed to lie within the scene."""
    rows, columns = frame.shape[:2]
    side = max(margin * box.width * columns, margin * box.height * rows, least_side * min(rows, columns))
    width, height = min(side / columns, SCENE.width), min(side / rows, SCENE.height)
    x = min(max(box.x + (box.width - width) / 2, 0), 1 - width)
    y = min(max(box.y + (box.height - height) / 2, SCENE.y), SCENE.y + SCENE.height - height)
    return Box(x, y, width, height)


def cut(frame: Pixels, region: Box) -> Pixels:
    rows, columns = frame.shape[:2]
    top, left = int(region.y * rows), int(region.x * columns)
    return frame[top : top + max(int(region.height * rows), 1), left : left + max(int(region.width * columns), 1)]


def resized(pixels: "cv2.typing.MatLike", width: int, height: int) -> Pixels:
    # Halving and a linear step are as smooth as INTER_AREA at an odd ratio, and several times as fast.
    while pixels.shape[0] >= 2 * height or pixels.shape[1] >= 2 * width:
        rows, columns = pixels.shape[:2]
        half = columns // 2 if columns >= 2 * width else columns, rows // 2 if rows >= 2 * height else rows
        pixels = cv2.resize(pixels, half, interpolation=cv2.INTER_LINEAR)
    method = cv2.INTER_LINEAR if pixels.shape[0] > height else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(pixels, (width, height), interpolation=method), np.uint8)


def crop(frame: Pixels, region: Box, size: int) -> Pixels:
    return resized(cut(frame, region), size, size)


def raise_contrast(pixels: Pixels) -> Pixels:
    """It shows animals in the dark, and narrows the gap to infrared."""
    counts = np.bincount(pixels[::4, ::4].ravel(), minlength=256).cumsum()
    low, high = np.searchsorted(counts, (0.005 * counts[-1], 0.995 * counts[-1])).tolist()
    gain = min(MAX_GAIN, 235 / max(high - low, 1))
    if gain <= 1:
        return pixels
    levels = np.clip((np.arange(256) - (low + high) / 2) * gain + 128.5, 0, 255).astype(np.uint8)
    return np.asarray(cv2.LUT(pixels, levels), np.uint8)


def picture_region(frame: Pixels, box: Box | None) -> Box:
    """What a person is shown: the subject with some of its surroundings."""
    return Box.around([box, square_around(box, frame, PICTURE_MARGIN, PICTURE_LEAST_SIDE)]) if box else SCENE


def picture(frame: Pixels, region: Box) -> Pixels:
    pixels = cut(frame, region)
    scale = min(PICTURE_SIDE / max(pixels.shape[:2]), 1)
    return resized(pixels, max(round(pixels.shape[1] * scale), 1), max(round(pixels.shape[0] * scale), 1))
