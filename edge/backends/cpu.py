"""ONNX Runtime, for computers without a GPU."""

import ctypes
import os
from contextlib import suppress

import onnxruntime

from edge.backends.base import Arrays, Backend, BackendError, self_check
from wildsign.model import Graph

MAX_WORKERS = 16

# One pool of working memory for both networks, which grows by what is asked and not by doubling.
onnxruntime.create_and_register_allocator(
    onnxruntime.OrtMemoryInfo(
        "Cpu", onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, onnxruntime.OrtMemType.DEFAULT
    ),
    onnxruntime.OrtArenaCfg({"arena_extend_strategy": 1}),
)


class CpuBackend:
    def __init__(self, graph: Graph, precision: str, many_visits: bool = False) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self.name = f"cpu {precision}"
        # A visit on each core is a fifth faster than all cores on each photo, which is sooner done with one.
        self.workers = min(cores, MAX_WORKERS) if many_visits else 1
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = cores // self.workers
        # Each default would keep more working memory: a second copy, spent buffers, and results long before their use.
        options.enable_mem_pattern = options.enable_mem_reuse = False
        options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED
        # Threads that spin while they wait double the time of a pass whenever another program needs a core.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.add_session_config_entry("session.use_device_allocator_for_initializers", "1")
        options.add_session_config_entry("session.use_env_allocators", "1")
        self._session = onnxruntime.InferenceSession(graph.path(precision), options, ["CPUExecutionProvider"])
        with suppress(AttributeError):  # glibc would keep the 100 MB that held the weights before they were packed
            ctypes.CDLL(None).malloc_trim(0)
        self.inputs = {given.name: tuple(given.shape) for given in self._session.get_inputs()}
        self._outputs = [output.name for output in self._session.get_outputs()]

    def run(self, inputs: Arrays) -> Arrays:
        return dict(zip(self._outputs, self._session.run(self._outputs, inputs), strict=True))

    def close(self) -> None:
        del self._session


def open_cpu(graph: Graph, faults: list[str], many_visits: bool) -> Backend:
    try:
        backend = CpuBackend(graph, "int8", many_visits)
        self_check(backend, graph, "int8")
    except BackendError as error:
        faults.append(f"{error} Using FP32.")
        backend = CpuBackend(graph, "fp32", many_visits)
        self_check(backend, graph, "fp32")
    return backend
