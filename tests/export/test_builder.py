import os
import platform
import re
import subprocess
import sys

import pytest

from tests.support import rtx
from tests.support.processes import ROOT, needs


@pytest.mark.parametrize("role", ["encoder", "detector"])
def test_the_real_graphs_become_engines_and_half_precision_is_half_the_size(bundle, tmp_path, role):
    sizes = {}
    for precision in ("fp16", "fp32"):
        engine, log = rtx.build(getattr(bundle.model, role).path(precision), tmp_path / precision)
        assert engine, log
        sizes[precision] = len(engine)
    assert 0.4 < sizes["fp16"] / sizes["fp32"] < 0.6


def test_a_graph_that_cannot_be_parsed_leaves_no_engine(tmp_path):
    (tmp_path / "x.onnx").write_text("nonsense")
    engine, log = rtx.build(tmp_path / "x.onnx", tmp_path)
    assert (engine, "TensorRT cannot read" in log) == (None, True)


COMPARE = """
import enum, sys, tensorrt as standin, tensorrt_bindings as real
names = set(sys.argv[1:])
for name, value in vars(standin).items():
    if isinstance(value, type) and name != "Path":
        members = value.__members__ if issubclass(value, enum.Enum) else vars(value)
        names |= {f"{name}.{member}" for member in members if not member.startswith("_")}
def exists(owner, _, member):
    return hasattr(getattr(real, owner, None), member or "__name__")
missing = [name for name in sorted(names) if not exists(*name.partition("."))]
print(len(names) > 30, int(real.NetworkDefinitionCreationFlag.STRONGLY_TYPED), missing)
"""


# TensorRT 10.3 has no build for a newer Python, so `.ci/run` runs this test on both of its Pythons.
BINDINGS = (
    ("cu12", "10.3.0", "True 1 []")
    if sys.version_info < (3, 13)
    else ("cu13", "11.4.0.106", "True 0 ['BuilderFlag.FP16']")
)


def test_every_tensorrt_name_that_we_use_is_in_the_real_bindings(tmp_path):
    """The FP16 flag is used only where it exists. NVIDIA's libraries are replaced by empty ones."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        pytest.skip("needs NVIDIA's bindings, which exist for x86-64 Linux only")
    package, version, expected = BINDINGS
    install = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", tmp_path]
    subprocess.run([*install, f"tensorrt-{package}-bindings=={version}"], check=True, capture_output=True)
    symbols = subprocess.check_output([needs("nm"), "-D", "-u", tmp_path / "tensorrt_bindings/tensorrt.so"], text=True)
    (tmp_path / "empty.c").write_text(
        "".join(f"void {name}() {{}}" for name in re.findall(r"U ((?:create|get|init)[A-Z]\w+)", symbols))
    )
    for library in ("nvinfer", "nvinfer_plugin", "nvonnxparser"):
        target = tmp_path / "tensorrt_bindings" / f"lib{library}.so.{version[:2]}"
        subprocess.run([needs("gcc"), "-shared", "-fPIC", tmp_path / "empty.c", "-o", target], check=True)

    source = "".join(
        (ROOT / name).read_text() for name in ("export/builder.py", "export/engines.py", "edge/backends/gpu.py")
    )
    env = {**os.environ, "PYTHONPATH": f"{tmp_path}:{ROOT / 'tests/support/standin'}", "STANDIN_VERSION": version}
    used = re.findall(r"\btrt\.([A-Z]\w+(?:\.\w+)?)", source)
    assert subprocess.check_output([sys.executable, "-c", COMPARE, *used], env=env, text=True).strip() == expected
