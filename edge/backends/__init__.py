"""Choose where a graph runs."""

import logging
import subprocess
import sys
from pathlib import Path
from typing import Literal

from edge.backends.base import Backend, BackendError
from edge.backends.gpu import open_gpu
from export.builder import EngineError
from wildsign.model import Graph

BackendName = Literal["auto", "tensorrt", "cpu"]

log = logging.getLogger(__name__)


class NoRuntimeError(BackendError):
    """Nothing can run a graph here for now, which a change of power mode may cure."""


def is_jetson() -> bool:
    return Path("/etc/nv_tegra_release").exists()


def open_backend(graph: Graph, choice: BackendName, many_visits: bool = False) -> tuple[Backend, list[str]]:
    """The best back end that passes the self-check, and what went wrong on the way to it."""
    faults: list[str] = []
    backend, reason = None, ""
    if choice != "cpu":
        try:
            backend = open_gpu(graph, faults)
        except EngineError as error:
            if choice == "tensorrt":
                raise
            reason = ", because TensorRT cannot run here"
            if is_jetson() or faults:
                faults.append(str(error))
    try:
        if backend is None:
            if is_jetson():
                _require_a_sound_cpu_runtime(graph, faults)
            from edge.backends.cpu import open_cpu

            backend = open_cpu(graph, faults, many_visits)
    finally:
        for fault in faults:
            log.warning("%s", fault)
    log.info("Back end: %s for the %s%s.", backend.name, graph.role, reason)
    return backend, faults


def _require_a_sound_cpu_runtime(graph: Graph, faults: list[str]) -> None:
    """ONNX Runtime can abort where cores are offline, as in low power modes. Tried apart, that gives a message."""
    code = "import onnxruntime, os, sys; onnxruntime.InferenceSession(sys.argv[1]); os._exit(0)"
    if subprocess.run([sys.executable, "-I", "-c", code, graph.path("int8")], capture_output=True).returncode < 0:
        remedy = "choose a power mode with every core online (nvpmodel)"
        raise NoRuntimeError(" ".join([*faults[-1:], f"ONNX Runtime aborts on this board: {remedy}."]))
