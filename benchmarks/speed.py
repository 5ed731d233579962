"""Wildsign beside sparrow-engine with the same models, and the unit's own costs. Run it on an idle computer.

    python -m benchmarks.speed BUNDLE DATA [--peer PYTHON] [--only cards singles own]

PYTHON is that of an environment with sparrow-engine. Its detectors are YOLO-shaped, so both FP32 graphs go through it
as classifiers: the detector on every photo, and the encoder once for each photo in which that finds an animal.
"""

import argparse
import compileall
import itertools
import os
import subprocess
import tempfile
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.measuring import peak_and_seconds, timed
from edge.sources.card import Reading, in_parallel, judge_burst
from edge.sources.stream import Stream
from edge.vision.detector import detect
from edge.vision.episode import USUAL_SIDE
from edge.vision.finding import Detection
from edge.vision.recogniser import Recogniser
from edge.vision.tracks import tracks_of
from tests.support.films import Film
from tests.support.processes import ROOT, WILDSIGN, Mosquitto, Processes
from wildsign.bundle import load_bundle
from wildsign.images import read_image
from wildsign.listings import read_labelled, read_unlabelled
from wildsign.model import blank_inputs
from wildsign.photos import Box

SINGLES, THREE_MEGAPIXELS = 24, (2048, 1536)
EVERY = 3  # of a set's bursts
MANIFEST = """\
model = {{ id = "{role}", format = "onnx", file = "model.onnx" }}
preprocessing = {{ method = "resize", input_size = [{side}, {side}], layout = "nchw", normalization = "unit" }}
inference = {{ strategy = "single" }}
postprocessing = {{ method = "softmax" }}
labels = {{ file = "labels.txt", format = "one_per_line" }}
"""


class Peer:
    def __init__(self, python, bundle, folder):
        self._python, self._folder = python, folder
        for graph in bundle.model.graphs:
            self._as_classifier(graph)

    def _as_classifier(self, graph):
        import onnx
        from onnx import TensorProto, helper, numpy_helper
        from onnx.utils import Extractor

        model, side = onnx.load(graph.path("fp32")), graph.samples.shape[1]
        nodes = model.graph.node
        shapes = {one.name: [axis.dim_value for axis in one.type.tensor_type.shape.dim] for one in model.graph.input}
        blank = blank_inputs(shapes)
        model.graph.initializer.extend(numpy_helper.from_array(values, name) for name, values in blank.items())
        model.graph.initializer.append(numpy_helper.from_array(np.float32(255), "white"))
        nodes.insert(0, helper.make_node("Mul", ["x", "white"], ["levels"]))
        nodes.insert(1, helper.make_node("Transpose", ["levels"], ["image"], perm=[0, 2, 3, 1]))
        last = helper.make_node("ReduceMax", ["scores"], ["y"], axes=[1], keepdims=0)
        nodes.append(helper.make_node("Identity", ["logits"], ["y"]) if "bias" in blank else last)
        classes = len(blank["bias"]) if "bias" in blank else 3
        del model.graph.input[:], model.graph.output[:]
        model.graph.input.append(helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 3, side, side]))
        model.graph.output.append(helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, classes]))
        (folder := self._folder / graph.role).mkdir(parents=True)
        onnx.save(Extractor(model).extract_model(["x"], ["y"]), folder / "model.onnx")
        (folder / "labels.txt").write_text("\n".join(map(str, range(classes))))
        (folder / "manifest.toml").write_text(MANIFEST.format(role=graph.role, side=side))

    def seconds(self, role, paths):
        env = {**os.environ, "SPARROW_ENGINE_MODEL_DIR": str(self._folder), "SPARROW_ENGINE_DEVICE": "cpu"}
        command = self._python, Path(__file__).with_name("peer.py"), role
        return float(subprocess.check_output(command, env=env, input="\n".join(map(str, paths)), text=True).split()[-1])


def compare(title, bundle, bursts, peer):
    paths = [photo.path for burst in bursts for photo in burst]
    with closing(Recogniser(bundle.model, bundle.species, many_visits=True)) as recogniser:
        workers = recogniser.encoder.workers
        ours = timed(lambda: list(in_parallel(partial(judge_burst, recogniser), bursts, workers)))
        passes = " and ".join(f"{network.passes / len(paths):.2f}" for network in recogniser.networks)
        line = f"{title}, {len(paths)} photos: {1000 * ours / len(paths):.0f} ms and {passes} passes each"

        def shows_an_animal(photo):
            limits = recogniser.settings.detector
            found, _ = detect(recogniser.detector, limits, read_image(photo.path, USUAL_SIDE))
            return any(one.kind == "animal" and one.confidence >= limits.single for one in found)

        if peer and recogniser.detector:
            shown = in_parallel(shows_an_animal, itertools.chain(*bursts), workers)
            animals = list(itertools.compress(paths, shown))
            # Its encoder would be given crops, so it is spared a second decoding of a large photo.
            theirs = peer.seconds("detector", paths) + peer.seconds("encoder", [small_copy(path) for path in animals])
        elif peer:
            theirs = peer.seconds("encoder", paths)
    print(
        line + (f"; sparrow-engine {1000 * theirs / len(paths):.0f} ms; {theirs / ours:.2f} times" if peer else ""),
        flush=True,
    )


def small_copy(path):
    with Image.open(path) as image:
        if image.size != THREE_MEGAPIXELS:
            return path
        image.reduce(6).save(copy := path.with_name(f".{path.name}"))
    return copy


def cards(bundle, data, peer, _):
    for name in ("nacti", "missouri"):
        compare(name, bundle, list(read_unlabelled(data / name / "labels.csv"))[::EVERY], peer)


def single_photos(data, folder):
    """Half are empty. They have no times, so that each is a visit."""
    if not folder.exists():
        folder.mkdir()
        empties = [
            burst[0].path for burst in read_labelled(data / "other-sites/labels.csv") if burst[0].label == "empty"
        ]
        for number, path in enumerate(
            [*sorted((data / "ena24").rglob("*.jpg"))[: SINGLES // 2], *empties[: SINGLES // 2]]
        ):
            Image.open(path).convert("RGB").resize(THREE_MEGAPIXELS).save(folder / f"{number}.jpg", quality=90)
            os.utime(folder / f"{number}.jpg", (1e9, 1e9))
    return list(read_unlabelled(folder))


def singles(bundle, data, peer, scratch):
    bursts = single_photos(data, scratch / "singles")
    compare("Single 3 MP photos", bundle, bursts, peer)
    settings = bundle.model.settings.model_copy(update={"detector": None})
    as_crops = replace(bundle, model=replace(bundle.model, detector=None, settings=settings))
    compare("The same with no detector", as_crops, bursts, peer)


def own(bundle, data, _, scratch):
    photo = single_photos(data, scratch / "singles")[0][0]
    frames = [frame for frame, _ in Film(background=Image.open(photo.path).resize((1920, 1080))).still(0.8)]
    stream, rest = Stream(bundle.model.settings), []
    gate = [timed(lambda tick=tick: list(stream.see(frames[tick % 4], tick / 5))) for tick in range(60)]
    with closing(Recogniser(bundle.model, bundle.species)) as recogniser:
        (frame,) = next(Reading((photo,), recogniser.settings).episodes()).frames
        for step in range(15):
            found = [Detection(frame, Box(0.2 + step / 100, 0.2, 0.4, 0.5), "animal", 1, True, "")]
            rest.append(timed(partial(tracks_of, recogniser, found)) - recogniser.encoder.latency)
    print(
        f"Our own code: {1000 * np.median(gate[30:]):.2f} ms for a 1080p frame's motion, "
        f"and {1000 * np.median(rest):.2f} ms from a box to its verdict"
    )

    for package in ("wildsign", "export", "edge", "calibration", "station"):
        compileall.compile_dir(ROOT / package, quiet=1)  # as an install does
    (scratch / "card" / "DCIM").mkdir(parents=True)
    with Processes(scratch) as processes:
        broker = Mosquitto(processes).start()
        processes.station("--broker", broker.url, "--state", scratch / "station")
        flags = "--bundle", bundle.folder, "--broker", broker.url, "--unit", "ridge", "--state", scratch / "unit"
        commands = {
            "--help": ["--help"],
            "A wake with nothing new": ["run", *flags, "--source", scratch / "card", "--wake-minutes", 60],
            "classify, one photo": ["classify", bundle.folder, photo.path],
            "classify, a folder": ["classify", bundle.folder, photo.path.parent],
        }
        for name, arguments in commands.items():
            peak, seconds = np.median([peak_and_seconds(*WILDSIGN, *arguments) for _ in range(3)], axis=0)
            print(f"{name}, start to end: {seconds:.2f} s, {peak:.0f} MB", flush=True)


def main():
    parts = {part.__name__: part for part in (cards, singles, own)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peer")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    bundle = load_bundle(options.bundle)
    with tempfile.TemporaryDirectory() as temporary:
        peer = options.peer and Peer(options.peer, bundle, Path(temporary, "models"))
        for name in options.only:
            parts[name](bundle, options.data, peer, Path(temporary))


if __name__ == "__main__":
    main()
