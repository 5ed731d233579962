"""ONNX Runtime, for computers without a GPU."""

import os

import onnxruntime

from edge.backends.base import Backend, BackendError, LastLayer, self_check
from wildsign.images import Pixels
from wildsign.model import Features, Model

MAX_WORKERS = 16


class CpuBackend:
    def __init__(self, model: Model, precision: str, many_visits: bool = False) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self.name = f"cpu {precision}"
        # A visit on each core is a fifth faster than all cores on each photo, which is sooner done with one.
        self.workers = min(cores, MAX_WORKERS) if many_visits else 1
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = cores // self.workers
        options.enable_mem_pattern = False  # it would keep a second copy of the working memory
        options.add_session_config_entry("session.force_spinning_stop", "1")  # idle between visits
        self._session = onnxruntime.InferenceSession(model.graph(precision), options, ["CPUExecutionProvider"])
        self._own_head = model.classes is not None

    def run(self, image: Pixels, layer: LastLayer) -> tuple[Features, Features]:
        head = {} if self._own_head else {"weights": layer.weights, "bias": layer.bias}
        features, logits = self._session.run(["features", "logits"], {"image": image[None], **head})
        return features[0], logits[0]

    def close(self) -> None:
        del self._session


def open_cpu(model: Model, faults: list[str], many_visits: bool) -> Backend:
    try:
        backend = CpuBackend(model, "int8", many_visits)
        self_check(backend, model, "int8")
    except BackendError as error:
        faults.append(f"{error} Using FP32.")
        backend = CpuBackend(model, "fp32", many_visits)
        self_check(backend, model, "fp32")
    return backend
