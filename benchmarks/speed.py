"""Wildsign beside sparrow-engine with the same encoder, and the unit's own costs. Run it on an idle computer.

    python -m benchmarks.speed BUNDLE PHOTOS [--peer PYTHON]

PHOTOS is a folder of full-size JPEGs. PYTHON is that of an environment with sparrow-engine. On a GPU the first
line gives the engine's time beside the whole pipeline's.
"""

import argparse
import itertools
import os
import statistics
import subprocess
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from benchmarks.measuring import peak_and_seconds
from edge.doctor import speeds_of
from edge.sources.card import in_parallel, judge_burst
from edge.sources.stream import Stream
from edge.vision.recogniser import Recogniser
from tests.support.films import Film
from tests.support.processes import WILDSIGN
from wildsign.bundle import load_bundle
from wildsign.listings import read_unlabelled

SIZES = {3: (2048, 1536), 12: (4000, 3000), 20: (5184, 3888)}
COUNT = 40
MANIFEST = """\
model = { id = "same", format = "onnx", file = "model.onnx" }
preprocessing = { method = "resize", input_size = [224, 224], layout = "nchw", normalization = "imagenet" }
inference = { strategy = "single" }
postprocessing = { method = "softmax" }
labels = { file = "labels.txt", format = "one_per_line" }
"""


def timed(work, clock=time.perf_counter):
    began = clock()
    work()
    return clock() - began


def singles(photos, folder, size):
    """Copies without EXIF, so that each is a visit and passes through the encoder."""
    folder.mkdir()
    for number, path in zip(range(COUNT), itertools.cycle(sorted(photos.glob("*.jpg")))):
        Image.open(path).resize(size).save(folder / f"{number}.jpg", quality=90)
        os.utime(folder / f"{number}.jpg", (1e9, 1e9))
    return folder


def export_for_peer(bundle, folder):
    """The same encoder as a plain FP32 classifier. Returns ONNX Runtime's seconds for it, bare."""
    import onnxruntime
    import timm
    import torch

    folder.mkdir(parents=True)
    names = bundle.species.rules.names
    model = timm.create_model(bundle.model.name, pretrained=True, img_size=224, num_classes=len(names)).eval()
    torch.onnx.export(
        model, torch.zeros(1, 3, 224, 224), folder / "model.onnx", dynamo=False, opset_version=17, input_names=["x"]
    )
    (folder / "labels.txt").write_text("\n".join(names))
    (folder / "manifest.toml").write_text(MANIFEST)
    session, feed = onnxruntime.InferenceSession(folder / "model.onnx"), {"x": np.zeros((1, 3, 224, 224), np.float32)}
    return statistics.median(timed(lambda: session.run(None, feed)) for _ in range(9))


def judge_all(recogniser, source):
    return list(in_parallel(partial(judge_burst, recogniser), read_unlabelled(source), recogniser.encoder.workers))


def compare(bundle, folder, peer):
    bursts = list(read_unlabelled(folder))
    with closing(Recogniser(bundle.model, bundle.species, many_visits=True)) as recogniser:
        many = timed(lambda: judge_all(recogniser, folder)) / COUNT
    with closing(Recogniser(bundle.model, bundle.species)) as recogniser:
        one = statistics.median(timed(lambda burst=burst: judge_burst(recogniser, burst)) for burst in bursts[:12])
        line = f"{folder.name}, {speeds_of(recogniser)}"
    line += f", whole pipeline {1000 * one:.1f} ms alone and {1000 * many:.1f} ms in a folder"
    if peer:
        env = {**os.environ, "SPARROW_ENGINE_MODEL_DIR": str(folder.parent / "models"), "SPARROW_ENGINE_DEVICE": "cpu"}
        output = subprocess.check_output([peer, Path(__file__).with_name("peer.py"), folder], env=env, text=True)
        their_many, their_one = map(float, output.split()[-2:])
        line += f"; sparrow-engine {1000 * their_one:.0f} and {1000 * their_many:.0f} ms"
        line += f"; ratios {their_one / one:.2f} and {their_many / many:.2f}"
    print(line, flush=True)


def as_crops(bundle):
    """As with `--detector none`, which is the work that the peer is given."""
    settings = bundle.model.settings.model_copy(update={"detector": None})
    return replace(bundle, model=replace(bundle.model, detector=None, settings=settings))


def on_video(bundle, photos, scratch):
    film = Film(background=Image.open(min(photos.glob("*.jpg"))).resize((1920, 1080)))
    frames, raw = [frame for frame, _ in film.still(0.8)], scratch / "quiet.rgb"
    raw.write_bytes(b"".join(frames))
    encode = "-v error -f rawvideo -pix_fmt rgb24 -s 1920x1080 -r 25 -stream_loop 74 -i {} -pix_fmt yuv420p -b:v 4M {}"
    subprocess.run(["ffmpeg", *encode.format(raw, video := scratch / "quiet.mp4").split()], check=True)

    def decode(step):
        capture = cv2.VideoCapture(str(video))
        while step(capture):
            pass

    with closing(Recogniser(bundle.model, bundle.species)) as recogniser:
        steps = cv2.VideoCapture.grab, lambda capture: capture.read()[0]
        grabbing, reading = (timed(lambda step=step: decode(step), time.process_time) for step in steps)
        ours = timed(lambda: judge_all(recogniser, video), time.process_time)
        print(
            f"Quiet 1080p at 25 fps: {recogniser.detector.passes} detector passes; CPU {ours / reading:.2f} times "
            f"that of decoding to frames, {ours / grabbing:.2f} times that of decoding without colour conversion"
        )
        stream = Stream(recogniser.settings)
        gate = [timed(lambda tick=tick: list(stream.see(frames[tick % 4], tick / 5))) for tick in range(60)]
        print(f"1080p: motion gate {1000 * np.median(gate[30:]):.2f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--peer")
    options = parser.parse_args()
    bundle = load_bundle(options.bundle)
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        if options.peer:
            print(
                f"The bare FP32 model on ONNX Runtime: {1000 * export_for_peer(bundle, scratch / 'models/same'):.0f} ms"
            )
        for megapixels, size in SIZES.items():
            compare(as_crops(bundle), singles(options.photos, scratch / f"{megapixels} MP", size), options.peer)
        print("With the detector:")
        compare(bundle, scratch / "3 MP", None)
        on_video(bundle, options.photos, scratch)
        commands = {
            "--help": ["--help"],
            "classify, one photo": ["classify", options.bundle, scratch / "3 MP" / "0.jpg"],
            "classify, 40 photos": ["classify", options.bundle, scratch / "3 MP"],
            "classify, 1080p video": ["classify", options.bundle, scratch / "quiet.mp4"],
        }
        for name, arguments in commands.items():
            peak, seconds = np.median([peak_and_seconds(*WILDSIGN, *arguments) for _ in range(3)], axis=0)
            print(f"{name}, start to end: {seconds:.2f} s, {peak:.0f} MB")


if __name__ == "__main__":
    main()
