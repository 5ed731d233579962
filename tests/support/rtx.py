"""Our builder on TensorRT-RTX, which parses and compiles a graph without a GPU."""

import importlib.util
import subprocess
import sys

import pytest

from export.builder import read_sealed

_BUILD = """
import pathlib, sys, tensorrt_rtx_bindings
from export.builder import build_engine
build_engine(tensorrt_rtx_bindings, *map(pathlib.Path, sys.argv[1:]))
"""


def build(graph, folder):
    """The engine's bytes, or None, and what the builder printed."""
    if not importlib.util.find_spec("tensorrt_rtx_bindings"):
        pytest.skip("needs TensorRT-RTX, which exists for x86-64 Linux only")
    command = [sys.executable, "-c", _BUILD, graph, folder / "engine", folder / "timings"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    return read_sealed(folder / "engine"), result.stderr
