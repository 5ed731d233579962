"""A stand-in for TensorRT that runs the graph on ONNX Runtime. It tests our calls and fallbacks, nothing else.

Each public name here is checked against NVIDIA's real bindings, so code that runs on this uses only real names.
STANDIN_VERSION sets the version, and STANDIN_FAULTS lists what goes wrong.
"""

import enum
import os
import signal
import time
from pathlib import Path

import numpy as np
import onnxruntime
from pycuda import driver

__version__ = os.environ.get("STANDIN_VERSION", "11.4.1")
_FAULTS = os.environ.get("STANDIN_FAULTS", "").split()
_TEN = __version__.startswith("10.")

NetworkDefinitionCreationFlag = enum.IntEnum("NetworkDefinitionCreationFlag", {"STRONGLY_TYPED": 1 if _TEN else 0})
BuilderFlag = enum.IntEnum("BuilderFlag", ["FP16", "DEBUG"] if _TEN else ["DEBUG"])
MemoryPoolType = enum.IntEnum("MemoryPoolType", ["WORKSPACE"])
TensorIOMode = enum.IntEnum("TensorIOMode", ["INPUT", "OUTPUT"])
DataType = enum.IntEnum("DataType", ["FLOAT", "HALF", "UINT8"])


class Logger:
    WARNING = 2

    def __init__(self, severity):
        pass


class INetworkDefinition:
    def __init__(self, flags):
        self._strong = bool(flags & 1 << NetworkDefinitionCreationFlag.STRONGLY_TYPED)


class ITimingCache:
    def serialize(self):
        return b"timings"


class IBuilderConfig:
    _workspace, _weak_fp16 = None, False

    def set_memory_pool_limit(self, pool, size):
        self._workspace = size

    def set_flag(self, flag):
        self._weak_fp16 = True

    def create_timing_cache(self, content):
        return ITimingCache()

    def set_timing_cache(self, cache, ignore_mismatch):
        return "timings" not in _FAULTS


class OnnxParser:
    num_errors = 1

    def __init__(self, network, logger):
        self._network = network

    def parse_from_file(self, path):
        self._network._graph = Path(path)
        return not ("strong-fp16" in _FAULTS and self._network._graph.stem.endswith("fp16"))

    def get_error(self, index):
        return "a layer's precision cannot be set"


class Builder:
    def __init__(self, logger):
        pass

    def create_network(self, flags):
        return INetworkDefinition(flags)

    def create_builder_config(self):
        return IBuilderConfig()

    def build_serialized_network(self, network, config):
        assert config._workspace and network._strong != config._weak_fp16
        if "memory" in _FAULTS:
            os.kill(os.getpid(), signal.SIGKILL)
        if "greedy" in _FAULTS:  # for a real limit on memory
            np.ones(1 << 30, np.uint8)
        if "slow" in _FAULTS:
            time.sleep(100)
        if "build" in _FAULTS:
            print("[TRT] [E] no tactic fits", flush=True)
        return None if "build" in _FAULTS else f"{__version__} {network._graph}".encode()


class IExecutionContext:
    def __init__(self, engine):
        self._engine, self._addresses = engine, {}

    def set_tensor_address(self, name, address):
        self._addresses[name] = address
        return "bind" not in _FAULTS

    def execute_async_v3(self, stream_handle):
        return driver._enqueue(stream_handle, self._run) or "execute" not in _FAULTS

    def _run(self):
        session, memory = self._engine._session, {name: driver._MEMORY[at] for name, at in self._addresses.items()}
        feed = {
            given.name: memory[given.name].view(np.uint8 if given.name == "image" else np.float32).reshape(given.shape)
            for given in session.get_inputs()
        }
        names = [output.name for output in session.get_outputs()]
        for name, values in zip(names, session.run(names, feed), strict=True):
            if f"{self._engine._precision}-nan" in _FAULTS:
                values = values * np.float32(np.nan)
            if f"dark-{name}" in _FAULTS and feed["image"].mean() < 60:  # the self-check has no dark picture
                values = np.roll(values, 1, -1)
            memory[name][:] = values.view(np.uint8).ravel()

    def __del__(self):
        driver._require_context()


class ICudaEngine:
    def __init__(self, graph):
        self._precision, self._session = Path(graph).stem[-4:], onnxruntime.InferenceSession(graph)
        self._tensors = {one.name: one for one in (*self._session.get_inputs(), *self._session.get_outputs())}

    @property
    def num_io_tensors(self):
        return len(self._tensors)

    def get_tensor_name(self, index):
        return list(self._tensors)[index]

    def get_tensor_shape(self, name):
        return self._tensors[name].shape

    def get_tensor_mode(self, name):
        return TensorIOMode.INPUT if name in [one.name for one in self._session.get_inputs()] else TensorIOMode.OUTPUT

    def get_tensor_dtype(self, name):
        return {"tensor(uint8)": DataType.UINT8, "tensor(float)": DataType.FLOAT}[self._tensors[name].type]

    def create_execution_context(self):
        return IExecutionContext(self)


class Runtime:
    def __init__(self, logger):
        driver._require_context()

    def deserialize_cuda_engine(self, plan):
        version, graph = plan.decode().split(" ", 1)
        return ICudaEngine(graph) if version == __version__ else None
