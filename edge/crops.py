"""What the encoder is shown. Calibration and the unit both cut it here."""

import cv2
import numpy as np

from wildsign.images import Pixels
from wildsign.photos import Box

SCENE = Box(0, 0.04, 1, 0.90)  # the frame without its banners
MARGIN = 1.15
LEAST_SIDE = 0.25  # of the frame's short side; often only a head moves
MAX_GAIN = 4.0
PICTURE_SIDE = 320


def square_around(box: Box, frame: Pixels, margin: float = MARGIN) -> Box:
    """A square on `box`, moved and if need be narrowed to lie within the scene."""
    rows, columns = frame.shape[:2]
    side = max(margin * box.width * columns, margin * box.height * rows, LEAST_SIDE * min(rows, columns))
    width, height = min(side / columns, SCENE.width), min(side / rows, SCENE.height)
    x = min(max(box.x + (box.width - width) / 2, 0), 1 - width)
    y = min(max(box.y + (box.height - height) / 2, SCENE.y), SCENE.y + SCENE.height - height)
    return Box(x, y, width, height)


def elsewhere(region: Box) -> Box | None:
    """A region of the same size at the far side of the scene, if the two do not touch."""
    other = region._replace(x=0 if region.x + region.width / 2 > 0.5 else 1 - region.width)
    return None if other.overlap(region) else other


def _cut(frame: Pixels, region: Box) -> Pixels:
    rows, columns = frame.shape[:2]
    top, left = int(region.y * rows), int(region.x * columns)
    return frame[top : top + max(int(region.height * rows), 1), left : left + max(int(region.width * columns), 1)]


def _resized(pixels: "cv2.typing.MatLike", width: int, height: int) -> Pixels:
    # Halving and a linear step are as smooth as INTER_AREA at an odd ratio, and several times as fast.
    while pixels.shape[0] >= 2 * height or pixels.shape[1] >= 2 * width:
        rows, columns = pixels.shape[:2]
        half = columns // 2 if columns >= 2 * width else columns, rows // 2 if rows >= 2 * height else rows
        pixels = cv2.resize(pixels, half, interpolation=cv2.INTER_LINEAR)
    method = cv2.INTER_LINEAR if pixels.shape[0] > height else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(pixels, (width, height), interpolation=method), np.uint8)


def crop(frame: Pixels, region: Box, size: int, stretch: bool = True) -> Pixels:
    """`stretch` raises the contrast, which shows animals in the dark and narrows the gap to infrared."""
    pixels = _resized(_cut(frame, region), size, size)
    if not stretch:
        return pixels
    counts = np.bincount(pixels[::4, ::4].ravel(), minlength=256).cumsum()
    low, high = np.searchsorted(counts, (0.005 * counts[-1], 0.995 * counts[-1])).tolist()
    gain = min(MAX_GAIN, 235 / max(high - low, 1))
    if gain <= 1:
        return pixels
    levels = np.clip((np.arange(256) - (low + high) / 2) * gain + 128.5, 0, 255).astype(np.uint8)
    return np.asarray(cv2.LUT(pixels, levels), np.uint8)


def picture(frame: Pixels, box: Box | None) -> Pixels:
    """What a person is shown: the animal with some of its surroundings, as the camera saw it."""
    pixels = _cut(frame, square_around(box, frame, margin=1.5) if box else SCENE)
    scale = min(PICTURE_SIDE / max(pixels.shape[:2]), 1)
    return _resized(pixels, max(round(pixels.shape[1] * scale), 1), max(round(pixels.shape[0] * scale), 1))
