"""The TensorRT path on a stand-in: it shows that our calls and fallbacks are right, not that a GPU is."""

import json
import shutil
from dataclasses import replace

import psutil
import pytest

from edge.backends import open_backend
from edge.backends.base import LEAST_SIMILARITY, BackendError
from export.builder import EngineError
from export.engines import Engine
from tests.support.processes import ROOT, WILDSIGN, eventually, wildsign


@pytest.fixture
def photo(training):
    return training.with_name("visit0-000-1.jpg")


@pytest.fixture
def board(encoder_only, tmp_path):
    def command(*arguments, version="11.4.1", faults="", fails=False):
        env = {"PYTHONPATH": str(ROOT / "tests/support/standin"), "WILDSIGN_CACHE": str(tmp_path)}
        env |= {"STANDIN_VERSION": version, "STANDIN_FAULTS": faults}
        result = wildsign(*(arguments or ("export", encoder_only)), env=env, fails=fails)
        return result.stdout + result.stderr

    return command


def test_an_engine_is_built_once_and_again_when_stale_or_damaged(board, tmp_path):
    assert "the encoder on tensorrt fp16 takes" in board(version="10.3.0", faults="timings")
    assert "Building" not in board(version="10.3.0")
    assert "from another TensorRT or board, and was rebuilt" in board()
    (engine,) = tmp_path.glob("engines/*encoder*.engine")
    engine.write_bytes(engine.read_bytes()[:-1])
    assert "was damaged, and was rebuilt" in board()


def test_fp16_that_gives_nan_yields_to_fp32_and_is_not_built_again(board, encoder_only, photo):
    first = board(faults="fp16-nan")
    for output in (first, again := board("classify", encoder_only, photo, faults="fp16-nan")):
        assert "tensorrt fp16 gave NaN" in output
        assert "tensorrt fp32 for the encoder" in output
    assert "Building" not in again


def test_a_build_that_failed_keeps_tensorrts_words_and_only_export_tries_again(board, encoder_only, photo):
    first, again = (board("classify", encoder_only, photo, faults="build") for _ in range(2))
    assert all("[E] no tactic" in output and "Back end: cpu" in output for output in (first, again))
    assert ("Building" in first, "Building" in again, "Building" in board()) == (True, False, True)


@pytest.mark.parametrize("whole_service", [True, False])
def test_a_stop_during_a_build_ends_the_unit_and_counts_as_no_failure(
    encoder_only, photo, processes, tmp_path, whole_service
):
    env = {"PYTHONPATH": str(ROOT / "tests/support/standin"), "WILDSIGN_CACHE": str(tmp_path), "STANDIN_FAULTS": "slow"}
    flags = "--bundle", encoder_only, "--source", photo, "--unit", "a", "--state", tmp_path, "--broker", "127.0.0.1:1"
    unit = processes.start(*WILDSIGN, "run", *flags, env=env)
    (builder,) = eventually(lambda: "Building" in unit.output() and psutil.Process(unit.pid).children())
    for process in (unit, builder)[: 1 + whole_service]:
        process.terminate()
    assert (unit.wait(30), builder.is_running(), unit.output().count("Building")) == (0, False, 1)
    assert not list(tmp_path.glob("engines/*"))


def test_a_stray_export_py_is_not_run_as_the_builder(bundle, tmp_path, monkeypatch):
    (tmp_path / "export.py").write_text("open(__file__ + '.ran', 'w')")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(EngineError, match="TensorRT cannot be imported"):
        Engine(bundle.model.encoder, "fp16", "no board").build()
    assert not (tmp_path / "export.py.ran").exists()


def test_a_cpu_runtime_that_aborts_gives_a_message(bundle, tmp_path, monkeypatch):
    (tmp_path / "python").write_text("#!/bin/sh\nkill -ABRT $$")
    (tmp_path / "python").chmod(0o755)
    monkeypatch.setattr("edge.backends.is_jetson", lambda: True)
    assert open_backend(bundle.model.encoder, "cpu")[0].name == "cpu int8"
    monkeypatch.setattr("sys.executable", str(tmp_path / "python"))
    with pytest.raises(BackendError, match="nvpmodel"):
        open_backend(bundle.model.encoder, "cpu")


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


def test_an_engine_that_is_wrong_only_on_part_of_a_frame_is_refused(board, bundle_path):
    assert "wrong boxes" in board("export", bundle_path, faults="context", fails=True)


def test_both_back_ends_give_the_same_verdicts(board, bundle_path, training, tmp_path):
    few = tmp_path / "few"
    few.mkdir()
    for photo in sorted(training.parent.glob("*.jpg"))[1::12]:
        shutil.copy(photo, few)
    outputs = [board("classify", bundle_path, few, "--json", "--backend", name) for name in ("auto", "cpu")]
    gpu, cpu = ([json.loads(line) for line in output.splitlines() if line[0] == "{"] for output in outputs)
    assert all(f"Back end: tensorrt fp16 for the {role}" in outputs[0] for role in ("encoder", "detector"))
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
