"""Drawn video, as frames with their times."""

from dataclasses import replace
from datetime import datetime, timedelta, timezone

import cv2
import numpy as np

from wildsign.demo.scenes import WIDTH, draw_animal, draw_background

RATE = 5


class Film:
    def __init__(self, seed=77, background=None):
        self.background = background or draw_background(np.random.default_rng(seed))
        self._noise = np.random.default_rng(seed).normal(0, 2, (4, self.background.height, self.background.width, 3))
        self._count, self.now = 0, 0.0

    def frame(self, *animals, light=1.0, edit=lambda pixels: pixels):
        """Each animal is its name, x, y and optionally its scale."""
        image = self.background.copy()
        for name, x, y, *scale in animals:
            sprite = draw_animal(name, *scale or [0.8])
            image.paste(sprite, (int(x), int(y)), sprite)
        self._count += 1
        self.now += 1 / RATE
        pixels = np.clip(np.asarray(image) * light + self._noise[self._count % 4], 0, 255).astype(np.uint8)
        return edit(pixels), self.now

    def still(self, seconds, *animals, **options):
        for _ in range(int(seconds * RATE)):
            yield self.frame(*animals, **options)

    def walk(self, name, seconds, *others, start=-200, end=WIDTH, y=160, scale=0.8, **options):
        for x in np.linspace(start, end, int(seconds * RATE)):
            yield self.frame(*others, (name, x, y, scale), **options)


def write_video(path, frames):
    writer = None
    for pixels, _ in frames:
        writer = writer or cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*"MJPG"), RATE, pixels.shape[1::-1])
        writer.write(pixels[..., ::-1].copy())
    writer.release()
    return path


def as_triggers(bursts, pause):
    """One burst, as a camera makes it that shoots each of these within a second, and then waits."""
    start = datetime(2026, 6, 1, tzinfo=timezone.utc)
    return tuple(
        replace(photo, time=start + timedelta(seconds=number * pause), timed_by_file=False)
        for number, burst in enumerate(bursts)
        for photo in burst
    )
