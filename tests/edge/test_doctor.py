"""`doctor`'s comparison and report, with the stand-in for TensorRT. No broker listens, so it always ends in failure."""

import os
import re
import subprocess
import sys

import pytest

from tests.support.processes import ROOT, free_port, wildsign

STANDIN = ROOT / "tests/support/standin"
# The stand-in runs on ONNX Runtime too, so it alone gets the real one.
BROKEN_RUNTIME = """
import os, sys
if "tensorrt" not in sys.modules:
    {failure}
paths, sys.path = sys.path, [path for path in sys.path if path != os.path.dirname(__file__)]
del sys.modules["onnxruntime"]
import onnxruntime
sys.path = paths
"""


@pytest.fixture
def doctor(encoder_only, training, tmp_path):
    def report(*flags, faults="", runtime=None):
        if runtime:
            (tmp_path / "onnxruntime.py").write_text(BROKEN_RUNTIME.format(failure=runtime))
        env = {"PYTHONPATH": f"{tmp_path}:{STANDIN}", "WILDSIGN_CACHE": str(tmp_path), "STANDIN_FAULTS": faults}
        result = wildsign(
            *("doctor", "--bundle", encoder_only, "--unit", "ridge", "--state", tmp_path),
            *("--broker", f"mqtt://ranger:hunter2@127.0.0.1:{free_port()}"),
            *("--source", training.with_name("visit0-000-1.jpg"), *flags),
            env=env,
            fails=True,
        )
        assert f"The report is in {tmp_path / 'doctor.txt'}." in result.stderr
        return (tmp_path / "doctor.txt").read_text()

    return report


def test_both_engines_are_timed_and_compared_and_a_wrong_one_is_named(doctor, bundle_path):
    report = doctor("--bundle", bundle_path, faults="dark-boxes")
    assert "tensorrt: 11.4.1" in report
    assert re.search(r"FAILED engine .*encoder on tensorrt fp16 takes \d.*detector on tensorrt fp16 takes \d", report)
    assert re.search(r"encoder agrees with the CPU \(9 pictures, least cosine (1\.0|0\.999).* ms on cpu fp32", report)
    assert re.search(r"detector differs from the CPU \(5 pictures.*wrong boxes", report)


@pytest.mark.parametrize(
    ("failure", "backend", "line"),
    [
        ("os.kill(os.getpid(), 9)", "auto", r"ok +engine .*fp16 takes.*nothing to compare it with.*it aborts"),
        ("import no_onnxruntime", "auto", r"ok +engine .*fp16 takes.*nothing to compare it with.*No module"),
        ("import no_onnxruntime", "cpu", r"FAILED engine +No module"),
        ("raise RuntimeError('no cores')", "cpu", r"FAILED engine +RuntimeError: no cores"),
    ],
)
def test_it_goes_on_without_onnx_runtime(doctor, failure, backend, line):
    assert re.search(line + r".*\nFAILED broker", doctor("--backend", backend, runtime=failure))


def test_the_report_holds_no_password_or_address(doctor, bundle_path):
    source = "admin:swordfish@127.0.0.1/stream"  # it lacks rtsp://
    report = doctor("--bundle", bundle_path, "--source", source, "--backend", "cpu")
    assert ("FAILED camera" in report, "FAILED broker" in report) == (True, True)
    assert not re.search(r"swordfish|hunter2|ranger|127\.0\.0\.1|fox", report)


def test_the_gpu_test_fails_for_an_encoder_that_is_wrong_only_at_night(encoder_only, tmp_path):
    env = {"PYTHONPATH": str(STANDIN), "STANDIN_FAULTS": "dark-features", "WILDSIGN_TEST_BUNDLE": str(encoder_only)}
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-m", "gpu", "-k", "build or night", "tests/edge/test_gpu.py"],
        env={**os.environ, **env, "WILDSIGN_TEST_WORKSHOP": str(tmp_path)},
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert ("The encoder differs" in result.stdout, "1 failed, 1 passed" in result.stdout) == (True, True)
