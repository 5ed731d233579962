"""Drawn camera-trap bursts, for trying Wildsign without photos."""

import csv
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from wildsign.labels import EMPTY

WIDTH, HEIGHT = 640, 480
FRAMES = 3
_SIDE = 400  # of the canvas that an animal is drawn on, facing right

Shape = tuple[str, str, tuple[int, ...]]  # how it is drawn, its colour, its points


class Animal(NamedTuple):
    size: float  # as a share of the frame's height
    shapes: list[Shape]


def _legs(colour: str, top: int, bottom: int, width: int, *places: int) -> list[Shape]:
    return [("rectangle", colour, (x, top, x + width, bottom)) for x in places]


_PLATES = (62, 225), (125, 228), (190, 228), (252, 225), (95, 168), (157, 172), (220, 168), (157, 120)
_STYLES: dict[str, dict[str, object]] = {"line": {"width": 13, "joint": "curve"}, "chord": {"start": 180, "end": 360}}

# fmt: off
ANIMALS = {
    "fox": Animal(0.5, [
        *_legs("#33221a", 230, 330, 14, 125, 155, 245, 272), ("ellipse", "#d2691e", (5, 175, 135, 235)),
        ("ellipse", "#fff", (0, 187, 45, 225)), ("ellipse", "#d2691e", (105, 160, 305, 260)),
        ("polygon", "#d2691e", (270, 190, 285, 85, 310, 125, 335, 85, 345, 140, 398, 175, 320, 205)),
        ("polygon", "#fff", (305, 180, 392, 177, 295, 225)), ("ellipse", "#000", (328, 143, 340, 155))]),
    "deer": Animal(0.65, [
        *_legs("#7a5230", 240, 398, 12, 85, 115, 225, 255), ("ellipse", "#a87545", (65, 165, 285, 270)),
        ("polygon", "#a87545", (235, 185, 285, 85, 325, 85, 375, 125, 320, 135, 280, 230)),
        ("line", "#eadcc0", (295, 88, 270, 40, 245, 25, 270, 40, 278, 5)), ("ellipse", "#fff", (55, 175, 85, 215)),
        ("line", "#eadcc0", (312, 88, 335, 40, 362, 22, 335, 40, 328, 5)), ("ellipse", "#000", (318, 98, 329, 109))]),
    "badger": Animal(0.42, [
        *_legs("#151515", 260, 325, 32, 70, 115, 225, 265), ("ellipse", "#77777a", (25, 150, 320, 295)),
        ("polygon", "#fafafa", (275, 175, 330, 180, 398, 255, 285, 270)),
        ("polygon", "#111", (290, 185, 315, 182, 390, 250, 372, 254)),
        ("polygon", "#111", (280, 235, 360, 260, 285, 272)), ("ellipse", "#fafafa", (272, 160, 300, 188))]),
    "heron": Animal(0.6, [
        *_legs("#d8b640", 250, 398, 6, 165, 200), ("ellipse", "#9fb0c2", (95, 165, 255, 265)),
        ("polygon", "#4d5d70", (40, 270, 130, 180, 215, 215)),
        ("line", "#f2f2f2", (238, 200, 272, 150, 238, 95, 258, 45)), ("ellipse", "#f2f2f2", (240, 22, 292, 60)),
        ("polygon", "#e8b820", (288, 33, 375, 50, 288, 52)), ("ellipse", "#000", (268, 32, 277, 41))]),
    "tortoise": Animal(0.4, [
        *_legs("#a89a62", 270, 330, 40, 75, 235), ("ellipse", "#a89a62", (300, 215, 395, 272)),
        ("chord", "#4a3a1e", (35, 110, 330, 460)), ("ellipse", "#000", (362, 230, 373, 241)),
        *[("ellipse", "#c9a23c", (x, y, x + 52, y + 46)) for x, y in _PLATES]]),
}
# fmt: on


def draw_background(random: np.random.Generator) -> Image.Image:
    image = Image.new("RGB", (WIDTH, HEIGHT), "#55703f")
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, 0, WIDTH, HEIGHT // 3), "#2c4630")
    for x, width in zip(random.integers(0, WIDTH, 9).tolist(), random.integers(10, 35, 9).tolist(), strict=True):
        draw.rectangle((x, 0, x + width, int(random.integers(150, 210))), "#453627")
    for x, y, shade in random.integers((0, HEIGHT // 3, -22), (WIDTH, HEIGHT, 22), (2500, 3)).tolist():
        draw.line((x, y, x + shade // 5, y - 12), (88 + shade, 116 + shade, 62 + shade), 2)
    return image.filter(ImageFilter.GaussianBlur(1))


def draw_animal(name: str, scale: float = 1.0) -> Image.Image:
    canvas = Image.new("RGBA", (_SIDE, _SIDE))
    draw = ImageDraw.Draw(canvas)
    for method, colour, points in ANIMALS[name].shapes:
        getattr(draw, method)(points, fill=colour, **_STYLES.get(method, {}))
    side = int(HEIGHT * ANIMALS[name].size * scale)
    return canvas.resize((side, side), Image.Resampling.LANCZOS)


def draw_scene(name: str, random: np.random.Generator) -> Image.Image:
    scene, animal = draw_background(random), draw_animal(name, 1.3)
    scene.paste(animal, (int(random.integers(40, 220)), int(random.integers(20, 80))), animal)
    return scene


def draw_photos(folder: Path, visits: dict[str, int], seed: int = 0) -> Path:
    """Write so many bursts of each animal, or of `empty`, and return their listing."""
    random = np.random.default_rng(seed)
    folder.mkdir(parents=True, exist_ok=True)
    rows: list[list[str]] = []
    for label, count in visits.items():
        for _ in range(count):
            sequence, background = f"visit{seed}-{len(rows) // FRAMES:03}", draw_background(random)
            animal = None if label == EMPTY else draw_animal(label, random.uniform(0.55, 0.9))
            backwards, y = random.random() < 0.5, int(random.integers(40, 260))
            light, grain = random.uniform(0.6, 1.1), random.uniform(0, 4)
            # As on a real camera, it is often only half in the frame.
            places = np.linspace(random.uniform(-0.25, 0.15), random.uniform(0.5, 0.9), FRAMES) * WIDTH
            for number, x in enumerate(places):
                frame = background.copy()
                if animal:
                    pose = animal.rotate(random.uniform(-8, 8), Image.Resampling.BICUBIC)
                    frame.paste(pose, (int(x), y), pose)
                pixels = np.asarray(frame) * light + random.normal(0, grain, (HEIGHT, WIDTH, 1))
                name = f"{sequence}-{number}.jpg"
                frame = Image.fromarray(np.clip(pixels, 0, 255).astype(np.uint8))
                (ImageOps.mirror(frame) if backwards else frame).save(folder / name, quality=90)
                rows.append([name, label, sequence])
    with (folder / "labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["file", "label", "sequence"], *rows])
    return folder / "labels.csv"
