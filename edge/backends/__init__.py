"""Choose where a graph runs."""

import logging
from pathlib import Path
from typing import Literal

from edge.backends.base import Backend
from edge.backends.gpu import open_gpu
from export.builder import EngineError
from wildsign.model import Graph

BackendName = Literal["auto", "tensorrt", "cpu"]

log = logging.getLogger(__name__)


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
            from edge.backends.cpu import open_cpu

            backend = open_cpu(graph, faults, many_visits)
    finally:
        for fault in faults:
            log.warning("%s", fault)
    log.info("Back end: %s for the %s%s.", backend.name, graph.role, reason)
    return backend, faults
