"""The TensorRT path on a stand-in: it shows that our calls and fallbacks are right, not that a GPU is."""

import json
import shutil
from dataclasses import replace

import pytest

from edge.backends import open_backend
from edge.backends.base import LEAST_SIMILARITY, BackendError
from tests.support.processes import ROOT, wildsign


@pytest.fixture
def board(bundle_path, tmp_path):
    def command(*arguments, version="11.4.1", faults="", fails=False):
        env = {"PYTHONPATH": str(ROOT / "tests/support/standin"), "WILDSIGN_CACHE": str(tmp_path)}
        env |= {"STANDIN_VERSION": version, "STANDIN_FAULTS": faults}
        result = wildsign(*(arguments or ("export", bundle_path)), env=env, fails=fails)
        return result.stdout + result.stderr

    return command


def test_an_engine_is_built_once_and_again_when_stale_or_damaged(board, tmp_path):
    assert "the detector on tensorrt fp16 takes" in board(version="10.3.0", faults="timings")
    assert "Building" not in board(version="10.3.0")
    assert "from another TensorRT or board, and was rebuilt" in board()
    (engine,) = tmp_path.glob("engines/*detector*.engine")
    engine.write_bytes(engine.read_bytes()[:-1])
    assert "was damaged, and was rebuilt" in board()


def test_fp16_that_gives_nan_yields_to_fp32_and_is_not_built_again(board):
    for output in (board(faults="fp16-nan"), again := board(faults="fp16-nan")):
        assert "tensorrt fp16 gave NaN" in output
        assert "the encoder on tensorrt fp32 takes" in output
    assert "Building" not in again


def test_tensorrt_10_falls_back_on_its_fp16_flag(board):
    assert "tensorrt weak-fp16 takes" in board(version="10.3.0", faults="strong-fp16")


@pytest.mark.parametrize(
    ("version", "faults", "cause"),
    [
        ("8.5.2", "", "JetPack 5"),
        ("8.6.2", "", "JetPack 6.0"),
        ("11.4.1", "driver", "cuInit failed"),
        ("11.4.1", "memory", "killed, probably for memory"),
        ("11.4.1", "build", "could not build"),
        ("11.4.1", "bind", "could not bind"),
        ("11.4.1", "execute", "could not run"),
    ],
)
def test_each_silent_failure_is_named(board, version, faults, cause):
    assert cause in board(version=version, faults=faults, fails=True)


def test_both_back_ends_give_the_same_verdicts(board, bundle_path, training, tmp_path):
    few = tmp_path / "few"
    few.mkdir()
    for photo in sorted(training.parent.glob("*.jpg"))[1::12]:
        shutil.copy(photo, few)
    outputs = [board("classify", bundle_path, few, "--json", "--backend", name) for name in ("auto", "cpu")]
    gpu, cpu = ([json.loads(line) for line in output.splitlines() if line[0] == "{"] for output in outputs)
    assert "Back end: tensorrt fp16" in outputs[0]
    assert [line["nearest"] for line in gpu] == [line["nearest"] for line in cpu]
    assert [line["score"] for line in gpu] == pytest.approx([line["score"] for line in cpu], rel=0.5)


def test_asking_for_tensorrt_without_it_is_an_error(bundle_path, training):
    assert (
        "cannot be imported" in wildsign("classify", bundle_path, training, "--backend", "tensorrt", fails=True).stderr
    )


def test_int8_that_fails_the_self_check_yields_to_fp32(bundle, monkeypatch):
    monkeypatch.setitem(LEAST_SIMILARITY, "int8", 0.99999)
    backend, (fault,) = open_backend(bundle.model.encoder, "cpu")
    assert (backend.name, "wrong features" in fault) == ("cpu fp32", True)


@pytest.mark.parametrize(("role", "output"), [("encoder", "features"), ("detector", "boxes")])
def test_a_network_that_gives_other_results_than_the_bundle_holds_is_refused(bundle, role, output):
    graph = getattr(bundle.model, role)
    with pytest.raises(BackendError, match=f"wrong {output}"):
        open_backend(replace(graph, expected={**graph.expected, output: -graph.expected[output]}), "cpu")
