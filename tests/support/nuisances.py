"""Wind, and what a night camera's lamp lights up just before the lens, drawn over real frames."""

import cv2
import numpy as np


def _lit(frame, glow, blur):
    """Too close to be in focus, and so bright that it only adds light."""
    alpha = cv2.GaussianBlur(glow, (0, 0), blur * frame.shape[0])[..., None].clip(0, 1)
    return (frame * (1 - alpha) + 250 * alpha).astype(np.uint8)


def _somewhere(frame, random):
    return (random.uniform(0.05, 0.95, 2) * frame.shape[1::-1]).astype(int)


def moths(frames, random):
    for frame in frames:
        glow, side = np.zeros(frame.shape[:2], np.float32), frame.shape[0]
        for _ in range(random.integers(1, 3)):
            centre, size, angle = (
                _somewhere(frame, random).tolist(),
                random.uniform(0.02, 0.06) * side,
                random.uniform(0, 180),
            )
            strength = random.uniform(0.6, 1)
            cv2.ellipse(glow, centre, (int(size * random.uniform(1, 2.5)), int(size / 2)), angle, 0, 360, strength, -1)
            cv2.ellipse(glow, centre, (int(size / 2), int(size)), angle + random.uniform(-30, 30), 0, 360, strength, -1)
        yield _lit(frame, glow, random.uniform(0.002, 0.01))


def rain(frames, random):
    for frame in frames:
        glow, side = np.zeros(frame.shape[:2], np.float32), frame.shape[0]
        for _ in range(random.integers(15, 70)):
            start = _somewhere(frame, random)
            end = start + (np.array([0.2, 1]) * random.uniform(0.04, 0.2) * side).astype(int)
            cv2.line(glow, start.tolist(), end.tolist(), random.uniform(0.2, 0.8), max(side // 250, 1))
        yield _lit(frame, glow, 0.002)


def snow(frames, random):
    for frame in frames:
        glow = np.zeros(frame.shape[:2], np.float32)
        for _ in range(random.integers(10, 60)):
            radius = int(random.uniform(0.005, 0.03) * frame.shape[0])
            cv2.circle(glow, _somewhere(frame, random).tolist(), radius, random.uniform(0.2, 0.9), -1)
        yield _lit(frame, glow, 0.004)


def web(frames, random):
    hub, ends = random.uniform(0.2, 0.8, 2), random.uniform(-0.3, 1.3, (6, 2))
    for frame in frames:
        glow, sides = np.zeros(frame.shape[:2], np.float32), frame.shape[1::-1]
        swayed = ((hub + random.normal(0, 0.03, 2)) * sides).astype(int).tolist()
        for end in (ends * sides).astype(int).tolist():
            cv2.line(glow, swayed, end, random.uniform(0.5, 0.9), max(frame.shape[0] // 120, 1))
        yield _lit(frame, glow, 0.005)


def wind(frames, random):
    """Patches of the scene sway, in gusts that come and go over about half a minute."""
    for tick, frame in enumerate(frames):
        if tick == 0:
            sides = frame.shape[1::-1]
            plants = (cv2.resize(random.random((6, 8), np.float32), sides, interpolation=cv2.INTER_CUBIC) - 0.55).clip(
                0
            )
            columns, rows = np.meshgrid(*(np.arange(side, dtype=np.float32) for side in sides))
        gust = 0.6 + 0.4 * np.sin(tick / 23) * np.sin(tick / 61)
        sway = cv2.resize(np.float32(random.normal(0, 0.02 * sides[0] * gust, (9, 12))), sides) * plants
        yield cv2.remap(frame, columns + sway, rows + sway / 3, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)


NUISANCES = moths, rain, snow, web
