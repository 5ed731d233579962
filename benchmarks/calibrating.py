"""How `calibrate` scales, with a tiny seeded encoder that leaves our own time and memory in view.

python -m benchmarks.calibrating                   10,000 and 100,000 single photos
python -m benchmarks.calibrating PHOTOS ENCODER    a first run on real photos, beside both networks on every photo
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from benchmarks.measuring import peak_and_seconds
from edge.sources.card import in_parallel
from edge.vision.crops import resized
from edge.vision.detector import detect
from edge.vision.recogniser import Recogniser
from export import export_model
from tests.support.processes import WILDSIGN
from wildsign.bundle import load_bundle
from wildsign.images import read_image
from wildsign.listings import read_labelled

CLASSES, WIDTH = ["red", "green", "blue"], 768


def calibrate(scratch, photos, *flags):
    env = {**os.environ, "WILDSIGN_CACHE": str(scratch / "cache")}
    return peak_and_seconds(*WILDSIGN, "calibrate", photos, "--out", scratch / "bundle", *flags, env=env)


def scaling(scratch):
    """Features are as wide as DINOv2-B's, so that memory is too."""
    spread, head = torch.nn.Linear(3, WIDTH), torch.nn.Linear(WIDTH, 3)
    head.weight.data = torch.linalg.pinv(spread.weight.data)
    encoder = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten(), spread)
    export_model(encoder, head, scratch / "tiny.onnx", classes=CLASSES, size=32)
    random = np.random.default_rng(0)
    for count in (10_000, 100_000):
        for number in range(count):
            pixels = random.integers(0, 120, (6, 8, 3), np.uint8)
            pixels[..., number % 3] += 100
            (folder := scratch / str(count) / CLASSES[number % 3]).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).resize((64, 48)).save(folder / f"{number}.jpg")
        peak, seconds = calibrate(scratch, scratch / str(count), "--model", scratch / "tiny.onnx", "--detector", "none")
        print(f"{count} photos: {seconds:.0f} s, {peak:.0f} MB", flush=True)


def first_run(scratch, photos, encoder):
    first, second = (calibrate(scratch, photos, "--encoder", encoder)[1] for _ in range(2))
    model = load_bundle(scratch / "bundle").model
    recogniser = Recogniser(model, None, "cpu", many_visits=True)

    def both(photo):
        pixels = read_image(photo.path, model.size)
        detect(recogniser.detector, model.settings.detector, pixels)
        recogniser.encode(resized(pixels, model.size, model.size))

    began, photos = time.perf_counter(), [photo for burst in read_labelled(Path(photos)) for photo in burst]
    list(in_parallel(both, photos, recogniser.encoder.workers))
    bare = time.perf_counter() - began
    print(f"First run: {first:.0f} s, {first / bare:.2f} times both networks on every photo. Second: {second:.1f} s.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        (first_run if sys.argv[1:] else scaling)(Path(temporary), *sys.argv[1:])
