"""For a Jetson's owner: see "Test the GPU" in docs/jetson.md."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from edge.backends.base import MOST_DIFFERENCE, self_check
from edge.comparison import compare_with_cpu
from edge.doctor import speeds_of
from edge.sources.card import judge_burst
from edge.vision.recogniser import Recogniser
from wildsign.demo.scenes import draw_photos
from wildsign.listings import read_unlabelled
from wildsign.model import blank_inputs, similarity

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def gpu(bundle):
    with closing(Recogniser(bundle.model, bundle.species, "tensorrt")) as recogniser:
        yield recogniser


def test_half_precision_engines_build_and_pass_their_self_checks(gpu):
    assert all(network.name.endswith("fp16") for network in gpu.networks), gpu.faults


def test_each_engine_agrees_with_the_cpu_by_day_and_night(gpu):
    for graph, network in zip(gpu.model.graphs, gpu.networks, strict=True):
        comparison = compare_with_cpu(network, graph)
        assert comparison.agrees, comparison.text


def test_the_gpu_sees_what_the_cpu_sees(gpu, recogniser, tmp_path):
    for burst in read_unlabelled(draw_photos(tmp_path, {"fox": 2, "heron": 2})):
        (on_gpu,), (on_cpu,) = judge_burst(gpu, burst), judge_burst(recogniser, burst)
        assert similarity(on_gpu.seen.features, on_cpu.seen.features) > 0.95
        assert max(on_gpu.boxes).iou(max(on_cpu.boxes)) > 0.8


def test_threads_that_change_the_patches_and_the_context_get_their_own_results(gpu):
    if not gpu.detector or "context" not in gpu.detector.inputs:
        pytest.skip("needs the default detector")
    images, blank = gpu.model.detector.samples[:, None], blank_inputs(gpu.detector.inputs)
    wholes = [gpu.detector.run({"image": image, **blank}) for image in images]

    def error(seed):
        random = np.random.default_rng(seed)
        index = random.integers(len(images))
        patches = np.sort(random.permutation(blank["patches"])[: seed + 1])
        part = gpu.detector.run({"image": images[index], "patches": patches, "context": wholes[index]["memory"]})
        return np.abs(part["scores"] - wholes[index]["scores"][:, patches]).max()

    with ThreadPoolExecutor(gpu.detector.workers) as threads:
        assert max(threads.map(error, range(len(blank["patches"])))) < MOST_DIFFERENCE["fp16"]


def test_hundreds_of_passes_later_the_engines_still_pass_their_self_checks(gpu, capsys):
    speeds = [speeds_of(gpu) for _ in range(20)]
    with capsys.disabled():
        print(f"\n{speeds[-1]}")
    for graph, network in zip(gpu.model.graphs, gpu.networks, strict=True):
        self_check(network, graph, network.name.split()[-1])
