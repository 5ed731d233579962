"""For a Jetson's owner: see "Test the GPU" in docs/jetson.md."""

from contextlib import closing

import pytest

from edge.bursts import judge_burst
from edge.doctor import latency_of
from edge.recogniser import Recogniser
from wildsign.demo.scenes import draw_photos
from wildsign.listings import read_unlabelled
from wildsign.model import similarity

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def gpu(bundle):
    with closing(Recogniser(bundle.model, bundle.species, "tensorrt")) as recogniser:
        yield recogniser


def test_a_half_precision_engine_builds_and_passes_its_self_check(gpu):
    assert gpu.backend.name.endswith("fp16"), gpu.faults


def test_the_gpu_sees_what_the_cpu_sees(gpu, recogniser, tmp_path):
    for burst in read_unlabelled(draw_photos(tmp_path, {"fox": 2, "heron": 2})):
        on_gpu, on_cpu = judge_burst(gpu, burst), judge_burst(recogniser, burst)
        assert similarity(on_gpu.features, on_cpu.features) > 0.97


def test_hundreds_of_passes_run_and_their_latency_is_printed(gpu, capsys):
    passes, latencies = gpu.passes, [latency_of(gpu) for _ in range(20)]
    with capsys.disabled():
        print(f"\n{gpu.backend.name}: {min(latencies):.1f} to {max(latencies):.1f} ms a look")
    assert gpu.passes - passes == 20 * 3 * len(gpu.model.samples)
